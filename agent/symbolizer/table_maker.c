#include "agent/symbolizer/table_maker.h"

#include "agent/symbolizer/capped.h"
#include "agent/symbolizer/fetcher.h"
#include "agent/symbolizer/kernel.h"
#include "agent/symbolizer/lookup.h"
#include "compat/clock.h"
#include "compat/log.h"

/* Running out of less time than this does not show that a file is too slow to read: the child may
 * have started late in a short window. */
#define LEAST_CONCLUSIVE_TIME (4 * NS_PER_SECOND)

static bool store(const struct binary *binary, uint32_t table, struct table_builder *builder)
{
    char name[CACHE_NAME_SIZE];
    binary_table_name(binary, table, name);
    builder->origin.made_for = table == TABLE_SYMBOLS ? binary->identity : binary->generation;
    builder->origin.made_at = unix_ns();
    return cache_store(&binary->symbolizer->cache, name, builder);
}

static bool read_kernel(struct binary *binary, struct symbol_list *list,
                        struct table_builder *builder)
{
    AUTO_PROGRAM struct program program;
    char missing[BUILD_ID_TEXT_SIZE];
    binary_open_program(binary, &program);
    if (program_check_dwarf(&program, missing))
        builder->origin.flags = TABLE_HAS_DWARF | TABLE_HAS_DETAILS;
    return kernel_read_symbols(binary, list);
}

static bool read_program(struct binary *binary, struct symbol_list *list,
                         struct table_builder *builder)
{
    AUTO_PROGRAM struct program program;
    binary_open_program(binary, &program);
    if (!program.file.elf && !binary->is_gone)
        return false;
    char missing[BUILD_ID_TEXT_SIZE];
    struct name_table_origin *origin = &builder->origin;
    if (program_check_dwarf(&program, missing))
        origin->flags = TABLE_HAS_DWARF | TABLE_HAS_DETAILS;
    else if (strcmp(missing, binary->build_id) != 0)
        origin->flags = TABLE_LACKS_ALTERNATE;
    if (program.has_go)
        origin->flags |= TABLE_HAS_DETAILS;
    fetcher_want(binary->symbolizer, missing);
    origin->conditions = debug_file_fingerprint(&binary->places, &program.query);
    origin->debug_link = table_add_text(builder, program.query.link);
    symbol_list_read(list, &program);
    return true;
}

static bool make_symbols(void *context)
{
    struct binary *binary = context;
    AUTO_TABLE_BUILDER struct table_builder builder = {0};
    AUTO_SYMBOL_LIST struct symbol_list list = {0};
    if (!(binary->is_kernel ? read_kernel : read_program)(binary, &list, &builder))
        return false;
    symbol_list_tabulate(&list, &builder);
    symbol_list_free(&list);
    return store(binary, TABLE_SYMBOLS, &builder);
}

static bool make_table(struct binary *binary, struct program *program, uint32_t table)
{
    AUTO_TABLE_BUILDER struct table_builder builder = {0};
    if (table == TABLE_PARTS)
        program_tabulate_parts(program, &builder);
    else
        program_tabulate_part(program, table, &builder);
    return store(binary, table, &builder);
}

static bool make_details(void *context)
{
    struct binary *binary = context;
    AUTO_PROGRAM struct program program;
    binary_open_program(binary, &program);
    /* Without the file, the distance to its debug file's addresses is unknown. */
    if (!program.file.elf && !binary->is_gone && !(binary->is_kernel && program.debug.elf))
        return false;
    char missing[BUILD_ID_TEXT_SIZE];
    if (!program_check_dwarf(&program, missing) && !program.has_go) {
        fetcher_want(binary->symbolizer, missing);
        return false;
    }
    program_open_details(&program);
    if (binary->missing.items[0] == TABLE_PARTS) {
        if (!make_table(binary, &program, TABLE_PARTS))
            return false;
        lookup_missing_parts(binary);
    }
    ARRAY_EACH (table, binary->missing)
        if (!make_table(binary, &program, *table))
            return false;
    return true;
}

static void report(const struct binary *binary, bool is_symbols, enum capped_outcome outcome,
                   struct symbolizer_tally *tally)
{
    const char *cause = "its reader crashed; check the file with eu-elflint";
    if (outcome == CAPPED_OVER_MEMORY)
        cause = "reading them needs more memory; raise --symbolize-memory";
    if (outcome == CAPPED_OVER_TIME)
        cause = "there was no time to read them all; capture again or raise --symbolize-time";
    tally->over_memory += outcome == CAPPED_OVER_MEMORY;
    tally->over_time += outcome == CAPPED_OVER_TIME;
    tally->crashes += outcome == CAPPED_CRASHED;
    (outcome == CAPPED_CRASHED ? log_warning : log_note)("%s lacks %s: %s", binary->path,
                                                         is_symbols ? "names" : "lines", cause);
}

bool make_tables(struct binary *binary, int64_t deadline, struct symbolizer_tally *tally)
{
    const struct symbolizer_settings *settings = binary->symbolizer->settings;
    uint32_t first = binary->missing.items[0];
    bool is_symbols = first == TABLE_SYMBOLS;
    int64_t now = monotonic_ns(), budget = MIN(deadline - now, settings->time_per_file);
    binary->symbolizer->has_grown = true;
    enum capped_outcome outcome = run_capped(is_symbols ? make_symbols : make_details, binary,
                                             settings->memory_cap, now + budget);
    binary->is_checked |= outcome == CAPPED_DONE;
    if (outcome == CAPPED_HUNG && binary->files->note_hang)
        binary->files->note_hang(binary->files->context, binary->mapping);
    if (outcome == CAPPED_DONE || outcome == CAPPED_GAVE_UP || outcome == CAPPED_HUNG)
        return outcome == CAPPED_DONE;
    if (outcome == CAPPED_OVER_TIME && binary->symbolizer->is_early)
        return false;
    report(binary, is_symbols, outcome, tally);

    /* The child was at work on the first table that is still missing. */
    if (!is_symbols)
        lookup_missing_parts(binary);
    if (!binary->missing.count)
        return true;
    bool is_stuck = budget >= MIN(settings->time_per_file, LEAST_CONCLUSIVE_TIME) &&
                    binary->missing.items[0] == first;
    if (outcome != CAPPED_OVER_TIME || is_stuck) {
        AUTO_TABLE_BUILDER struct table_builder failure = {
            .origin = {.flags = TABLE_FAILED, .conditions = hash_of_caps(settings)}};
        store(binary, binary->missing.items[0], &failure);
    }
    return outcome != CAPPED_OVER_TIME;
}

void make_tables_ahead(struct binary *binary)
{
    const struct symbolizer_settings *settings = binary->symbolizer->settings;
    /* More would push the tables that are in use out of the cache. */
    binary->symbolizer->cache.allowance = settings->cache_size / 2;
    run_capped(make_details, binary, settings->memory_cap,
               monotonic_ns() + settings->time_per_file);
    binary->symbolizer->cache.allowance = INT64_MAX;
}
