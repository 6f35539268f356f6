#include "agent/naming/naming.h"

#include <inttypes.h>

#include "agent/naming/capped.h"
#include "agent/naming/fetcher.h"
#include "agent/naming/lookup.h"
#include "agent/naming/placeholder.h"
#include "agent/naming/table_maker.h"
#include "agent/naming/upload.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/log.h"

#define CACHE_FOLDER "symbols"
#define WANTED_FOLDER "symbols-wanted"
/* Children for one step of one file: each failure, or damaged table, takes another. */
#define MAX_ATTEMPTS 3
#define READ_AHEAD_MIN_PARTS 8
#define READ_AHEAD_FACTOR 10

void naming_tally_add(struct naming_tally *sum, const struct naming_tally *more)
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

struct naming *naming_open(const struct naming_settings *settings, const struct state *state,
                           struct outbox *outbox)
{
    struct naming *naming = NEW(struct naming);
    *naming = (struct naming){settings,
                              state,
                              outbox,
                              {open_folder(state, CACHE_FOLDER), -1, INT64_MAX},
                              .invoker = {geteuid(), getegid()},
                              .wanted_fd = -1,
                              .opened_at = monotonic_ns()};
    if (settings->debuginfod_urls.count && naming->cache.folder_fd >= 0)
        naming->wanted_fd = open_folder(state, WANTED_FOLDER);
    if (settings->debuginfod_urls.count && naming->wanted_fd < 0)
        log_warning("--debuginfod has nowhere to keep its files; give a writable --state-dir");
    if (settings->upload_symbols && !upload_is_on(naming))
        log_warning(
            "--upload-symbols has nowhere to send them; add a --backend that takes symbols");
    return naming;
}

void naming_close(struct naming *naming)
{
    if (!naming)
        return;
    close_fd(&naming->cache.folder_fd);
    close_fd(&naming->wanted_fd);
    ARRAY_FREE(naming->to_read_ahead);
    free(naming);
}

size_t naming_descriptors(const struct naming *naming, int *fds, size_t capacity)
{
    const int own[] = {naming->cache.folder_fd, naming->wanted_fd};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(own) && count < capacity; i++)
        if (own[i] >= 0)
            fds[count++] = own[i];
    return count;
}

size_t naming_folders(const struct naming *naming, struct state_folder folders[2])
{
    folders[0] = (struct state_folder){CACHE_FOLDER, naming->cache.folder_fd};
    folders[1] = (struct state_folder){WANTED_FOLDER, naming->wanted_fd};
    return naming->wanted_fd >= 0 ? 2 : naming->cache.folder_fd >= 0;
}

int naming_open_debug_file(const struct naming *naming, const struct naming_files *files,
                           uint32_t mapping, const char *path)
{
    AUTO_ELF_FILE struct elf_file file = {0}, debug = {0};
    struct naming borrowed = *naming;
    struct subject subject;
    subject_init(&subject, &borrowed, files, mapping, path, "");
    if (!elf_file_open_unmapped(&file, subject_open_file(&subject)))
        return -1;
    struct debug_query query = debug_query_for(&file, path, file.build_id);
    return debug_file_find(&subject.places, &query, &debug) ? take_fd(&debug.fd) : -1;
}

/* A server knows a file by its build id alone, and so knows nothing of prelinking. */
static bool others_can_name(const struct subject *subject)
{
    return *subject->build_id && *subject->path != '[' && !subject->is_prelinked;
}

/* With uploads on, the server is to get its names from us, and so lacks those that we withhold. */
static bool is_left_to_server(const struct subject *subject)
{
    return subject->naming->settings->mode == SYMBOLIZE_REMOTE && others_can_name(subject) &&
           (!upload_is_on(subject->naming) || subject_may_be_uploaded(subject));
}

static struct subject *list_subjects(struct naming *naming, const struct profile *profile,
                                     const struct naming_files *files)
{
    struct subject *subjects = allocate(profile->mappings.count, sizeof *subjects);
    for (uint32_t i = 0; i < profile->mappings.count; i++)
        subject_init_from(&subjects[i], naming, files, profile, i);
    for (uint32_t i = 0; i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.items[i];
        if (location->mapping != PROFILE_NONE && !location->line_count)
            ARRAY_PUSH(subjects[location->mapping].wanted,
                       (struct wanted_address){location->address, i, TABLE_SYMBOLS});
    }
    return subjects;
}

static void begin(struct subject *subject, const struct lookup *lookup)
{
    if (!subject->wanted.count)
        return;
    if (strcmp(subject->path, MAPPING_ANONYMOUS) != 0)
        subject_identify(subject);
    if (is_left_to_server(subject)) {
        subject->wanted.count = 0;
        return;
    }
    lookup_subject(subject, lookup);
    if (subject->missing.count)
        lookup->tally->cache_misses++;
    else if (*subject->key)
        lookup->tally->cache_hits++;
}

