/* The table of the hottest functions, or of those that changed most. */
#include <ctype.h>

#include "export/report/table.h"

enum {
    LEAST_ROWS = 10,
    SPARE_LINES = 3, /* the titles, the last line and the shell's prompt */
    GROUPS_NAMED = 4,
    SPARK_WIDTH = 48,
};

static void put_busiest(const struct top_table *table, const struct sites *sites,
                        struct buffer *out)
{
    ranking groups = {0};
    rank_merge(table->merge, sites, VIEW_GROUP, false, &groups);
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "Busiest:");
    for (size_t i = 0; i < MIN(groups.count, GROUPS_NAMED); i++)
        buffer_printf(&line, "%s %s %.1f%%", i ? "," : "", groups.items[i].name,
                      table_percent(table, groups.items[i].self[SIDE_MAIN]));
    if (groups.count > 1)
        put_paragraph(table->terminal, INK_PLAIN, line.data, out);
    ARRAY_FREE(groups);
}

/* Each column shows the highest rate in its time, so that no spike is averaged away. */
static void append_sparkline(const struct merge *merge, double peak, size_t width,
                             struct buffer *out)
{
    static const char *const heights[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const struct time_span *whole = &merge->sides[SIDE_MAIN];
    double per_ns = (double)width / (double)(whole->end - whole->start + 1);
    int levels[SPARK_WIDTH + 1] = {0};
    ARRAY_EACH (slice, merge->timeline.slices) {
        int level = 1 + (int)(MAX(span_rate(&slice->span), 0) / peak * 7 + 0.5);
        size_t column = (size_t)((double)(slice->span.start - whole->start) * per_ns + 0.5);
        size_t end = (size_t)((double)(slice->span.end - whole->start) * per_ns + 0.5);
        do
            levels[column] = MAX(levels[column], level);
        while (++column < end);
    }
    levels[width - 1] = MAX(levels[width - 1], levels[width]);
    for (size_t i = 0; i < width; i++)
        buffer_printf(out, "%s", heights[levels[i]]);
}

static void put_course(const struct top_table *table, struct buffer *out)
{
    const struct timeline *timeline = &table->merge->timeline;
    if (!timeline_has_course(timeline))
        return;
    const struct time_span *peak = &timeline->slices.items[0].span;
    ARRAY_EACH (slice, timeline->slices)
        peak = span_rate(&slice->span) > span_rate(peak) ? &slice->span : peak;
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "Peak: ");
    append_rate(&line, &table->scale, span_rate(peak));
    append_time(&line, " at %F %T", peak->start);
    size_t taken = line.size + TABLE_GAP;
    if (table->terminal->has_blocks && span_rate(peak) > 0 && table->terminal->width > taken) {
        size_t room = MIN(table->terminal->width - taken, SPARK_WIDTH);
        put_spaces(TABLE_GAP, &line);
        append_sparkline(table->merge, span_rate(peak), MIN(room, timeline->slices.count), &line);
    }
    put_paragraph(table->terminal, INK_PLAIN, line.data, out);
}

static void put_triggers(const struct top_table *table, struct buffer *out)
{
    enum {
        MOST_SHOWN = 3
    };
    const struct merge *merge = table->merge;
    size_t count = merge->triggers.count;
    for (size_t i = count - MIN(count, MOST_SHOWN); i < count; i++) {
        AUTO_BUFFER struct buffer line = {0};
        append_time(&line, "Triggered: %F %T", merge->triggers.items[i].start);
        buffer_printf(&line, " by %s",
                      profile_text(&merge->pool.profile, merge->triggers.items[i].reason));
        if (count > MOST_SHOWN && i + MOST_SHOWN == count)
            buffer_printf(&line, ", and %zu times before", i);
        put_paragraph(table->terminal, INK_YELLOW, line.data, out);
    }
}

static void put_change(const struct top_table *table, struct buffer *out)
{
    double change = (double)table->merge->sides[SIDE_MAIN].total - table->whole;
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "Change: %s", change > 0 ? "+" : "");
    append_amount(&line, &table->scale, change);
    buffer_printf(&line, " (%+.1f%%)", table_percent(table, change));
    put_paragraph(table->terminal, change > 0 ? INK_RED : INK_GREEN, line.data, out);
}

