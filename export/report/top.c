/* The table of the hottest functions, or of those that changed most. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "compat/text.h"
#include "export/report/formats.h"
#include "export/report/overview.h"
#include "export/report/ranking.h"

enum {
    MAX_FIGURES = 6,
    FIGURE_SIZE = 64,
    GAP = 2,
    BAR_WIDTH = 8,
    WIDE = 100, /* room for bars, and for both sides of a change */
    LEAST_NAME_WIDTH = 20,
    MOST_PLACE_WIDTH = 32,
    MOST_PIPED_NAME_WIDTH = 48, /* longer names push their place to the right */
    LEAST_ROWS = 10,
    SPARE_LINES = 3, /* the titles, the last line and the shell's prompt */
    GROUPS_NAMED = 4,
    SPARK_WIDTH = 48,
};

struct figure {
    char text[FIGURE_SIZE];
    const char *ink;
};

struct top_row {
    struct figure figures[MAX_FIGURES];
    size_t figure_count;
    double bar; /* from 0 to 1 */
    const char *name, *name_ink;
    char *place;
};

struct top_table {
    struct merge *merge;
    const struct top_options *options;
    const struct terminal *terminal;
    struct scale scale;
    double whole; /* what is 100% */
    ARRAY(struct top_row) rows;
};

static double percent(const struct top_table *table, double amount)
{
    return table->whole != 0 ? 100 * amount / table->whole : 0;
}

