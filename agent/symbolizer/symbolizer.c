#include "agent/symbolizer/symbolizer.h"

#include <inttypes.h>

#include "agent/symbolizer/capped.h"
#include "agent/symbolizer/fetcher.h"
#include "agent/symbolizer/lookup.h"
#include "agent/symbolizer/placeholder.h"
#include "agent/symbolizer/table_maker.h"
#include "agent/symbolizer/upload.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/log.h"
#include "compat/text.h"

#define CACHE_FOLDER "symbols"
#define WANTED_FOLDER "symbols-wanted"
/* The most child processes started for one file's symbols, and again for its lines. A child that
 * fails, or a table that proves damaged, takes another. */
#define MAX_ATTEMPTS 3
/* Reading all of a file with no more parts than this takes a fraction of a second. */
#define FEW_PARTS 160
#define READ_AHEAD_FACTOR 10
/* A smaller file with DWARF is read in a fraction of a second. */
#define LEAST_SLOW_SIZE ((off_t)(32 * MIB))

void symbolizer_tally_add(struct symbolizer_tally *sum, const struct symbolizer_tally *more)
{
    sum->cache_hits += more->cache_hits;
    sum->cache_misses += more->cache_misses;
    sum->cache_damaged += more->cache_damaged;
    sum->stepped_to_symbols += more->stepped_to_symbols;
    sum->stepped_to_addresses += more->stepped_to_addresses;
    sum->over_memory += more->over_memory;
    sum->over_time += more->over_time;
    sum->crashes += more->crashes;
    sum->cpu_ns += more->cpu_ns;
}

static int open_folder(const struct state *state, const char *name)
{
    struct error error;
    int fd = state->fd < 0 ? -1 : state_open_folder(state, name, &error);
    if (fd < 0 && state->fd >= 0)
        log_note("names are not cached: %s", error.text);
    return fd;
}

struct symbolizer *symbolizer_open(const struct symbolizer_settings *settings,
                                   const struct state *state, struct outbox *outbox)
{
    struct symbolizer *symbolizer = NEW(struct symbolizer);
    *symbolizer = (struct symbolizer){settings,
                                      state,
                                      outbox,
                                      {open_folder(state, CACHE_FOLDER), -1, INT64_MAX},
                                      .invoker = {geteuid(), getegid()},
                                      .wanted_fd = -1,
                                      .opened_at = monotonic_ns()};
    if (settings->debuginfod_urls.count && symbolizer->cache.folder_fd >= 0)
        symbolizer->wanted_fd = open_folder(state, WANTED_FOLDER);
    if (settings->debuginfod_urls.count && symbolizer->wanted_fd < 0)
        log_warning("--debuginfod has nowhere to keep its files; give a writable --state-dir");
    if (settings->upload_symbols && !upload_is_on(symbolizer))
        log_warning(
            "--upload-symbols has nowhere to send them; add a --backend that takes symbols");
    return symbolizer;
}

void symbolizer_close(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    close_fd(&symbolizer->cache.folder_fd);
    close_fd(&symbolizer->wanted_fd);
    ARRAY_FREE(symbolizer->to_read_ahead);
    free(symbolizer);
}

size_t symbolizer_descriptors(const struct symbolizer *symbolizer, int *fds, size_t capacity)
{
    const int own[] = {symbolizer->cache.folder_fd, symbolizer->wanted_fd};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(own) && count < capacity; i++)
        if (own[i] >= 0)
            fds[count++] = own[i];
    return count;
}

size_t symbolizer_folders(const struct symbolizer *symbolizer, struct state_folder folders[2])
{
    folders[0] = (struct state_folder){CACHE_FOLDER, symbolizer->cache.folder_fd};
    folders[1] = (struct state_folder){WANTED_FOLDER, symbolizer->wanted_fd};
    return symbolizer->wanted_fd >= 0 ? 2 : symbolizer->cache.folder_fd >= 0;
}

