#include "export/report/overview.h"

#include <inttypes.h>
#include <stdio.h>

#include "compat/clock.h"
#include "compat/text.h"

/* Below this share of whole stacks, totals mislead. */
#define DOUBTFUL_WHOLE_PERCENT 90

const char *shown_type(const struct merge *merge)
{
    const struct profile *profile = &merge->pool.profile;
    return profile_text(profile, profile->value_types[merge->column].type);
}

const char *shown_unit(const struct merge *merge)
{
    const struct profile *profile = &merge->pool.profile;
    return profile_text(profile, profile->value_types[merge->column].unit);
}

/* 0 if the unit is not one of time. */
static double units_per_second(const char *unit)
{
    static const char *const units[] = {"second", "millisecond", "microsecond", "nanosecond"};
    double count = 1;
    for (size_t i = 0; i < COUNT_OF(units); i++, count *= 1000)
        if (text_after(unit, units[i]))
            return count;
    return 0;
}

struct scale scale_for(const struct merge *merge)
{
    const char *unit = shown_unit(merge);
    double total = MAX((double)llabs(merge->sides[SIDE_MAIN].total),
                       (double)merge->sides[SIDE_BASE].total * merge_base_scale(merge));
    double second = units_per_second(unit);
    if (second > 0) {
        struct scale scale =
            total >= 10 * second
                ? (struct scale){second, " s", total < 100 * second ? 3 : 2, second}
                : (struct scale){second / 1000, " ms", 1, second};
        text_copy(scale.rate_suffix, sizeof scale.rate_suffix,
                  strcmp(shown_type(merge), "cpu") == 0 ? " cores" : " s/s");
        return scale;
    }
    static const char *const sizes[] = {" B", " KiB", " MiB", " GiB"};
    bool is_size = strcmp(unit, "bytes") == 0;
    struct scale scale = {1, is_size ? sizes[0] : ""};
    for (size_t i = 1; is_size && i < COUNT_OF(sizes) && total >= 10 * KIB * scale.divisor; i++)
        scale = (struct scale){scale.divisor * KIB, sizes[i], 2};
    scale.rate_divisor = scale.divisor;
    snprintf(scale.rate_suffix, sizeof scale.rate_suffix, "%s/s", scale.suffix);
    return scale;
}

void append_amount(struct buffer *out, const struct scale *scale, double amount)
{
    buffer_printf(out, "%.*f%s", scale->decimals, amount / scale->divisor, scale->suffix);
}

void append_rate(struct buffer *out, const struct scale *scale, double rate)
{
    buffer_printf(out, "%.2f%s", rate / scale->rate_divisor, scale->rate_suffix);
}

void append_time(struct buffer *out, const char *format, int64_t time_ns)
{
    enum {
        ROOM = 64
    };
    /* Windows begin a moment before or after the second that they are meant for. */
    time_t seconds = time_ns / NS_PER_SECOND + (time_ns % NS_PER_SECOND >= NS_PER_SECOND / 2);
    struct tm local;
    localtime_r(&seconds, &local);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    buffer_commit(out, strftime(buffer_reserve(out, ROOM), ROOM, format, &local));
#pragma GCC diagnostic pop
}

void append_times(struct buffer *out, const struct time_span *span)
{
    if (!span->start) {
        buffer_printf(out, "at an unknown time");
        return;
    }
    AUTO_BUFFER struct buffer first_day = {0};
    AUTO_BUFFER struct buffer last_day = {0};
    append_time(&first_day, "%F", span->start);
    append_time(&last_day, "%F", span->end);
    append_time(out, "%F %T", span->start);
    if (span->end > span->start)
        append_time(out, strcmp(first_day.data, last_day.data) == 0 ? " to %T" : " to %F %T",
                    span->end);
    append_time(out, " %Z", span->end);
}

static void append_length(struct buffer *out, double seconds)
{
    if (seconds < 120)
        buffer_printf(out, "%.1f s", seconds);
    else if (seconds < 7200)
        buffer_printf(out, "%.1f min", seconds / 60);
    else
        buffer_printf(out, "%.1f h", seconds / 3600);
}

static void append_total(struct buffer *out, const struct scale *scale,
                         const struct time_span *span)
{
    append_amount(out, scale, (double)span->total);
    if (span->seconds <= 0)
        return;
    buffer_printf(out, " in ");
    append_length(out, span_length(span));
    buffer_printf(out, " (");
    append_rate(out, scale, span_rate(span));
    buffer_printf(out, ")");
}

