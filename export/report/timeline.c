#include "export/report/timeline.h"

#include <string.h>

#include "compat/clock.h"

#define MOST_PIECES 1000
/* A shorter one has too few samples to tell a rate, and goes with its neighbour. */
#define LEAST_PIECE (NS_PER_SECOND / 2)

void span_add(struct time_span *sum, const struct time_span *more)
{
    sum->profiles += more->profiles;
    if (more->start && (!sum->start || more->start < sum->start))
        sum->start = more->start;
    sum->end = MAX(sum->end, more->end);
    sum->seconds += more->seconds;
    sum->total += more->total;
}

double span_length(const struct time_span *span)
{
    return span->seconds / MAX(span->hosts, 1);
}

double span_rate(const struct time_span *span)
{
    return span->seconds > 0 ? (double)span->total / span_length(span) : 0;
}

void slice_add_host(struct time_slice *slice, uint32_t host)
{
    ARRAY_EACH (known, slice->hosts)
        if (*known == host)
            return;
    ARRAY_PUSH(slice->hosts, host);
    slice->span.hosts = (double)slice->hosts.count;
}

void slice_add_cell(struct timeline *timeline, struct time_slice *slice, struct cell cell)
{
    while (timeline->last_cells.count <= cell.sample)
        ARRAY_PUSH(timeline->last_cells, 0);
    uint32_t *last = &timeline->last_cells.items[cell.sample];
    if (*last < slice->cells.count && slice->cells.items[*last].sample == cell.sample) {
        slice->cells.items[*last].value += cell.value;
    } else {
        *last = (uint32_t)slice->cells.count;
        ARRAY_PUSH(slice->cells, cell);
    }
}

/* Each width is a multiple of the one before, so that slices only ever join. */
static int64_t width_at(size_t step)
{
    static const int seconds[] = {1, 5, 10, 30, 60, 300, 600, 1800, 3600, 7200, 21600, 86400};
    int64_t width = step ? seconds[MIN(step, COUNT_OF(seconds)) - 1] * NS_PER_SECOND : 1;
    for (; step > COUNT_OF(seconds); step--)
        width *= 2;
    return width;
}

static int by_sample(const void *a, const void *b)
{
    return COMPARE(((const struct cell *)a)->sample, ((const struct cell *)b)->sample);
}

void slice_tidy(struct time_slice *slice)
{
    ARRAY_SORT(slice->cells, by_sample);
    size_t kept = 0;
    ARRAY_EACH (cell, slice->cells) {
        if (kept && slice->cells.items[kept - 1].sample == cell->sample)
            slice->cells.items[kept - 1].value += cell->value;
        else
            slice->cells.items[kept++] = *cell;
    }
    slice->cells.count = slice->tidy_count = kept;
}

static void widen(struct timeline *timeline)
{
    int64_t width = width_at(++timeline->step);
    size_t kept = 0;
    ARRAY_EACH (slice, timeline->slices) {
        struct time_slice *last = kept ? &timeline->slices.items[kept - 1] : NULL;
        if (!last || last->middle / width != slice->middle / width) {
            timeline->slices.items[kept++] = *slice;
            continue;
        }
        span_add(&last->span, &slice->span);
        ARRAY_EACH (cell, slice->cells)
            ARRAY_PUSH(last->cells, *cell);
        ARRAY_EACH (host, slice->hosts)
            slice_add_host(last, *host);
        ARRAY_FREE(slice->cells);
        ARRAY_FREE(slice->hosts);
    }
    timeline->slices.count = kept;
}

void timeline_expect(struct timeline *timeline, int64_t length)
{
    while (width_at(timeline->step) < MAX(length / MOST_PIECES, NS_PER_SECOND))
        widen(timeline);
}

void timeline_widen_for(struct timeline *timeline, int64_t length)
{
    while (width_at(timeline->step + 1) <= length + length / 10)
        widen(timeline);
}

int64_t timeline_end_of_piece(struct timeline *timeline, const struct time_span *profile,
                              int64_t start)
{
    /* Each piece costs a pass over the profile, so a long history must soon go whole. */
    int64_t first = timeline->slices.count ? timeline->slices.items[0].span.start : profile->start;
    timeline_expect(timeline, llabs(profile->end - first));
    int64_t width = width_at(timeline->step);
    if (width + width / 10 >= profile->end - profile->start)
        return profile->end;
    int64_t end = (start + LEAST_PIECE) / width * width + width;
    return end + LEAST_PIECE > profile->end ? profile->end : end;
}

struct time_slice *timeline_add(struct timeline *timeline, const struct time_span *profile,
                                size_t most_slices)
{
    int64_t length = profile->end - profile->start;
    while (timeline->slices.count >= most_slices)
        widen(timeline);
    int64_t width = width_at(timeline->step);
    int64_t middle = profile->start + length / 2;
    ARRAY_RESERVE(timeline->slices, 1);
    struct time_slice *first = timeline->slices.items;
    struct time_slice *end = first + timeline->slices.count;
    struct time_slice *slice = end;
    while (slice > first && slice[-1].middle / width >= middle / width)
        slice--;
    if (slice == end || slice->middle / width != middle / width) {
        memmove(slice + 1, slice, (size_t)(end - slice) * sizeof *slice);
        *slice = (struct time_slice){.middle = middle};
        timeline->slices.count++;
    }
    span_add(&slice->span, profile);
    if (slice->cells.count > 2 * slice->tidy_count)
        slice_tidy(slice);
    return slice;
}

bool timeline_has_course(const struct timeline *timeline)
{
    ARRAY_EACH (slice, timeline->slices)
        if (!slice->span.start || slice->span.seconds <= 0)
            return false;
    return timeline->slices.count > 1;
}

void timeline_free(struct timeline *timeline)
{
    ARRAY_EACH (slice, timeline->slices) {
        ARRAY_FREE(slice->cells);
        ARRAY_FREE(slice->hosts);
    }
    ARRAY_FREE(timeline->slices);
    ARRAY_FREE(timeline->last_cells);
}
