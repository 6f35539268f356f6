#include "agent/symbolizer/lookup.h"

#include "agent/symbolizer/fetcher.h"
#include "agent/symbolizer/placeholder.h"
#include "compat/clock.h"

#define RETRY_FAILED_AFTER (86400 * NS_PER_SECOND)
/* For this long after start-up, each window looks for new debug files. Later, a file's are looked
 * for only when its table's time of use is renewed, about every ten minutes. */
#define EAGER_FOR (120 * NS_PER_SECOND)

/* An open table, with the profile's numbers for the strings that it gave lately. */
struct open_table {
    struct cached_table cached;
    uint32_t number;
    struct {
        uint32_t offset, string;
    } recent[512];
};

struct lookup_pass {
    struct binary *binary;
    const struct lookup *lookup;
    struct open_table symbols, details;
};

uint64_t hash_of_caps(const struct symbolizer_settings *settings)
{
    return hash_pair((uint64_t)settings->memory_cap, (uint64_t)settings->time_per_file);
}

static void discard_damaged(struct binary *binary, uint32_t number, struct symbolizer_tally *tally)
{
    char name[CACHE_NAME_SIZE];
    binary_table_name(binary, number, name);
    cache_remove(&binary->symbolizer->cache, name);
    tally->cache_damaged++;
}

static bool load(struct binary *binary, uint32_t number, struct cached_table *cached,
                 struct symbolizer_tally *tally)
{
    char name[CACHE_NAME_SIZE];
    binary_table_name(binary, number, name);
    enum cache_result result = cache_load(&binary->symbolizer->cache, name, cached);
    if (result == CACHE_DAMAGED)
        discard_damaged(binary, number, tally);
    return result == CACHE_FOUND;
}

static bool failure_is_current(struct binary *binary, const struct name_table_origin *origin)
{
    bool is_current = origin->conditions == hash_of_caps(binary->symbolizer->settings) &&
                      llabs(unix_ns() - origin->made_at) < RETRY_FAILED_AFTER;
    binary->has_stepped_down |= is_current;
    return is_current;
}

static uint64_t fingerprint_debug_files(struct binary *binary, struct name_table *table)
{
    struct debug_query query = {binary->path, binary->build_id,
                                name_table_text(table, table->header.origin.debug_link)};
    return debug_file_fingerprint(&binary->places, &query);
}

/* Symbols made without DWARF hold until a debug file appears. */
static bool is_up_to_date(struct binary *binary, struct cached_table *cached)
{
    const struct name_table_origin *origin = &cached->table.header.origin;
    if (origin->flags & TABLE_FAILED)
        return failure_is_current(binary, origin);
    if (binary->is_checked || binary->is_kernel || origin->flags & TABLE_HAS_DWARF)
        return true;
    struct symbolizer *symbolizer = binary->symbolizer;
    if (!cached->is_stale && monotonic_ns() - symbolizer->opened_at > EAGER_FOR &&
        symbolizer->wanted_fd < 0)
        return true;
    if (origin->flags & TABLE_LACKS_ALTERNATE ||
        fingerprint_debug_files(binary, &cached->table) != origin->conditions)
        return false;
    fetcher_want(symbolizer, binary->build_id);
    return true;
}

static bool is_for_another_file(struct binary *binary, struct name_table *table)
{
    const struct name_table_origin *origin = &table->header.origin;
    if (origin->made_for == binary->identity)
        return false;
    /* A file that has gone cannot be compared, so its owner's tables for its build id are used,
     * unless they lack DWARF and a debug file could supply it. */
    if (!binary->is_gone ||
        (!(origin->flags & TABLE_HAS_DWARF) && fingerprint_debug_files(binary, table)))
        return true;
    binary->is_checked = true;
    fetcher_want(binary->symbolizer, origin->flags & TABLE_HAS_DWARF ? "" : binary->build_id);
    return false;
}

static bool load_symbols(struct binary *binary, struct cached_table *cached,
                         struct symbolizer_tally *tally)
{
    bool is_usable = load(binary, TABLE_SYMBOLS, cached, tally);
    /* Tables made without the file lack its own symbols, so they never get the shared key. */
    if (is_usable ? is_for_another_file(binary, &cached->table) : binary->is_gone) {
        if (!binary->is_kernel)
            binary_use_specific_key(binary);
        is_usable = load(binary, TABLE_SYMBOLS, cached, tally) &&
                    cached->table.header.origin.made_for == binary->identity;
    }
    if (!is_usable || !is_up_to_date(binary, cached)) {
        cached_table_close(cached);
        return false;
    }
    const struct name_table_origin *origin = &cached->table.header.origin;
    binary->is_checked = true;
    binary->generation = hash_pair(origin->made_for, origin->conditions);
    binary->has_details = origin->flags & TABLE_HAS_DETAILS;
    return true;
}

