/* One page that needs nothing else. page/data.js describes the JSON that is written here. */
#include <fnmatch.h>
#include <inttypes.h>

#include "compat/clock.h"
#include "compat/json.h"
#include "compat/text.h"
#include "export/report/assets.h"
#include "export/report/formats.h"
#include "export/report/overview.h"
#include "export/report/ranking.h"
#include "export/report/rounding.h"

/* A merged sample. The page numbers them in sorted order, where neighbours share their roots. */
struct page_stack {
    const uint32_t *frames; /* leaf first */
    const struct profile_sample *sample;
};

struct page {
    struct merge *merge;
    struct profile *profile;
    struct sites sites;
    struct string_table strings; /* those that the page uses */
    struct page_stack *stacks;
    int64_t quantum; /* divides every value */
    struct buffer *out;
};

/* The page keeps separators of lines, which it shows as blanks. */
static void put_string(struct buffer *out, const char *text)
{
    AUTO_FREE char *shown = copy_string(text ? text : "");
    uint32_t control;
    for (char *at = shown; *at; at++) {
        size_t size = text_control_at(at, &control);
        memset(at, '?', size && control != 0x2028 && control != 0x2029 ? size : 0);
    }
    json_put_string(out, shown);
}

static void put_field(struct buffer *out, const char *name, const char *text)
{
    buffer_printf(out, "\"%s\":", name);
    put_string(out, text);
    buffer_printf(out, ",\n");
}

/* An array's item and its comma. There are millions, and printf would take most of the time. */
static void put_number(struct buffer *out, int64_t number)
{
    char digits[24];
    char *at = digits + sizeof digits;
    *--at = ',';
    uint64_t left = (uint64_t)llabs(number);
    do
        *--at = (char)('0' + left % 10);
    while (left /= 10);
    if (number < 0)
        *--at = '-';
    buffer_append(out, at, (size_t)(digits + sizeof digits - at));
}

static void end_array(struct buffer *out, const char *then)
{
    out->size -= out->data[out->size - 1] == ',';
    buffer_printf(out, "]%s", then);
}

static void put_reference(struct page *page, const char *text)
{
    put_number(page->out, string_table_add(&page->strings, text));
}

static void put_overview(const struct page *page)
{
    static const char *const normalizations[] = {"length", "total", "none"};
    const struct merge *merge = page->merge;
    struct buffer *out = page->out;
    struct overview overview;
    overview_build(&overview, merge);
    put_field(out, "when", overview.when.data);
    put_field(out, "amount", overview.amount.data);
    put_field(out, "quality", overview.quality.data);
    put_field(out, "base", overview.base.data);
    put_field(out, "type", shown_type(merge));
    put_field(out, "groupKey", merge->plan.group_key);
    put_field(out, "normalization", normalizations[merge_normalization(merge)]);
    struct scale scale = scale_for(merge);
    put_field(out, "suffix", scale.suffix);
    put_field(out, "rateSuffix", scale.rate_suffix);
    buffer_printf(out,
                  "\"divisor\":%.17g,\"decimals\":%d,\"rateDivisor\":%.17g,\"baseScale\":%.17g,"
                  "\"quantum\":%" PRId64 ",\"hasDoubts\":%d,\"hasCourse\":%d,\n",
                  scale.divisor, scale.decimals, scale.rate_divisor, merge_base_scale(merge),
                  page->quantum, overview.has_doubts, timeline_has_course(&merge->timeline));
    overview_free(&overview);
}

static void put_sites(struct page *page)
{
    buffer_printf(page->out, "\"sites\":[");
    ARRAY_EACH (site, page->sites.all) {
        put_reference(page, profile_text(page->profile, site->name));
        put_reference(page, profile_text(page->profile, site->file));
        put_number(page->out, site->line);
        put_reference(page, profile_text(page->profile, site->module));
        put_reference(page, frame_kind_names[site->kind]);
        put_number(page->out, site->is_inlined);
    }
    end_array(page->out, ",\n");
}

static int from_root(const void *first, const void *second)
{
    const struct page_stack *a = first;
    const struct page_stack *b = second;
    uint32_t i = a->sample->frame_count;
    uint32_t j = b->sample->frame_count;
    for (; i && j; i--, j--)
        if (a->frames[i - 1] != b->frames[j - 1])
            return COMPARE(a->frames[i - 1], b->frames[j - 1]);
    return i != j ? COMPARE(i, j) : COMPARE(a->sample, b->sample);
}

static void sort_stacks(struct page *page)
{
    const struct profile *profile = page->profile;
    page->stacks = allocate(profile->samples.count, sizeof *page->stacks);
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.items[i];
        page->stacks[i] = (struct page_stack){profile->frames.items + sample->first_frame, sample};
    }
    qsort(page->stacks, profile->samples.count, sizeof *page->stacks, from_root);
}

static void put_stacks(struct page *page)
{
    site_list lists[2] = {{0}};
    buffer_printf(page->out, "\"stacks\":[");
    for (size_t i = 0; i < page->profile->samples.count; i++) {
        const struct profile_sample *sample = page->stacks[i].sample;
        struct sample_class class = merge_class(page->merge, sample);
        site_list *stack = &lists[i % 2];
        const site_list *last = &lists[1 - i % 2];
        sites_of_stack(&page->sites, sample, stack);
        size_t shared = 0;
        while (shared < MIN(stack->count, last->count) &&
               stack->items[shared] == last->items[shared])
            shared++;
        put_reference(page, class.group ? profile_text(page->profile, class.group) : NO_GROUP);
        put_number(page->out,
                   class.side == SIDE_BASE ? merge_value(page->merge, sample) / page->quantum : 0);
        put_number(page->out, (int64_t)shared);
        put_number(page->out, (int64_t)(stack->count - shared));
        for (; shared < stack->count; shared++)
            put_number(page->out, stack->items[shared]);
    }
    end_array(page->out, ",\n");
    ARRAY_FREE(lists[0]);
    ARRAY_FREE(lists[1]);
}

