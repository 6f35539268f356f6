/* One function up close: its callers, its callees, and its lines with their source. */
#include "compat/text.h"
#include "export/report/table.h"

enum {
    MOST_FUNCTIONS = 20,
    LINES_AROUND = 2,
    TAB_WIDTH = 4,
};

void top_find_functions(struct merge *merge, const struct sites *sites,
                        const struct top_options *options, enum relation relation, ranking *out)
{
    if (!options->functions[relation])
        return;
    rank_merge(merge, sites, VIEW_FUNCTION, true, out);
    ranking_keep_named(out, options->functions[relation]);
    out->count = MIN(out->count, MOST_FUNCTIONS);
}

struct source {
    struct buffer text;
    ARRAY(const char *) lines;
};

static void read_source(const struct source_reader *reader, const char *path, struct source *source)
{
    source->text.size = source->lines.count = 0;
    if (!*path || !reader->read || !reader->read(reader->context, path, &source->text) ||
        !source->text.size)
        return;
    char *rest = source->text.data + (text_after(source->text.data, "\xef\xbb\xbf") ? 3 : 0);
    for (const char *line; (line = strsep(&rest, "\n"));)
        ARRAY_PUSH(source->lines, line);
}

static void add_line(struct top_table *table, const struct source *source, uint32_t number,
                     const struct rank *rank)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%5u", number);
    const char *at = number - 1 < source->lines.count ? source->lines.items[number - 1] : "";
    put_spaces(*at ? TABLE_GAP : 0, &text);
    for (size_t start = text.size; *at && *at != '\r'; at++) {
        if (*at == '\t')
            put_spaces(TAB_WIDTH - (text.size - start) % TAB_WIDTH, &text);
        else
            buffer_append(&text, at, 1);
    }
    text_make_utf8(text.data);
    table_add_words(table, rank, text.data);
}

static void add_lines(struct top_table *table, const ranking *lines)
{
    const struct profile *profile = &table->merge->pool.profile;
    struct source source = {{0}};
    uint32_t shown = 0; /* the last line so far */
    ARRAY_EACH (rank, *lines) {
        const struct code_site *site = rank->hottest;
        if (rank == lines->items || rank[-1].hottest->file != site->file) {
            const char *path = profile_text(profile, site->file);
            read_source(&table->options->sources, path, &source);
            AUTO_FREE char *title =
                format_string("%s%s", path, source.lines.count ? ":" : " (no source here):");
            table_add_words(table, NULL, *path ? title : "no file is known: it has no debug data");
            shown = 0;
        }
        bool is_last =
            rank + 1 == lines->items + lines->count || rank[1].hottest->file != site->file;
        uint32_t around = site->line - 1 < source.lines.count ? LINES_AROUND : 0;
        uint32_t first = MAX(MAX(site->line, around + 1) - around, shown + 1);
        if (around && shown && first > shown + 1)
            table_add_words(table, NULL, "  ...");
        for (uint32_t number = first; number < site->line; number++)
            add_line(table, &source, number, NULL);
        add_line(table, &source, shown = site->line, rank);
        while (shown < MIN(site->line + around, source.lines.count) &&
               (is_last || shown + 1 < rank[1].hottest->line))
            add_line(table, &source, ++shown, NULL);
    }
    buffer_free(&source.text);
    ARRAY_FREE(source.lines);
}

static void add_section(struct top_table *table, const struct sites *sites,
                        const struct rank *function, enum relation relation)
{
    static const char *const titles[][2] = {
        {"CALLERS", "CALLED AT"}, {"CALLEES", "HOTTEST LINE"}, {"LINES", ""}};
    ranking ranks = {0};
    rank_around(table->merge, sites, function->hottest->name, relation, &ranks);
    AUTO_FREE char *title = format_string("%s OF %s", titles[relation][0], function->name);
    table_add_titles(table, title, titles[relation][1]);
    if (relation == RELATION_LINES)
        add_lines(table, &ranks);
    size_t count = MIN(ranks.count, table->options->most_rows ?: SIZE_MAX);
    for (size_t i = 0; relation != RELATION_LINES && i < count; i++)
        table_add_rank(table, &ranks.items[i]);
    if (!ranks.count)
        table_add_words(table, NULL, "none");
    ARRAY_FREE(ranks);
}

void table_add_functions(struct top_table *table, const struct sites *sites)
{
    for (enum relation relation = 0; relation < RELATION_COUNT; relation++) {
        ranking functions = {0};
        top_find_functions(table->merge, sites, table->options, relation, &functions);
        ARRAY_EACH (function, functions)
            add_section(table, sites, function, relation);
        ARRAY_FREE(functions);
    }
}
