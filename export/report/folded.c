/* One line for each stack, "root;...;leaf COUNT"; in a comparison, "... BEFORE AFTER". */
#include <inttypes.h>

#include "compat/text.h"
#include "export/report/formats.h"
#include "export/report/ranking.h"
#include "export/report/rounding.h"

struct folded_stack {
    const char *text;
    int64_t values[SIDE_COUNT];
};

static void append_frame(struct buffer *line, const char *name)
{
    if (line->size)
        buffer_append(line, ";", 1);
    size_t start = line->size;
    buffer_append(line, name, strlen(name));
    for (char *at = line->data + start; (at = strchr(at, ';'));)
        *at = ':';
}

/* flamegraph.pl would take a number that ends the last name for a count. */
static void attach_last_number(char *line)
{
    char *space = strrchr(line, ' ');
    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
}

static int by_text(const void *a, const void *b)
{
    return strcmp(((const struct folded_stack *)a)->text, ((const struct folded_stack *)b)->text);
}

static void put_stacks(const struct merge *merge, struct folded_stack *stacks, size_t count,
                       struct buffer *out)
{
    qsort(stacks, count, sizeof *stacks, by_text);
    double worth = merge_worth_of_sample(merge);
    double base_scale = merge_base_scale(merge);
    double owed[SIDE_COUNT] = {0};
    for (const struct folded_stack *stack = stacks; stack < stacks + count; stack++) {
        int64_t after = round_carrying((double)stack->values[SIDE_MAIN] / worth, &owed[SIDE_MAIN]);
        int64_t before =
            round_carrying((double)stack->values[SIDE_BASE] * base_scale / worth, &owed[SIDE_BASE]);
        if (!before && !after)
            continue;
        buffer_append(out, stack->text, strlen(stack->text));
        if (merge_is_diff(merge))
            buffer_printf(out, " %" PRId64, before);
        buffer_printf(out, " %" PRId64 "\n", after);
    }
}

void format_folded(struct merge *merge, enum site_view view, struct buffer *out)
{
    struct profile *profile = &merge->pool.profile;
    struct sites sites;
    sites_build(&sites, profile, &merge->sightings);
    AUTO_FREE uint32_t *names = sites_name_all(&sites, profile, view);
    AUTO_FREE struct folded_stack *stacks = allocate(profile->samples.count, sizeof *stacks);
    struct string_table texts = {0};
    AUTO_BUFFER struct buffer line = {0};
    site_list stack = {0};
    ARRAY_EACH (sample, profile->samples) {
        struct sample_class class = merge_class(merge, sample);
        line.size = 0;
        if (view == VIEW_GROUP)
            append_frame(&line, class.group ? profile_text(profile, class.group) : NO_GROUP);
        sites_of_stack(&sites, sample, &stack);
        ARRAY_EACH (site, stack)
            append_frame(&line, profile_text(profile, names[*site]));
        if (!line.size)
            append_frame(&line, "<unknown>");
        text_make_printable(line.data);
        attach_last_number(line.data);
        uint32_t number = string_table_add(&texts, line.data);
        stacks[number - 1].text = string_table_get(&texts, number);
        stacks[number - 1].values[class.side] += merge_value(merge, sample);
    }
    put_stacks(merge, stacks, string_table_count(&texts) - 1, out);
    ARRAY_FREE(stack);
    string_table_free(&texts);
    sites_free(&sites);
}