static void describe_when(const struct merge *merge, struct buffer *out)
{
    const struct time_span *span = &merge->sides[SIDE_MAIN];
    size_t hosts = string_table_count(&merge->hosts) - 1;
    if (hosts == 1)
        buffer_printf(out, "%s, ", string_table_get(&merge->hosts, 1));
    else if (hosts)
        buffer_printf(out, "%zu hosts, ", hosts);
    append_times(out, span);
    if (span->profiles > 1)
        buffer_printf(out, ", %zu profiles", span->profiles);
}

static void describe_amount(const struct merge *merge, const struct scale *scale,
                            struct buffer *out)
{
    const struct time_span *span = &merge->sides[SIDE_MAIN];
    buffer_printf(out, "%s: ", strcmp(shown_type(merge), "cpu") == 0 ? "CPU" : shown_type(merge));
    append_total(out, scale, span);
    if (merge->sample_count)
        buffer_printf(out, ", %" PRId64 " samples", merge->sample_count);
    filter_describe(&merge->filter, out);
    if (span->total >= 0 && span->total < merge->unfiltered_total)
        buffer_printf(out, ": %.1f%% of all",
                      100.0 * (double)span->total / (double)merge->unfiltered_total);
}

static const char *root_name(const struct profile *profile, const struct profile_sample *sample)
{
    if (!sample->frame_count)
        return "";
    uint32_t root = profile->frames.items[sample->first_frame + sample->frame_count - 1];
    const struct profile_location *location = &profile->locations.items[root];
    if (!location->line_count)
        return "";
    uint32_t function = profile->lines.items[location->first_line].function;
    return profile_text(profile, profile->functions.items[function].name);
}

static void describe_wholeness(const struct merge *merge, struct overview *overview)
{
    double walked = 0;
    double whole = 0;
    ARRAY_EACH (sample, merge->pool.profile.samples) {
        const char *root = root_name(&merge->pool.profile, sample);
        if (merge_class(merge, sample).side == SIDE_BASE || strcmp(root, FRAME_OUTSIDE) == 0)
            continue;
        double value = (double)llabs(merge_value(merge, sample));
        walked += value;
        whole += strcmp(root, FRAME_TRUNCATED) == 0 ? 0 : value;
    }
    if (walked <= 0)
        return;
    /* Rounded down, so that 100% means all. */
    double percent = (int)(whole / walked * 1000) / 10.0;
    buffer_printf(&overview->quality, "%.1f%% whole stacks, ", percent);
    overview->has_doubts |= percent < DOUBTFUL_WHOLE_PERCENT;
}

static void describe_losses(const struct counters *counters, struct overview *overview)
{
    AUTO_BUFFER struct buffer reasons = {0};
    uint64_t lost = 0;
    uint64_t throttles = 0;
    for (const struct counter *counter = counters->items;
         counter < counters->items + counters->count; counter++) {
        const char *reason = text_after(counter->name, COUNTER_LOSS_PREFIX);
        if (reason) {
            buffer_printf(&reasons, "%s%s %" PRIu64, reasons.size ? ", " : "", reason,
                          counter->value);
            lost += counter->value;
        }
        throttles += strcmp(counter->name, "throttles") == 0 ? counter->value : 0;
    }
    if (lost)
        buffer_printf(&overview->quality, "%" PRIu64 " samples lost (%s)", lost, reasons.data);
    else
        buffer_printf(&overview->quality, "no samples lost");
    if (throttles)
        buffer_printf(&overview->quality, ", throttled %" PRIu64 " times", throttles);
    overview->has_doubts |= lost || throttles;
}

static void describe_base(const struct merge *merge, const struct scale *scale, struct buffer *out)
{
    const struct time_span *base = &merge->sides[SIDE_BASE];
    buffer_printf(out, "Base: ");
    if (base->start) {
        append_times(out, base);
        buffer_printf(out, ", ");
    }
    append_total(out, scale, base);
    enum normalization normalization = merge_normalization(merge);
    if (normalization == NORMALIZE_NONE)
        buffer_printf(out, ", not scaled");
    else
        buffer_printf(out, ", scaled by %.3g to the same %s", merge_base_scale(merge),
                      normalization == NORMALIZE_LENGTH ? "length" : "total");
}

void overview_build(struct overview *overview, const struct merge *merge)
{
    *overview = (struct overview){0};
    struct scale scale = scale_for(merge);
    describe_when(merge, &overview->when);
    describe_amount(merge, &scale, &overview->amount);
    if (merge->counters.count) {
        describe_wholeness(merge, overview);
        describe_losses(&merge->counters, overview);
    }
    if (merge_is_diff(merge))
        describe_base(merge, &scale, &overview->base);
}

void overview_free(struct overview *overview)
{
    buffer_free(&overview->when);
    buffer_free(&overview->amount);
    buffer_free(&overview->quality);
    buffer_free(&overview->base);
}