/* One mapped file, opened outside the naming of a profile. */
struct lone_file {
    struct symbolizer symbolizer;
    struct binary binary;
    struct elf_file file, debug;
    struct debug_query query;
};

static void lone_file_close(struct lone_file *lone)
{
    elf_file_close(&lone->debug);
    elf_file_close(&lone->file);
}

#define AUTO_LONE_FILE __attribute__((cleanup(lone_file_close)))

static bool lone_file_open(struct lone_file *lone, const struct symbolizer_files *files,
                           uint32_t mapping, const char *path)
{
    binary_init(&lone->binary, &lone->symbolizer, files, mapping, path, "");
    if (!elf_file_open_unmapped(&lone->file, binary_open_file(&lone->binary)))
        return false;
    lone->query = debug_query_for(&lone->file, path, lone->file.build_id);
    return true;
}

/* Without a build id, a search would read each file whole for its checksum. */
static const struct elf_file *find_dwarf_by_build_id(struct lone_file *lone)
{
    if (*lone->file.build_id && !elf_file_has_section(&lone->file, ".debug_info"))
        debug_file_find(&lone->binary.places, &lone->query, &lone->debug);
    return lone->debug.elf ? &lone->debug : &lone->file;
}

int symbolizer_open_debug_file(const struct symbolizer *symbolizer,
                               const struct symbolizer_files *files, uint32_t mapping,
                               const char *path)
{
    AUTO_LONE_FILE struct lone_file lone = {*symbolizer};
    return lone_file_open(&lone, files, mapping, path) &&
                   debug_file_find(&lone.binary.places, &lone.query, &lone.debug)
               ? take_fd(&lone.debug.fd)
               : -1;
}

void symbolizer_seek_debug_files(const struct symbolizer *symbolizer,
                                 const struct symbolizer_files *files, uint32_t mapping,
                                 const char *path)
{
    AUTO_LONE_FILE struct lone_file lone = {*symbolizer};
    AUTO_ELF_FILE struct elf_file alternate = {0};
    if (!lone_file_open(&lone, files, mapping, path))
        return;
    if (!*lone.file.build_id)
        debug_file_fingerprint(&lone.binary.places, &lone.query);
    debug_file_find_alternate(&lone.binary.places, path, find_dwarf_by_build_id(&lone), &alternate);
}

bool symbolizer_gains_by_early_start(const struct symbolizer *symbolizer,
                                     const struct symbolizer_files *files, uint32_t mapping,
                                     const char *path)
{
    AUTO_LONE_FILE struct lone_file lone = {*symbolizer};
    if (symbolizer->cache.folder_fd < 0 || symbolizer->settings->mode == SYMBOLIZE_REMOTE ||
        !lone_file_open(&lone, files, mapping, path))
        return false;
    const struct elf_file *richest = find_dwarf_by_build_id(&lone);
    struct elf_section info;
    struct stat status;
    /* Compressed DWARF would be inflated again for the addresses that come later. */
    return elf_file_find_section(richest, ".debug_info", &info) &&
           !(info.header.sh_flags & SHF_COMPRESSED) && !text_after(info.name, ".zdebug_") &&
           fstat(richest->fd, &status) == 0 && status.st_size >= LEAST_SLOW_SIZE;
}

/* A server knows a file by its build id alone, and so knows nothing of prelinking. */
static bool server_can_name(const struct binary *binary)
{
    return *binary->build_id && *binary->path != '[' && !binary->is_prelinked;
}

/* With --upload-symbols, the server has no names for a file that we may not upload. */
static bool is_left_to_server(const struct binary *binary)
{
    return binary->symbolizer->settings->mode == SYMBOLIZE_REMOTE && server_can_name(binary) &&
           (!upload_is_on(binary->symbolizer) || binary_may_be_uploaded(binary));
}

