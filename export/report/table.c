#include "export/report/table.h"

#include <math.h>

#include "compat/text.h"

#define PICKED_MARK "> "

enum {
    MAX_FIGURES = 6,
    FIGURE_SIZE = 64,
    BAR_WIDTH = 8,
    WIDE = 100, /* room for bars, and for both sides of a change */
    LEAST_NAME_WIDTH = 20,
    MOST_PLACE_WIDTH = 32,
    MOST_PIPED_NAME_WIDTH = 48, /* longer names push their place to the right */
};

struct figure {
    char text[FIGURE_SIZE];
    const char *ink;
};

struct top_row {
    struct figure figures[MAX_FIGURES];
    size_t figure_count;
    double bar; /* from 0 to 1 */
    char *name, *place;
    const char *name_ink;
    bool is_title, is_picked;
};

struct top_table table_for(struct merge *merge, const struct top_options *options)
{
    double whole = merge_is_diff(merge)
                       ? (double)merge->sides[SIDE_BASE].total * merge_base_scale(merge)
                       : (double)merge->sides[SIDE_MAIN].total;
    return (struct top_table){merge, options, &options->terminal, scale_for(merge), whole};
}

double table_percent(const struct top_table *table, double amount)
{
    return table->whole != 0 ? 100 * amount / table->whole : 0;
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
    double share = table_percent(table, amount);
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

void table_add_titles(struct top_table *table, const char *name, const char *place)
{
    static const char *const titles[] = {"BEFORE", "AFTER", "SELF", "%", "TOTAL", "%"};
    enum site_view view = table->options->view;
    struct top_row row = {.name = copy_string(name), .name_ink = INK_BOLD, .is_title = true};
    for (size_t i = shows_both_sides(table) ? 0 : 2; i < (view == VIEW_GROUP ? 4 : 6); i++)
        add_figure(&row, INK_BOLD, titles[i]);
    row.place = copy_string(place);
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

static struct top_row row_of(const struct top_table *table, const struct rank *rank)
{
    enum site_view view = table->options->view;
    struct top_row row = {
        .name_ink = rank->hottest ? ink_of(rank->hottest->kind) : INK_PLAIN,
        .bar = fabs(change_of(table->options->sorts_by_total ? rank->total : rank->self))};
    if (shows_both_sides(table)) {
        add_amount(table, &row, INK_PLAIN, rank->self[SIDE_BASE], false);
        add_amount(table, &row, INK_PLAIN, rank->self[SIDE_MAIN], false);
    }
    add_pair(table, &row, change_of(rank->self), true);
    if (view != VIEW_GROUP)
        add_pair(table, &row, change_of(rank->total), false);
    return row;
}

void table_add_rank(struct top_table *table, const struct rank *rank)
{
    enum site_view view = table->options->view;
    struct top_row row = row_of(table, rank);
    bool has_place = rank->hottest && (view == VIEW_FUNCTION || view == VIEW_LINE);
    row.name = copy_string(
        has_place ? profile_text(&table->merge->pool.profile, rank->hottest->name) : rank->name);
    row.place = has_place ? place_of(table, rank->hottest) : copy_string("");
    row.is_picked = table->options->cursor && table->options->cursor->picked &&
                    strcmp(rank->name, table->options->cursor->picked) == 0;
    ARRAY_PUSH(table->rows, row);
}

void table_add_words(struct top_table *table, const struct rank *rank, const char *text)
{
    struct top_row row = rank ? row_of(table, rank) : (struct top_row){.name_ink = INK_FAINT};
    while (row.figure_count < table->rows.items[0].figure_count)
        add_figure(&row, INK_PLAIN, "");
    row.name = copy_string(text);
    row.place = copy_string("");
    ARRAY_PUSH(table->rows, row);
}

struct layout {
    size_t figures[MAX_FIGURES], name, place, room; /* the last is for those two together */
    double longest_bar;                             /* 0 if there are no bars */
};

static struct layout lay_out(const struct top_table *table)
{
    struct layout layout = {{0}};
    size_t width = table->terminal->width;
    bool has_bars = table->terminal->has_blocks && width >= WIDE && !merge_is_diff(table->merge);
    ARRAY_EACH (row, table->rows) {
        for (size_t i = 0; i < row->figure_count; i++)
            layout.figures[i] = MAX(layout.figures[i], strlen(row->figures[i].text));
        size_t name = text_width(row->name) + (table->options->cursor ? strlen(PICKED_MARK) : 0);
        size_t place = text_width(row->place);
        layout.name = MAX(layout.name, name);
        layout.place = MAX(layout.place, place);
        layout.longest_bar = has_bars ? MAX(layout.longest_bar, row->bar) : 0;
    }
    if (!width) {
        layout.name = MIN(layout.name, MOST_PIPED_NAME_WIDTH);
        return layout;
    }
    size_t used = has_bars ? BAR_WIDTH + TABLE_GAP : 0;
    for (size_t i = 0; i < MAX_FIGURES; i++)
        used += layout.figures[i] ? layout.figures[i] + TABLE_GAP : 0;
    size_t room = layout.room = MAX(width, used + LEAST_NAME_WIDTH / 2) - used;
    layout.place = MIN(layout.place, MIN(MOST_PLACE_WIDTH, room / 2));
    if (room < LEAST_NAME_WIDTH + TABLE_GAP + layout.place && table->options->view != VIEW_LINE)
        layout.place = 0;
    layout.name = MIN(layout.name, room - (layout.place ? layout.place + TABLE_GAP : 0));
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
    put_spaces(TABLE_GAP, out);
}

static void put_row(const struct top_table *table, const struct layout *layout,
                    const struct top_row *row, struct buffer *out)
{
    const struct terminal *terminal = table->terminal;
    for (size_t i = 0; i < row->figure_count; i++) {
        put_spaces(layout->figures[i] - strlen(row->figures[i].text), out);
        put_text(terminal, row->figures[i].ink, row->figures[i].text, out);
        put_spaces(TABLE_GAP, out);
    }
    if (layout->longest_bar > 0)
        put_bar(table, row->bar / layout->longest_bar, out);
    AUTO_FREE char *name = format_string("%s%s", row->is_picked ? PICKED_MARK : "", row->name);
    size_t width = !terminal->width ? SIZE_MAX : *row->place ? layout->name : layout->room;
    size_t used =
        put_fitted(terminal, row->is_picked ? INK_REVERSE : row->name_ink, name, width, out);
    if (layout->place && *row->place) {
        put_spaces(MAX(layout->name, used) - used + TABLE_GAP, out);
        put_fitted(terminal, row->is_title ? INK_BOLD : INK_FAINT, row->place, layout->place, out);
    }
    buffer_printf(out, "\n");
}

void table_put(struct top_table *table, struct buffer *out)
{
    struct layout layout = lay_out(table);
    ARRAY_EACH (row, table->rows) {
        if (row->is_title && row > table->rows.items)
            buffer_printf(out, "\n");
        put_row(table, &layout, row, out);
        free(row->name);
        free(row->place);
    }
    ARRAY_FREE(table->rows);
}
