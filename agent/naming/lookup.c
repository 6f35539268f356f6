#include "agent/naming/lookup.h"

#include "agent/naming/fetcher.h"
#include "agent/naming/placeholder.h"
#include "compat/clock.h"

#define RETRY_FAILED_AFTER (86400 * NS_PER_SECOND)
/* An agent that has run for longer looks for new debug files only as its tables go stale. */
#define EAGER_FOR (120 * NS_PER_SECOND)

/* An open table, with the profile's numbers for the strings that it gave lately. */
struct source {
    struct cached_table cached;
    uint32_t number;
    struct {
        uint32_t offset, string;
    } recent[512];
};

struct pass {
    struct subject *subject;
    const struct lookup *lookup;
    struct source symbols, details;
};

uint64_t lookup_caps(const struct naming_settings *settings)
{
    return hash_pair((uint64_t)settings->memory_cap, (uint64_t)settings->time_per_file);
}

static void discard_damaged(struct subject *subject, uint32_t number, struct naming_tally *tally)
{
    char name[CACHE_NAME_SIZE];
    subject_table_name(subject, number, name);
    cache_remove(&subject->naming->cache, name);
    tally->cache_damaged++;
}

static bool load(struct subject *subject, uint32_t number, struct cached_table *cached,
                 struct naming_tally *tally)
{
    char name[CACHE_NAME_SIZE];
    subject_table_name(subject, number, name);
    enum cache_result result = cache_load(&subject->naming->cache, name, cached);
    if (result == CACHE_DAMAGED)
        discard_damaged(subject, number, tally);
    return result == CACHE_FOUND;
}

static bool failure_stands(struct subject *subject, const struct name_table_origin *origin)
{
    bool stands = origin->circumstances == lookup_caps(subject->naming->settings) &&
                  llabs(unix_ns() - origin->made_at) < RETRY_FAILED_AFTER;
    subject->has_stepped_down |= stands;
    return stands;
}

static uint64_t survey(struct subject *subject, struct name_table *table)
{
    struct debug_query query = {subject->path, subject->build_id,
                                name_table_text(table, table->header.origin.debug_link)};
    return debug_file_survey(&subject->places, &query);
}

/* Symbols made without DWARF hold until a debug file appears. */
static bool is_up_to_date(struct subject *subject, struct cached_table *cached)
{
    const struct name_table_origin *origin = &cached->table.header.origin;
    if (origin->flags & TABLE_FAILED)
        return failure_stands(subject, origin);
    if (subject->is_checked || subject->is_kernel || origin->flags & TABLE_HAS_DWARF)
        return true;
    struct naming *naming = subject->naming;
    if (!cached->is_stale && monotonic_ns() - naming->opened_at > EAGER_FOR &&
        naming->wanted_fd < 0)
        return true;
    if (origin->flags & TABLE_LACKS_ALTERNATE ||
        survey(subject, &cached->table) != origin->circumstances)
        return false;
    fetcher_want(naming, subject->build_id);
    return true;
}

static bool belongs_to_another(struct subject *subject, struct name_table *table)
{
    const struct name_table_origin *origin = &table->header.origin;
    if (origin->subject == subject->identity)
        return false;
    /* The tables of a file that has gone still serve, unless a debug file may say more. */
    if (!subject->is_gone || (!(origin->flags & TABLE_HAS_DWARF) && survey(subject, table)))
        return true;
    subject->is_checked = true;
    fetcher_want(subject->naming, origin->flags & TABLE_HAS_DWARF ? "" : subject->build_id);
    return false;
}

static bool load_symbols(struct subject *subject, struct cached_table *cached,
                         struct naming_tally *tally)
{
    bool is_usable = load(subject, TABLE_SYMBOLS, cached, tally);
    /* What little is known of a file that has gone must not take the plain key. */
    if (is_usable ? belongs_to_another(subject, &cached->table) : subject->is_gone) {
        if (!subject->is_kernel)
            subject_take_own_key(subject);
        is_usable = load(subject, TABLE_SYMBOLS, cached, tally) &&
                    cached->table.header.origin.subject == subject->identity;
    }
    if (!is_usable || !is_up_to_date(subject, cached)) {
        cached_table_close(cached);
        return false;
    }
    const struct name_table_origin *origin = &cached->table.header.origin;
    subject->is_checked = true;
    subject->generation = hash_pair(origin->subject, origin->circumstances);
    subject->has_details = origin->flags & TABLE_HAS_DETAILS;
    return true;
}

static bool load_details(struct subject *subject, uint32_t number, struct cached_table *cached,
                         struct naming_tally *tally)
{
    const struct name_table_origin *origin = &cached->table.header.origin;
    if (load(subject, number, cached, tally) && origin->subject == subject->generation &&
        (!(origin->flags & TABLE_FAILED) || failure_stands(subject, origin)))
        return true;
    cached_table_close(cached);
    ARRAY_PUSH(subject->missing, number);
    return false;
}

static int compare_wanted(const void *left, const void *right)
{
    return COMPARE(((const struct wanted_address *)left)->part,
                   ((const struct wanted_address *)right)->part);
}

static bool assign_parts(struct subject *subject, struct naming_tally *tally)
{
    AUTO_CACHED_TABLE struct cached_table parts = {0};
    if (!load_details(subject, TABLE_PARTS, &parts, tally))
        return false;
    subject->part_count = parts.table.header.origin.part_count;
    ARRAY_EACH (wanted, subject->wanted) {
        struct name_range range = name_table_find(&parts.table, wanted->address);
        wanted->part = range.frame == FRAME_NUMBER ? range.line : TABLE_SYMBOLS;
    }
    ARRAY_SORT(subject->wanted, compare_wanted);
    if (!parts.table.is_damaged)
        return true;
    discard_damaged(subject, TABLE_PARTS, tally);
    ARRAY_PUSH(subject->missing, TABLE_PARTS);
    return false;
}

