#include "agent/spans/sample_clock.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "agent/spans/layout.h"
#include "compat/clock.h"
#include "compat/perf/probe.h"
#include "compat/proc.h"

/* Closer ties would show more noise than drift. */
#define TIE_SPACING (20 * NS_PER_MS)

enum {
    TRIES = 4,
    /* NTP slews the clock by one part in this many at most. */
    LEAST_STEADINESS = 2000,
};

static void note_time(void *time, const struct perf_record *record)
{
    if (record->type == RECORD_COMM)
        *(int64_t *)time = (int64_t)record->time;
}

/* The quickest of a few tries is the one that nothing interrupted. */
static void measure(struct sample_clock *clock)
{
    struct clock_tie best = {0};
    char name[TASK_NAME_SIZE + 1] = "";
    for (int i = 0; i < TRIES && clock->renames.all.count && prctl(PR_GET_NAME, name) == 0; i++) {
        int64_t before = monotonic_ns();
        prctl(PR_SET_NAME, name);
        int64_t half = (monotonic_ns() - before + 1) / 2;
        struct clock_tie tie = {0, {before + half - clock->own_offset, half}};
        rings_drain(&clock->renames, note_time, &tie.record_time);
        if (tie.record_time && (!best.record_time || half < best.monotonic.doubt))
            best = tie;
    }
    if (best.record_time)
        sample_clock_tie(clock, best);
}

void sample_clock_open(struct sample_clock *clock, const struct perf_attr *attr)
{
    *clock = (struct sample_clock){attr->flags & ATTR_USE_CLOCKID, own_clock_offset()};
    if (clock->is_exact)
        return;
    const struct perf_attr renames = {.type = PERF_TYPE_SOFTWARE,
                                      .config = PERF_CPU_CLOCK,
                                      .sample_type = SAMPLE_TID | SAMPLE_TIME,
                                      .flags =
                                          ATTR_COMM | ATTR_SAMPLE_ID_ALL | ATTR_EXCLUDE_KERNEL};
    size_t page = (size_t)getpagesize();
    /* The mapping keeps the event alive, for as long as the process lasts. */
    AUTO_CLOSE int fd = perf_open(&renames, 0, -1, 0);
    void *ring = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return;
    rings_init(&clock->renames, &renames);
    rings_add(&clock->renames, ring, page);
    measure(clock);
}

static int64_t offset_of(const struct clock_tie *tie)
{
    return tie->monotonic.time - tie->record_time;
}

static int64_t offset_on_line(const struct clock_tie *newer, const struct clock_tie *older,
                              int64_t record_time)
{
    double share = (double)(record_time - newer->record_time) /
                   (double)(older->record_time - newer->record_time);
    return offset_of(newer) + (int64_t)(share * (double)(offset_of(older) - offset_of(newer)));
}

void sample_clock_tie(struct sample_clock *clock, struct clock_tie tie)
{
    struct clock_tie *ties = clock->ties;
    if (clock->tie_count && tie.record_time <= ties[0].record_time)
        return;
    memmove(ties + 1, ties, sizeof clock->ties - sizeof *ties);
    ties[0] = tie;
    clock->tie_count = LESSER(clock->tie_count + 1, COUNT_OF(clock->ties));
    if (clock->tie_count < COUNT_OF(clock->ties))
        return;
    int64_t stray =
        llabs(offset_on_line(&ties[0], &ties[2], ties[1].record_time) - offset_of(&ties[1]));
    clock->wobble = GREATER(stray, clock->wobble - clock->wobble / 4);
}

bool sample_clock_convert(struct sample_clock *clock, uint64_t record_time, struct moment *moment)
{
    int64_t time = (int64_t)record_time - clock->own_offset;
    *moment = (struct moment){time, 0};
    if (clock->is_exact)
        return true;
    const struct clock_tie *ties = clock->ties;
    if (time > ties[0].record_time &&
        (clock->tie_count < 2 ||
         monotonic_ns() - clock->own_offset > ties[0].monotonic.time + TIE_SPACING))
        measure(clock);
    if (clock->tie_count < 2)
        return false;
    const struct clock_tie *newer =
        clock->tie_count > 2 && time < ties[1].record_time ? &ties[1] : &ties[0];
    const struct clock_tie *older = newer + 1;
    moment->time += offset_on_line(newer, older, time);
    moment->doubt = GREATER(newer->monotonic.doubt, older->monotonic.doubt) + clock->wobble;
    /* Until a third tie shows that the drift is steady, it may have come at any time. */
    int64_t distance = LESSER(llabs(time - newer->record_time), llabs(time - older->record_time));
    if (clock->tie_count == 2)
        moment->doubt +=
            LESSER(llabs(offset_of(newer) - offset_of(older)), distance / LEAST_STEADINESS);
    return true;
}