static bool load_details(struct binary *binary, uint32_t number, struct cached_table *cached,
                         struct symbolizer_tally *tally)
{
    const struct name_table_origin *origin = &cached->table.header.origin;
    if (load(binary, number, cached, tally) && origin->made_for == binary->generation &&
        (!(origin->flags & TABLE_FAILED) || failure_is_current(binary, origin)))
        return true;
    cached_table_close(cached);
    ARRAY_PUSH(binary->missing, number);
    return false;
}

static int compare_wanted(const void *left, const void *right)
{
    return COMPARE(((const struct wanted_address *)left)->part,
                   ((const struct wanted_address *)right)->part);
}

static bool assign_parts(struct binary *binary, struct symbolizer_tally *tally)
{
    AUTO_CACHED_TABLE struct cached_table parts = {0};
    if (!load_details(binary, TABLE_PARTS, &parts, tally))
        return false;
    binary->part_count = parts.table.header.origin.part_count;
    ARRAY_EACH (wanted, binary->wanted) {
        struct name_range range = name_table_find(&parts.table, wanted->elf_address);
        wanted->part = range.frame == FRAME_NUMBER ? range.line : TABLE_SYMBOLS;
    }
    ARRAY_SORT(binary->wanted, compare_wanted);
    if (!parts.table.is_damaged)
        return true;
    discard_damaged(binary, TABLE_PARTS, tally);
    ARRAY_PUSH(binary->missing, TABLE_PARTS);
    return false;
}

void lookup_missing_parts(struct binary *binary)
{
    struct symbolizer_tally unused = {0};
    AUTO_CACHED_TABLE struct cached_table part = {0};
    binary->missing.count = 0;
    if (!assign_parts(binary, &unused))
        return;
    uint32_t last = TABLE_SYMBOLS;
    ARRAY_EACH (wanted, binary->wanted)
        if (wanted->part != last && wanted->part != TABLE_SYMBOLS)
            load_details(binary, last = wanted->part, &part, &unused);
}

void lookup_want_all_parts(struct binary *binary)
{
    struct symbolizer_tally unused = {0};
    AUTO_CACHED_TABLE struct cached_table table = {0};
    if (!load_symbols(binary, &table, &unused) || !load(binary, TABLE_PARTS, &table, &unused))
        return;
    for (uint32_t i = 0; i + 1 < table.table.header.range_count; i++)
        ARRAY_PUSH(binary->wanted, (struct wanted_address){name_table_start(&table.table, i)});
    lookup_missing_parts(binary);
}

static uint32_t string_from(const struct lookup_pass *pass, struct open_table *table,
                            uint32_t offset)
{
    if (!offset)
        return 0;
    size_t slot = hash_mix(0, offset) % COUNT_OF(table->recent);
    if (table->recent[slot].offset != offset) {
        table->recent[slot].offset = offset;
        table->recent[slot].string =
            profile_string(pass->lookup->profile, name_table_text(&table->cached.table, offset));
    }
    return table->recent[slot].string;
}

static struct name_range find(struct open_table *table, uint64_t elf_address)
{
    return table->cached.map ? name_table_find(&table->cached.table, elf_address)
                             : (struct name_range){0};
}

static void set_names(const struct lookup_pass *pass, struct open_table *table,
                      struct name_frame frame, struct profile_function *function)
{
    function->name = string_from(pass, table, frame.name);
    function->system_name = string_from(pass, table, frame.system_name);
}

/* The symbol has a qualifier if the file has others of its name. DWARF's path says more. */
static void qualify(struct lookup_pass *pass, struct name_frame symbol, struct name_frame details,
                    struct profile_function *function)
{
    if (!symbol.defined_in)
        return;
    if (details.defined_in) {
        function->defined_in = string_from(pass, &pass->details, details.defined_in);
        return;
    }
    function->defined_in = string_from(pass, &pass->symbols, symbol.defined_in);
    /* Other readers of the profile see only the file name. */
    if (!function->filename)
        function->filename = function->defined_in;
}

/* Fills `lines`, innermost first. The symbol table names the outermost function, since DWARF
 * knows `malloc` as __GI___libc_malloc. Returns 0 if that function has no name. */