void lookup_missing_parts(struct subject *subject)
{
    struct naming_tally unused = {0};
    AUTO_CACHED_TABLE struct cached_table part = {0};
    subject->missing.count = 0;
    if (!assign_parts(subject, &unused))
        return;
    uint32_t last = TABLE_SYMBOLS;
    ARRAY_EACH (wanted, subject->wanted)
        if (wanted->part != last && wanted->part != TABLE_SYMBOLS)
            load_details(subject, last = wanted->part, &part, &unused);
}

void lookup_want_all_parts(struct subject *subject)
{
    struct naming_tally unused = {0};
    AUTO_CACHED_TABLE struct cached_table table = {0};
    if (!load_symbols(subject, &table, &unused) || !load(subject, TABLE_PARTS, &table, &unused))
        return;
    for (uint32_t i = 0; i + 1 < table.table.header.range_count; i++)
        ARRAY_PUSH(subject->wanted, (struct wanted_address){name_table_start(&table.table, i)});
    lookup_missing_parts(subject);
}

static uint32_t string_from(const struct pass *pass, struct source *source, uint32_t offset)
{
    if (!offset)
        return 0;
    size_t slot = hash_mix(0, offset) % COUNT_OF(source->recent);
    if (source->recent[slot].offset != offset) {
        source->recent[slot].offset = offset;
        source->recent[slot].string =
            profile_string(pass->lookup->profile, name_table_text(&source->cached.table, offset));
    }
    return source->recent[slot].string;
}

static struct name_range find(struct source *source, uint64_t address)
{
    return source->cached.map ? name_table_find(&source->cached.table, address)
                              : (struct name_range){0};
}

static void set_names(const struct pass *pass, struct source *source, struct name_frame frame,
                      struct profile_function *function)
{
    function->name = string_from(pass, source, frame.name);
    function->system_name = string_from(pass, source, frame.system_name);
}

/* The symbol has a qualifier if the file has others of its name. DWARF's path says more. */
static void qualify(struct pass *pass, struct name_frame symbol, struct name_frame details,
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
static size_t read_lines(struct pass *pass, uint64_t address, struct name_range symbol,
                         struct profile_line *lines)
{
    struct name_range range = find(&pass->details, address);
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
        count = LESSER(count, MAX_INLINE_DEPTH - 1);
        if (function.name)
            lines[count++] =
                (struct profile_line){profile_function(pass->lookup->profile, function), line};
    } while (frame.caller != FRAME_NONE);
    return count;
}

/* Returns false if it met damage. */
static bool name_address(struct pass *pass, const struct wanted_address *wanted)
{
    struct profile *profile = pass->lookup->profile;
    struct profile_line lines[MAX_INLINE_DEPTH];
    struct name_range symbol = find(&pass->symbols, wanted->address);
    size_t count = read_lines(pass, wanted->address, symbol, lines);
    if (pass->symbols.cached.table.is_damaged || pass->details.cached.table.is_damaged)
        return false;
    if (count) {
        profile_set_lines(profile, wanted->location, lines, count);
    } else if (symbol.frame == FRAME_NUMBER) {
        name_after_function(profile, wanted->location, pass->subject->path,
                            symbol.start - symbol.line);
    } else {
        name_after_file(profile, wanted->location, pass->subject->path);
    }
    return true;
}

static void close_source(struct pass *pass, struct source *source)
{
    if (source->cached.table.is_damaged) {
        discard_damaged(pass->subject, source->number, pass->lookup->tally);
        ARRAY_PUSH(pass->subject->missing, source->number);
    }
    cached_table_close(&source->cached);
    memset(source->recent, 0, sizeof source->recent);
}

static void name_addresses(struct pass *pass, bool has_parts)
{
    struct subject *subject = pass->subject;
    size_t left = 0;
    bool is_ready = true;
    ARRAY_EACH (wanted, subject->wanted) {
        if (has_parts && wanted->part != pass->details.number) {
            close_source(pass, &pass->details);
            pass->details.number = wanted->part;
            subject->parts_used += wanted->part != TABLE_SYMBOLS;
            is_ready =
                wanted->part == TABLE_SYMBOLS ||
                load_details(subject, wanted->part, &pass->details.cached, pass->lookup->tally) ||
                pass->lookup->is_final;
        }
        if (!is_ready || !name_address(pass, wanted))
            subject->wanted.items[left++] = *wanted;
    }
    subject->wanted.count = left;
}

void lookup_subject(struct subject *subject, const struct lookup *lookup)
{
    struct pass pass = {subject, lookup, .symbols.number = TABLE_SYMBOLS,
                        .details.number = TABLE_SYMBOLS};
    subject->missing.count = 0;
    subject->parts_used = 0;
    subject->has_details = false;
    if (*subject->key && !load_symbols(subject, &pass.symbols.cached, lookup->tally))
        ARRAY_PUSH(subject->missing, TABLE_SYMBOLS);
    bool has_parts = subject->has_details && assign_parts(subject, lookup->tally);
    if (!subject->missing.count || lookup->is_final)
        name_addresses(&pass, has_parts);
    close_source(&pass, &pass.details);
    if (pass.symbols.cached.table.is_damaged)
        subject->missing.count = 0;
    close_source(&pass, &pass.symbols);
}