static struct binary *list_binaries(struct symbolizer *symbolizer, const struct profile *profile,
                                    const struct symbolizer_files *files)
{
    struct binary *binaries = allocate(profile->mappings.count, sizeof *binaries);
    for (uint32_t i = 0; i < profile->mappings.count; i++)
        binary_init_from(&binaries[i], symbolizer, files, profile, i);
    for (uint32_t i = 0; i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.items[i];
        if (location->mapping != PROFILE_NONE && !location->line_count)
            ARRAY_PUSH(binaries[location->mapping].wanted,
                       (struct wanted_address){location->address, i, TABLE_SYMBOLS});
    }
    return binaries;
}

static void name_from_cache(struct binary *binary, const struct lookup *lookup)
{
    if (!binary->wanted.count)
        return;
    if (strcmp(binary->path, MAPPING_ANONYMOUS) != 0)
        binary_identify(binary);
    if (is_left_to_server(binary)) {
        binary->wanted.count = 0;
        return;
    }
    lookup_binary(binary, lookup);
    if (binary->missing.count)
        lookup->tally->cache_misses++;
    else if (*binary->key)
        lookup->tally->cache_hits++;
}

/* Reading the other parts now saves opening the DWARF again in each window. A large file is worth
 * that if one window's samples lie in many of its parts. A small one is once it has been opened
 * twice, so that a single capture pays only for what it needs. */
static bool is_worth_reading_ahead(const struct binary *binary, bool was_opened_before)
{
    return binary->part_count <= FEW_PARTS
               ? was_opened_before
               : binary->parts_used >= binary->part_count / READ_AHEAD_FACTOR;
}

static void make_missing_tables(struct binary *binary, bool only_symbols,
                                const struct lookup *lookup, int64_t deadline)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS && binary->missing.count; attempt++) {
        if (only_symbols && binary->missing.items[0] != TABLE_SYMBOLS)
            return;
        bool was_opened_before =
            binary->missing.items[0] != TABLE_SYMBOLS && binary->missing.items[0] != TABLE_PARTS;
        if (!make_tables(binary, deadline, lookup->tally)) {
            binary->missing.count = 0;
            return;
        }
        lookup_binary(binary, lookup);
        if (!binary->missing.count && is_worth_reading_ahead(binary, was_opened_before))
            ARRAY_PUSH(binary->symbolizer->to_read_ahead, binary->mapping);
    }
}

static void name_the_rest(struct binary *binary, const struct lookup *lookup)
{
    if (binary->wanted.count)
        lookup_binary(binary, &(struct lookup){lookup->profile, lookup->tally, .is_final = true});
    ARRAY_EACH (wanted, binary->wanted)
        name_after_file(lookup->profile, wanted->location, binary->path);
    if (binary->has_stepped_down || binary->missing.count) {
        lookup->tally->stepped_to_symbols += binary->has_details;
        lookup->tally->stepped_to_addresses += !binary->has_details;
    }
}

/* pprof and servers name only locations that have no lines, so placeholders are taken back from
 * those that are to be named later. */
static void set_flags(const struct symbolizer *symbolizer, struct profile *profile,
                      const struct binary *binaries)
{
    enum symbolize_mode mode = symbolizer->settings->mode;
    bool is_named_later =
        mode == SYMBOLIZE_REMOTE || (mode == SYMBOLIZE_AUTO && upload_is_on(symbolizer));
    for (size_t i = 0; i < profile->mappings.count; i++) {
        struct profile_mapping *mapping = &profile->mappings.items[i];
        mapping->has_functions = true;
        if (binaries[i].has_details)
            mapping->has_filenames = mapping->has_line_numbers = mapping->has_inline_frames = true;
    }
    ARRAY_EACH (location, profile->locations) {
        if (location->is_placeholder && is_named_later && location->mapping != PROFILE_NONE &&
            server_can_name(&binaries[location->mapping])) {
            location->is_placeholder = false;
            location->line_count = 0;
        }
    }
    clear_flags_of_unnamed(profile);
}