static void put_slice(const struct page *page, const struct time_slice *slice)
{
    time_t start = slice->span.start / NS_PER_SECOND;
    struct tm local;
    localtime_r(&start, &local);
    buffer_printf(page->out, "\n{\"start\":%.3f,\"end\":%.3f,\"seconds\":%.9g,\"offset\":%ld,",
                  (double)slice->span.start / NS_PER_SECOND,
                  (double)slice->span.end / NS_PER_SECOND, span_length(&slice->span),
                  local.tm_gmtoff);
    buffer_printf(page->out, "\"cells\":[");
    uint32_t last = 0;
    ARRAY_EACH (cell, slice->cells) {
        put_number(page->out, cell->sample - last);
        put_number(page->out, cell->value / page->quantum);
        last = cell->sample;
    }
    end_array(page->out, "},");
}

static void put_slices(const struct page *page)
{
    const struct profile *profile = page->profile;
    AUTO_FREE uint32_t *numbers = allocate(profile->samples.count, sizeof *numbers);
    for (uint32_t i = 0; i < profile->samples.count; i++)
        numbers[page->stacks[i].sample - profile->samples.items] = i;
    buffer_printf(page->out, "\"slices\":[");
    ARRAY_EACH (slice, page->merge->timeline.slices) {
        ARRAY_EACH (cell, slice->cells)
            cell->sample = numbers[cell->sample];
        slice_tidy(slice);
        put_slice(page, slice);
    }
    end_array(page->out, ",\n");
}

static void put_triggers(const struct page *page)
{
    buffer_printf(page->out, "\"triggers\":[");
    ARRAY_EACH (trigger, page->merge->triggers) {
        buffer_printf(page->out, "{");
        put_field(page->out, "reason", profile_text(page->profile, trigger->reason));
        buffer_printf(page->out, "\"start\":%.3f,\"end\":%.3f},",
                      (double)trigger->start / NS_PER_SECOND, (double)trigger->end / NS_PER_SECOND);
    }
    end_array(page->out, ",\n");
}

/* As a rule the sampling period, which leaves small counts to write. */
static int64_t find_quantum(const struct merge *merge)
{
    int64_t quantum = 0;
    ARRAY_EACH (sample, merge->pool.profile.samples)
        quantum = common_divisor(merge_value(merge, sample), quantum);
    ARRAY_EACH (slice, merge->timeline.slices)
        ARRAY_EACH (cell, slice->cells)
            quantum = common_divisor(cell->value, quantum);
    return MAX(quantum, 1);
}

static void put_data(struct merge *merge, struct buffer *out)
{
    struct page page = {merge, &merge->pool.profile, .quantum = find_quantum(merge), .out = out};
    sites_build(&page.sites, page.profile, &merge->sightings);
    sort_stacks(&page);
    buffer_printf(out, "{");
    put_overview(&page);
    put_sites(&page);
    put_stacks(&page);
    put_slices(&page);
    put_triggers(&page);
    buffer_printf(out, "\"strings\":[");
    for (uint32_t i = 0; i < string_table_count(&page.strings); i++) {
        put_string(out, string_table_get(&page.strings, i));
        buffer_append(out, ",", 1);
    }
    end_array(out, "}");
    string_table_free(&page.strings);
    free(page.stacks);
    sites_free(&page.sites);
}

void format_html(struct merge *merges, size_t count, struct buffer *out)
{
    const char *head_end = strstr(page_markup, "</head>");
    const char *body_end = strstr(page_markup, "</body>");
    buffer_append(out, page_markup, (size_t)(head_end - page_markup));
    buffer_printf(out, "<style>\n%s</style>\n", page_style);
    buffer_append(out, head_end, (size_t)(body_end - head_end));
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "<script type=\"application/json\"%s>", i ? "" : " id=\"data\"");
        put_data(&merges[i], out);
        buffer_printf(out, "</script>\n");
    }
    buffer_printf(out, "<script type=\"module\">\n%s</script>\n%s", page_script, body_end);
}

bool is_page_name(const char *path)
{
    return !fnmatch("*.html", path, FNM_CASEFOLD) || !fnmatch("*.htm", path, FNM_CASEFOLD);
}

void format_html_of_one(const struct profile *profile, struct buffer *out)
{
    AUTO_FREE struct merge *merges = allocate(profile->value_type_count, sizeof *merges);
    size_t count = 0;
    struct error error;
    for (size_t i = 0; i < profile->value_type_count; i++) {
        size_t column = (profile_default_column(profile) + i) % profile->value_type_count;
        const char *type = profile_text(profile, profile->value_types[column].type);
        if (count && strcmp(type, TYPE_SAMPLES) == 0)
            continue;
        merges[count].plan = (struct merge_plan){KEEP_TIMELINE, LABEL_SERVICE, type};
        count += merge_add(&merges[count], profile, SIDE_MAIN, &error);
    }
    if (count)
        format_html(merges, count, out);
    while (count)
        merge_free(&merges[--count]);
}