static void put_busiest(const struct top_table *table, const struct sites *sites,
                        struct buffer *out)
{
    ranking groups = {0};
    rank_merge(table->merge, sites, VIEW_GROUP, false, &groups);
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "Busiest:");
    for (size_t i = 0; i < MIN(groups.count, GROUPS_NAMED); i++)
        buffer_printf(&line, "%s %s %.1f%%", i ? "," : "", groups.items[i].name,
                      percent(table, groups.items[i].self[SIDE_MAIN]));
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
    size_t taken = line.size + GAP;
    if (table->terminal->has_blocks && span_rate(peak) > 0 && table->terminal->width > taken) {
        size_t room = MIN(table->terminal->width - taken, SPARK_WIDTH);
        put_spaces(GAP, &line);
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
    buffer_printf(&line, " (%+.1f%%)", percent(table, change));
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

static void add_figure(struct top_row *row, const char *ink, const char *text)
{
    struct figure *figure = &row->figures[row->figure_count++];
    text_copy(figure->text, sizeof figure->text, text);
    figure->ink = ink;
}

static void add_amount(const struct top_table *table, struct top_row *row, const char *ink,
                       double amount, bool is_change)
{
    static const struct scale exact = {1, "", 0};
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s", is_change && amount > 0 ? "+" : "");
    append_amount(&text, table->options->is_exact ? &exact : &table->scale, amount);
    add_figure(row, amount == 0 ? INK_FAINT : ink, text.data);
}

/* An amount and its share. */
static void add_pair(const struct top_table *table, struct top_row *row, double amount,
                     bool is_self)
{
    bool is_change = merge_is_diff(table->merge);
    double share = percent(table, amount);
    const char *ink = amount == 0              ? INK_FAINT
                      : is_change              ? (amount > 0 ? INK_RED : INK_GREEN)
                      : is_self && share >= 20 ? INK_RED
                      : is_self && share >= 5  ? INK_YELLOW
                                               : INK_PLAIN;
    add_amount(table, row, ink, amount, is_change);
    AUTO_FREE char *text = format_string("%s%.1f%%", is_change && share > 0 ? "+" : "", share);
    add_figure(row, ink, text);
}

static bool shows_both_sides(const struct top_table *table)
{
    size_t width = table->terminal->width;
    return merge_is_diff(table->merge) && (!width || width >= WIDE);
}

static void add_titles(struct top_table *table, const char *name)
{
    static const char *const titles[] = {"BEFORE", "AFTER", "SELF", "%", "TOTAL", "%"};
    enum site_view view = table->options->view;
    struct top_row row = {.name = name, .name_ink = INK_BOLD};
    for (size_t i = shows_both_sides(table) ? 0 : 2; i < (view == VIEW_GROUP ? 4 : 6); i++)
        add_figure(&row, INK_BOLD, titles[i]);
    row.place = copy_string(view == VIEW_FUNCTION ? "HOTTEST LINE"
                            : view == VIEW_LINE   ? "LINE"
                                                  : "");
    ARRAY_PUSH(table->rows, row);
}

static char *place_of(const struct top_table *table, const struct code_site *site)
{
    const struct profile *profile = &table->merge->pool.profile;
    const char *file = profile_text(profile, site->file);
    if (!site->file)
        return copy_string(profile_text(profile, site->module));
    file = table->terminal->width ? path_basename(file) : file;
    return site->line ? format_string("%s:%u", file, site->line) : copy_string(file);
}

static const char *ink_of(enum frame_kind kind)
{
    return kind == FRAME_KIND_NATIVE   ? INK_PLAIN
           : kind == FRAME_KIND_KERNEL ? INK_CYAN
           : kind == FRAME_KIND_NONE   ? INK_FAINT
                                       : INK_MAGENTA;
}

static void add_row(struct top_table *table, const struct rank *rank)
{
    enum site_view view = table->options->view;
    struct top_row row = {
        .name = rank->name,
        .name_ink = rank->hottest ? ink_of(rank->hottest->kind) : INK_PLAIN,
        .bar = fabs(change_of(table->options->sorts_by_total ? rank->total : rank->self))};
    if (shows_both_sides(table)) {
        add_amount(table, &row, INK_PLAIN, rank->self[SIDE_BASE], false);
        add_amount(table, &row, INK_PLAIN, rank->self[SIDE_MAIN], false);
    }
    add_pair(table, &row, change_of(rank->self), true);
    if (view != VIEW_GROUP)
        add_pair(table, &row, change_of(rank->total), false);
    if (rank->hottest && (view == VIEW_FUNCTION || view == VIEW_LINE)) {
        row.name = profile_text(&table->merge->pool.profile, rank->hottest->name);
        row.place = place_of(table, rank->hottest);
    } else {
        row.place = copy_string("");
    }
    ARRAY_PUSH(table->rows, row);
}

struct layout {
    size_t figures[MAX_FIGURES], name, place;
    double longest_bar; /* 0 if there are no bars */
};

static struct layout lay_out(const struct top_table *table)
{
    struct layout layout = {{0}};
    size_t width = table->terminal->width;
    bool has_bars = table->terminal->has_blocks && width >= WIDE && !merge_is_diff(table->merge);
    ARRAY_EACH (row, table->rows) {
        for (size_t i = 0; i < row->figure_count; i++)
            layout.figures[i] = MAX(layout.figures[i], strlen(row->figures[i].text));
        size_t name = text_width(row->name);
        size_t place = text_width(row->place);
        layout.name = MAX(layout.name, name);
        layout.place = MAX(layout.place, place);
        layout.longest_bar = has_bars ? MAX(layout.longest_bar, row->bar) : 0;
    }
    if (!width) {
        layout.name = MIN(layout.name, MOST_PIPED_NAME_WIDTH);
        return layout;
    }
    size_t used = has_bars ? BAR_WIDTH + GAP : 0;
    for (size_t i = 0; i < MAX_FIGURES; i++)
        used += layout.figures[i] ? layout.figures[i] + GAP : 0;
    size_t room = MAX(width, used + LEAST_NAME_WIDTH / 2) - used;
    layout.place = MIN(layout.place, MIN(MOST_PLACE_WIDTH, room / 2));
    if (room < LEAST_NAME_WIDTH + GAP + layout.place && table->options->view != VIEW_LINE)
        layout.place = 0;
    layout.name = MIN(layout.name, room - (layout.place ? layout.place + GAP : 0));
    return layout;
}

static void put_bar(const struct top_table *table, double share, struct buffer *out)
{
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    int left = (int)(share * 8 * BAR_WIDTH + 0.5);
    AUTO_BUFFER struct buffer bar = {0};
    for (int i = 0; i < BAR_WIDTH; i++, left -= 8)
        buffer_printf(&bar, "%s", eighths[left < 0 ? 0 : MIN(left, 8)]);
    put_text(table->terminal, INK_FAINT, bar.data, out);
    put_spaces(GAP, out);
}

static void put_row(const struct top_table *table, const struct layout *layout,
                    const struct top_row *row, struct buffer *out)
{
    const struct terminal *terminal = table->terminal;
    for (size_t i = 0; i < row->figure_count; i++) {
        put_spaces(layout->figures[i] - strlen(row->figures[i].text), out);
        put_text(terminal, row->figures[i].ink, row->figures[i].text, out);
        put_spaces(GAP, out);
    }
    if (layout->longest_bar > 0)
        put_bar(table, row->bar / layout->longest_bar, out);
    size_t used = put_fitted(terminal, row->name_ink, row->name,
                             terminal->width ? layout->name : SIZE_MAX, out);
    if (layout->place && *row->place) {
        put_spaces(MAX(layout->name, used) - used + GAP, out);
        put_fitted(terminal, row == table->rows.items ? INK_BOLD : INK_FAINT, row->place,
                   layout->place, out);
    }
    buffer_printf(out, "\n");
}

static size_t rows_wanted(const struct top_options *options, const struct buffer *heading)
{
    if (options->most_rows || !options->terminal.height)
        return options->most_rows ? options->most_rows : SIZE_MAX;
    size_t taken = SPARE_LINES;
    for (size_t i = 0; i < heading->size; i++)
        taken += heading->data[i] == '\n';
    return MAX(options->terminal.height, taken + LEAST_ROWS) - taken;
}

void format_top(struct merge *merge, const struct top_options *options, struct buffer *out)
{
    static const char *const view_titles[] = {"FUNCTION", "FUNCTION", "FILE", "MODULE"};
    struct top_table table = {merge, options, &options->terminal, scale_for(merge)};
    table.whole = merge_is_diff(merge)
                      ? (double)merge->sides[SIDE_BASE].total * merge_base_scale(merge)
                      : (double)merge->sides[SIDE_MAIN].total;
    struct sites sites;
    sites_build(&sites, &merge->pool.profile, &merge->sightings);
    put_heading(&table, &sites, out);

    ranking ranks = {0};
    rank_merge(merge, &sites, options->view, options->sorts_by_total, &ranks);
    AUTO_FREE char *title = copy_string(options->view == VIEW_GROUP ? merge->plan.group_key
                                                                    : view_titles[options->view]);
    for (char *at = title; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    add_titles(&table, title);
    size_t wanted = rows_wanted(options, out);
    for (size_t i = 0; i < MIN(ranks.count, wanted); i++)
        add_row(&table, &ranks.items[i]);
    struct layout layout = lay_out(&table);
    ARRAY_EACH (row, table.rows) {
        put_row(&table, &layout, row, out);
        free(row->place);
    }
    if (ranks.count > wanted && !options->most_rows) {
        AUTO_FREE char *more = format_string("%zu more; -n N shows N rows", ranks.count - wanted);
        put_paragraph(table.terminal, INK_FAINT, more, out);
    }
    ARRAY_FREE(table.rows);
    ARRAY_FREE(ranks);
    sites_free(&sites);
}