/* Then each later window would need new parts, and it is cheaper to read the rest at once. */
static bool is_widely_sampled(const struct subject *subject)
{
    return subject->parts_used >= READ_AHEAD_MIN_PARTS &&
           subject->parts_used >= subject->part_count / READ_AHEAD_FACTOR;
}

static void fill_cache(struct subject *subject, bool only_symbols, const struct lookup *lookup,
                       int64_t deadline)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS && subject->missing.count; attempt++) {
        if (only_symbols && subject->missing.items[0] != TABLE_SYMBOLS)
            return;
        if (!make_tables(subject, deadline, lookup->tally)) {
            subject->missing.count = 0;
            return;
        }
        lookup_subject(subject, lookup);
        if (!subject->missing.count && is_widely_sampled(subject))
            ARRAY_PUSH(subject->naming->to_read_ahead, subject->mapping);
    }
}

static void finish(struct subject *subject, const struct lookup *lookup)
{
    if (subject->wanted.count)
        lookup_subject(subject, &(struct lookup){lookup->profile, lookup->tally, .is_final = true});
    ARRAY_EACH (wanted, subject->wanted)
        name_after_file(lookup->profile, wanted->location, subject->path);
    if (subject->has_stepped_down || subject->missing.count) {
        lookup->tally->stepped_to_symbols += subject->has_details;
        lookup->tally->stepped_to_addresses += !subject->has_details;
    }
}

static void set_flags(const struct naming *naming, struct profile *profile,
                      const struct subject *subjects)
{
    enum symbolize_mode mode = naming->settings->mode;
    bool is_named_later =
        mode == SYMBOLIZE_REMOTE || (mode == SYMBOLIZE_AUTO && upload_is_on(naming));
    for (size_t i = 0; i < profile->mappings.count; i++) {
        struct profile_mapping *mapping = &profile->mappings.items[i];
        mapping->has_functions = true;
        if (subjects[i].has_details)
            mapping->has_filenames = mapping->has_line_numbers = mapping->has_inline_frames = true;
    }
    ARRAY_EACH (location, profile->locations) {
        if (location->is_placeholder && is_named_later && location->mapping != PROFILE_NONE &&
            others_can_name(&subjects[location->mapping])) {
            location->is_placeholder = false;
            location->line_count = 0;
        }
    }
    clear_flags_of_unnamed(profile);
}

static void log_tally(const struct naming_tally *tally)
{
    log_detail("naming took %.1f ms of CPU; files: %" PRIu64 " cached, %" PRIu64 " read, %" PRIu64
               " without their lines, %" PRIu64 " without their symbols; tables: %" PRIu64
               " damaged",
               (double)tally->cpu_ns / NS_PER_MS, tally->cache_hits, tally->cache_misses,
               tally->stepped_to_symbols, tally->stepped_to_addresses, tally->cache_damaged);
}

void naming_name(struct naming *naming, struct profile *profile, const struct naming_files *files,
                 int64_t deadline, struct naming_tally *tally)
{
    int64_t cpu_before = cpu_with_children_ns();
    naming->cache.overflow_fd = open_anonymous_file();
    naming->to_read_ahead.count = 0;
    struct naming_tally own = {0};
    const struct lookup lookup = {profile, &own};
    struct subject *subjects = list_subjects(naming, profile, files);
    size_t count = profile->mappings.count;
    for (size_t i = 0; i < count; i++)
        begin(&subjects[i], &lookup);
    /* Every file gets its symbols before one file's DWARF can use up the time. */
    for (size_t i = 0; i < count; i++)
        fill_cache(&subjects[i], true, &lookup, deadline);
    for (size_t i = 0; i < count; i++) {
        fill_cache(&subjects[i], false, &lookup, deadline);
        finish(&subjects[i], &lookup);
        subject_free(&subjects[i]);
    }
    set_flags(naming, profile, subjects);
    free(subjects);
    close_fd(&naming->cache.overflow_fd);
    own.cpu_ns = cpu_with_children_ns() - cpu_before;
    log_tally(&own);
    naming_tally_add(tally, &own);
}

static void read_ahead(struct naming *naming, const struct profile *profile,
                       const struct naming_files *files, uint32_t mapping)
{
    int64_t cpu_before = cpu_with_children_ns();
    struct subject subject;
    subject_init_from(&subject, naming, files, profile, mapping);
    subject_identify(&subject);
    lookup_want_all_parts(&subject);
    if (subject.missing.count) {
        make_tables_ahead(&subject);
        log_detail("reading the rest of %s took %.1f ms of CPU", subject.path,
                   (double)(cpu_with_children_ns() - cpu_before) / NS_PER_MS);
    }
    subject_free(&subject);
}

void naming_follow_up(struct naming *naming, const struct profile *profile,
                      const struct naming_files *files)
{
    ARRAY_EACH (mapping, naming->to_read_ahead)
        if (files)
            read_ahead(naming, profile, files, *mapping);
    if (naming->has_grown)
        cache_trim(&naming->cache, naming->settings->cache_size);
    naming->has_grown = false;
    if (files && upload_is_on(naming))
        upload_unnamed_files(naming, profile, files);
}
