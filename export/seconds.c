#include "export/seconds.h"

#include "compat/clock.h"

/* A year, which keeps sums of seconds far from overflow. */
#define MAX_SECONDS (1U << 25)
#define MAX_SPLIT_DEPTH 32
/* Of a split, in units of a steady rate's variance. Chance alone gives about this much. */
#define FIRST_LEAST_GAIN 4.0
#define LAST_LEAST_GAIN 1e7

void seconds_free(struct seconds *seconds)
{
    ARRAY_FREE(seconds->runs);
    ARRAY_FREE(seconds->ends);
}

static uint32_t first_run_of(const struct seconds *seconds, size_t sample)
{
    return sample ? seconds->ends.items[sample - 1] : 0;
}

static uint32_t end_of(const struct second_run *run)
{
    return run->first + run->length;
}

static uint32_t capped(uint64_t weight)
{
    return (uint32_t)MIN(weight, UINT32_MAX);
}

void seconds_add_run(struct seconds *seconds, struct second_run run)
{
    bool is_first = seconds->runs.count == first_run_of(seconds, seconds->ends.count);
    struct second_run *last = is_first ? NULL : &seconds->runs.items[seconds->runs.count - 1];
    if (last && end_of(last) == run.first &&
        (uint64_t)last->weight * run.length == (uint64_t)run.weight * last->length) {
        last->length += run.length;
        last->weight = capped((uint64_t)last->weight + run.weight);
    } else {
        ARRAY_PUSH(seconds->runs, run);
    }
}

void seconds_end_sample(struct seconds *seconds)
{
    ARRAY_PUSH(seconds->ends, (uint32_t)seconds->runs.count);
}

static struct second_run joined(const struct second_run *first, const struct second_run *end)
{
    uint64_t weight = 0;
    for (const struct second_run *run = first; run < end; run++)
        weight += run->weight;
    return (struct second_run){first->first, end_of(end - 1) - first->first, capped(weight)};
}

/* Where two even rates fit the runs best, by squared error; `end` if that gains too little. */
static const struct second_run *best_split(const struct second_run *first,
                                           const struct second_run *end, double least_gain)
{
    struct second_run whole = joined(first, end);
    double rate = (double)whole.weight / whole.length;
    double best = rate * whole.weight + least_gain * rate;
    const struct second_run *split = end;
    double left = 0;
    for (const struct second_run *run = first + 1; run < end; run++) {
        left += run[-1].weight;
        double right = whole.weight - left;
        double fit = left * left / (end_of(run - 1) - whole.first) +
                     right * right / (end_of(&whole) - run->first);
        if (fit > best) {
            best = fit;
            split = run;
        }
    }
    return split;
}

static void add_coarsened(struct seconds *coarse, const struct second_run *first,
                          const struct second_run *end, double least_gain)
{
    const struct second_run *ends[MAX_SPLIT_DEPTH] = {end};
    for (size_t depth = 0; first < end;) {
        const struct second_run *split = best_split(first, ends[depth], least_gain);
        if (split < ends[depth] && depth + 1 < MAX_SPLIT_DEPTH) {
            ends[++depth] = split;
        } else {
            seconds_add_run(coarse, joined(first, ends[depth]));
            first = ends[depth--];
        }
    }
    seconds_end_sample(coarse);
}

static size_t encoded_size(const struct seconds *seconds)
{
    AUTO_BUFFER struct buffer bytes = {0};
    seconds_encode(seconds, &bytes);
    return bytes.size;
}

void seconds_coarsen(struct seconds *seconds, size_t most_bytes)
{
    for (double least_gain = FIRST_LEAST_GAIN; seconds->runs.count &&
                                               least_gain < LAST_LEAST_GAIN &&
                                               encoded_size(seconds) > most_bytes;) {
        struct seconds coarse = {0};
        for (size_t i = 0; i < seconds->ends.count; i++)
            add_coarsened(&coarse, seconds->runs.items + first_run_of(seconds, i),
                          seconds->runs.items + seconds->ends.items[i], least_gain);
        seconds_free(seconds);
        *seconds = coarse;
        least_gain *= 1.5;
    }
}

static double share_of_interval(int64_t from, int64_t until, int64_t time)
{
    return time >= until ? 1 : time <= from ? 0 : (double)(time - from) / (double)(until - from);
}

double seconds_share_before(const struct seconds *seconds, size_t sample, int64_t start,
                            int64_t end, int64_t time)
{
    if (time <= start || time >= end)
        return time >= end;
    int64_t origin = start - start % NS_PER_SECOND;
    double before = 0;
    double total = 0;
    for (uint32_t i = first_run_of(seconds, sample); i < seconds->ends.items[sample]; i++) {
        const struct second_run *run = &seconds->runs.items[i];
        before +=
            run->weight * share_of_interval(MAX(origin + run->first * NS_PER_SECOND, start),
                                            MIN(origin + end_of(run) * NS_PER_SECOND, end), time);
        total += run->weight;
    }
    return total > 0 ? before / total : share_of_interval(start, end, time);
}

void seconds_encode(const struct seconds *seconds, struct buffer *out)
{
    for (size_t i = 0; i < seconds->ends.count; i++) {
        uint32_t count = seconds->ends.items[i] - first_run_of(seconds, i);
        const struct second_run *run =
            count ? &seconds->runs.items[first_run_of(seconds, i)] : NULL;
        if (count == 1 && run->length == 1) {
            buffer_put_varint(out, run->first << 1 | 1);
            continue;
        }
        buffer_put_varint(out, count << 1);
        for (uint32_t at = 0; count--; at = end_of(run++)) {
            bool is_plain = run->length == 1 && run->weight == 1;
            buffer_put_varint(out, (run->first - at) << 1 | is_plain);
            if (!is_plain) {
                buffer_put_varint(out, run->length);
                buffer_put_varint(out, run->weight);
            }
        }
    }
}

static void decode_run(struct cursor *bytes, uint64_t head, uint32_t *at, struct seconds *seconds)
{
    uint64_t length = head & 1 ? 1 : cursor_varint(bytes);
    uint64_t weight = head & 1 ? 1 : cursor_varint(bytes);
    bytes->failed |= !length || length > MAX_SECONDS || *at + (head >> 1) > MAX_SECONDS;
    if (bytes->failed)
        return;
    struct second_run run = {*at + (uint32_t)(head >> 1), (uint32_t)length, capped(weight)};
    ARRAY_PUSH(seconds->runs, run);
    *at = end_of(&run);
}

void seconds_decode(struct cursor bytes, size_t sample_count, struct seconds *seconds)
{
    while (bytes.left && !bytes.failed && seconds->ends.count < sample_count) {
        uint64_t head = cursor_varint(&bytes);
        uint32_t at = 0;
        if (head & 1)
            decode_run(&bytes, head, &at, seconds);
        for (uint64_t i = 0; !(head & 1) && i < head >> 1 && !bytes.failed; i++)
            decode_run(&bytes, cursor_varint(&bytes), &at, seconds);
        seconds_end_sample(seconds);
    }
    if (bytes.failed || bytes.left || seconds->ends.count != sample_count)
        seconds_free(seconds);
}