static void put_heading(const struct top_table *table, const struct sites *sites,
                        struct buffer *out)
{
    struct overview overview;
    overview_build(&overview, table->merge);
    put_paragraph(table->terminal, INK_BOLD, overview.when.data, out);
    put_paragraph(table->terminal, INK_PLAIN, overview.amount.data, out);
    if (overview.quality.size)
        put_paragraph(table->terminal, overview.has_doubts ? INK_YELLOW : INK_FAINT,
                      overview.quality.data, out);
    if (overview.base.size) {
        put_paragraph(table->terminal, INK_PLAIN, overview.base.data, out);
        put_change(table, out);
    } else {
        put_course(table, out);
        put_triggers(table, out);
        if (table->options->view != VIEW_GROUP)
            put_busiest(table, sites, out);
    }
    buffer_printf(out, "\n");
    overview_free(&overview);
}

static size_t rows_wanted(const struct top_options *options, const struct buffer *heading)
{
    if (options->most_rows || !options->terminal.height)
        return options->most_rows ? options->most_rows : SIZE_MAX;
    size_t taken = SPARE_LINES;
    for (size_t i = 0; i < heading->size; i++)
        taken += heading->data[i] == '\n';
    return MAX(options->terminal.height, taken + (options->cursor ? 1 : LEAST_ROWS)) - taken;
}

/* Moves the cursor, and returns the first of the rows that keep it in sight. */
static size_t follow_cursor(struct top_cursor *cursor, ranking *ranks, size_t room)
{
    size_t kept = 0, at = 0;
    ARRAY_EACH (rank, *ranks) {
        if (!strcasestr(rank->name, cursor->search))
            continue;
        at = cursor->picked && strcmp(rank->name, cursor->picked) == 0 ? kept : at;
        ranks->items[kept++] = *rank;
    }
    ranks->count = kept;
    at = (size_t)MAX(MIN((long)at + cursor->step, (long)kept - 1), 0);
    free(cursor->picked);
    cursor->picked = kept ? copy_string(ranks->items[at].name) : NULL;
    return at < room ? 0 : at + 1 - room;
}

/* Returns how many rows there was no room for. */
static size_t add_ranks(struct top_table *table, const struct sites *sites, size_t wanted)
{
    static const char *const titles[][2] = {
        {"FUNCTION", "HOTTEST LINE"}, {"FUNCTION", "LINE"}, {"FILE", ""}, {"MODULE", ""}, {"", ""}};
    const struct top_options *options = table->options;
    ranking ranks = {0};
    rank_merge(table->merge, sites, options->view, options->sorts_by_total, &ranks);
    AUTO_FREE char *title = copy_string(options->view == VIEW_GROUP ? table->merge->plan.group_key
                                                                    : titles[options->view][0]);
    for (char *at = title; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    table_add_titles(table, title, titles[options->view][1]);
    size_t first = options->cursor ? follow_cursor(options->cursor, &ranks, wanted) : 0;
    size_t count = MIN(ranks.count - first, wanted), left = ranks.count - count;
    for (size_t i = first; i < first + count; i++)
        table_add_rank(table, &ranks.items[i]);
    ARRAY_FREE(ranks);
    return left;
}

bool top_shows_functions(const struct top_options *options)
{
    for (enum relation relation = 0; relation < RELATION_COUNT; relation++)
        if (options->functions[relation])
            return true;
    return false;
}

void format_top(struct merge *merge, const struct top_options *options, struct buffer *out)
{
    struct top_table table = table_for(merge, options);
    struct sites sites;
    sites_build(&sites, &merge->pool.profile, &merge->sightings);
    put_heading(&table, &sites, out);
    size_t left = 0;
    if (top_shows_functions(options))
        table_add_functions(&table, &sites);
    else
        left = add_ranks(&table, &sites, rows_wanted(options, out));
    table_put(&table, out);
    if (left && !options->most_rows && !options->cursor) {
        AUTO_FREE char *more = format_string("%zu more; -n N shows N rows", left);
        put_paragraph(table.terminal, INK_FAINT, more, out);
    }
    sites_free(&sites);
}