static size_t read_lines(struct lookup_pass *pass, uint64_t elf_address, struct name_range symbol,
                         struct profile_line *lines)
{
    struct name_range range = find(&pass->details, elf_address);
    struct name_frame frame = {.caller = range.frame, .caller_line = range.line};
    bool has_symbol = symbol.frame != FRAME_NONE && symbol.frame != FRAME_NUMBER;
    size_t count = 0;
    do {
        uint32_t line = frame.caller_line;
        if (frame.caller != FRAME_NONE)
            frame = name_table_frame(&pass->details.cached.table, frame.caller);
        struct profile_function function = {.filename =
                                                string_from(pass, &pass->details, frame.file),
                                            .start_line = frame.start_line};
        if (frame.defined_in != frame.file)
            function.defined_in = string_from(pass, &pass->details, frame.defined_in);
        if (frame.caller == FRAME_NONE && has_symbol) {
            struct name_frame named = name_table_frame(&pass->symbols.cached.table, symbol.frame);
            set_names(pass, &pass->symbols, named, &function);
            qualify(pass, named, frame, &function);
        } else {
            set_names(pass, &pass->details, frame, &function);
        }
        if (!function.name && frame.caller == FRAME_NONE)
            return 0;
        count = MIN(count, MAX_INLINE_DEPTH - 1);
        if (function.name)
            lines[count++] =
                (struct profile_line){profile_function(pass->lookup->profile, function), line};
    } while (frame.caller != FRAME_NONE);
    return count;
}

/* Returns false if it met damage. */
static bool name_address(struct lookup_pass *pass, const struct wanted_address *wanted)
{
    struct profile *profile = pass->lookup->profile;
    struct profile_line lines[MAX_INLINE_DEPTH];
    struct name_range symbol = find(&pass->symbols, wanted->elf_address);
    size_t count = read_lines(pass, wanted->elf_address, symbol, lines);
    if (pass->symbols.cached.table.is_damaged || pass->details.cached.table.is_damaged)
        return false;
    if (count) {
        profile_set_lines(profile, wanted->location, lines, count);
    } else if (symbol.frame == FRAME_NUMBER) {
        name_after_function(profile, wanted->location, pass->binary->path,
                            symbol.start - symbol.line);
    } else {
        name_after_file(profile, wanted->location, pass->binary->path);
    }
    return true;
}

static void close_table(struct lookup_pass *pass, struct open_table *table)
{
    if (table->cached.table.is_damaged) {
        discard_damaged(pass->binary, table->number, pass->lookup->tally);
        ARRAY_PUSH(pass->binary->missing, table->number);
    }
    cached_table_close(&table->cached);
    memset(table->recent, 0, sizeof table->recent);
}

static void name_addresses(struct lookup_pass *pass, bool has_parts)
{
    struct binary *binary = pass->binary;
    size_t left = 0;
    uint32_t parts_used = 0;
    bool is_ready = true;
    ARRAY_EACH (wanted, binary->wanted) {
        if (has_parts && wanted->part != pass->details.number) {
            close_table(pass, &pass->details);
            pass->details.number = wanted->part;
            parts_used += wanted->part != TABLE_SYMBOLS;
            is_ready =
                wanted->part == TABLE_SYMBOLS ||
                load_details(binary, wanted->part, &pass->details.cached, pass->lookup->tally) ||
                pass->lookup->is_final;
        }
        if (!is_ready || !name_address(pass, wanted))
            binary->wanted.items[left++] = *wanted;
    }
    binary->wanted.count = left;
    binary->parts_used = MAX(binary->parts_used, parts_used);
}

void lookup_binary(struct binary *binary, const struct lookup *lookup)
{
    struct lookup_pass pass = {binary, lookup, .symbols.number = TABLE_SYMBOLS,
                               .details.number = TABLE_SYMBOLS};
    binary->missing.count = 0;
    binary->has_details = false;
    if (*binary->key && !load_symbols(binary, &pass.symbols.cached, lookup->tally))
        ARRAY_PUSH(binary->missing, TABLE_SYMBOLS);
    bool has_parts = binary->has_details && assign_parts(binary, lookup->tally);
    if (!binary->missing.count || lookup->is_final)
        name_addresses(&pass, has_parts);
    close_table(&pass, &pass.details);
    if (pass.symbols.cached.table.is_damaged)
        binary->missing.count = 0;
    close_table(&pass, &pass.symbols);
}