static void log_tally(const struct symbolizer_tally *tally)
{
    log_detail("naming took %.1f ms of CPU; files: %" PRIu64 " cached, %" PRIu64 " read, %" PRIu64
               " without their lines, %" PRIu64 " without their symbols; tables: %" PRIu64
               " damaged",
               (double)tally->cpu_ns / NS_PER_MS, tally->cache_hits, tally->cache_misses,
               tally->stepped_to_symbols, tally->stepped_to_addresses, tally->cache_damaged);
}

void symbolizer_name_profile(struct symbolizer *symbolizer, struct profile *profile,
                             const struct symbolizer_files *files, int64_t deadline,
                             struct symbolizer_tally *tally)
{
    int64_t cpu_before = cpu_with_children_ns();
    symbolizer->cache.overflow_fd = open_anonymous_file();
    symbolizer->to_read_ahead.count = 0;
    struct symbolizer_tally own = {0};
    const struct lookup lookup = {profile, &own};
    struct binary *binaries = list_binaries(symbolizer, profile, files);
    size_t count = profile->mappings.count;
    for (size_t i = 0; i < count; i++)
        name_from_cache(&binaries[i], &lookup);
    /* Every file gets its symbols before one file's DWARF can use up the time. */
    for (size_t i = 0; i < count; i++)
        make_missing_tables(&binaries[i], true, &lookup, deadline);
    for (size_t i = 0; i < count; i++) {
        make_missing_tables(&binaries[i], false, &lookup, deadline);
        name_the_rest(&binaries[i], &lookup);
        binary_free(&binaries[i]);
    }
    set_flags(symbolizer, profile, binaries);
    free(binaries);
    close_fd(&symbolizer->cache.overflow_fd);
    own.cpu_ns = cpu_with_children_ns() - cpu_before;
    if (!symbolizer->is_early)
        log_tally(&own);
    symbolizer_tally_add(tally, &own);
}

static void read_ahead(struct symbolizer *symbolizer, const struct profile *profile,
                       const struct symbolizer_files *files, uint32_t mapping)
{
    int64_t cpu_before = cpu_with_children_ns();
    struct binary binary;
    binary_init_from(&binary, symbolizer, files, profile, mapping);
    binary_identify(&binary);
    lookup_want_all_parts(&binary);
    if (binary.missing.count) {
        make_tables_ahead(&binary);
        log_detail("reading the rest of %s took %.1f ms of CPU", binary.path,
                   (double)(cpu_with_children_ns() - cpu_before) / NS_PER_MS);
    }
    binary_free(&binary);
}

void symbolizer_follow_up(struct symbolizer *symbolizer, const struct profile *profile,
                          const struct symbolizer_files *files)
{
    ARRAY_EACH (mapping, symbolizer->to_read_ahead)
        if (files)
            read_ahead(symbolizer, profile, files, *mapping);
    if (symbolizer->has_grown)
        cache_trim(&symbolizer->cache, symbolizer->settings->cache_size);
    symbolizer->has_grown = false;
    if (files && upload_is_on(symbolizer))
        upload_unnamed_files(symbolizer, profile, files);
}

void symbolizer_start_early(struct symbolizer *symbolizer, struct profile *profile,
                            const struct symbolizer_files *files, struct symbolizer_tally *tally)
{
    symbolizer->is_early = true;
    symbolizer_name_profile(symbolizer, profile, files, NEVER, tally);
    log_detail("reading large files during the capture took %.1f ms of CPU",
               (double)tally->cpu_ns / NS_PER_MS);
    ARRAY_EACH (mapping, symbolizer->to_read_ahead)
        read_ahead(symbolizer, profile, files, *mapping);
    if (symbolizer->has_grown)
        cache_trim(&symbolizer->cache, symbolizer->settings->cache_size);
}
