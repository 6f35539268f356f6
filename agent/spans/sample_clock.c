#include "agent/spans/sample_clock.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "compat/clock.h"
#include "compat/perf/probe.h"
#include "compat/proc.h"
#include "libspan/layout.h"

/* Closer readings would show more noise than drift. */
#define READING_SPACING (20 * NS_PER_MS)
/* The TSC has counted since the reset, and is much further from monotonic time than this. */
#define SAME_CLOCK (NS_PER_MS / 5)

enum {
    TRIES = 4,
    /* NTP slews the clock by one part in this many at most. */
    LEAST_STEADINESS = 2000,
};

static void note_time(void *time, const struct perf_record *record)
{
    if (record->type == PERF_RECORD_COMM)
        *(int64_t *)time = (int64_t)record->time;
}

/* The quickest of a few tries is the one that nothing interrupted. */
static void measure(struct sample_clock *clock)
{
    struct clock_reading best = {0};
    /* A reader's renaming would make no record. */
    if (syscall(SYS_gettid) != getpid())
        return;
    char name[TASK_NAME_SIZE + 1] = "";
    for (int i = 0; i < TRIES && clock->renames.all.count && prctl(PR_GET_NAME, name) == 0; i++) {
        int64_t before = monotonic_ns();
        prctl(PR_SET_NAME, name);
        int64_t half = (monotonic_ns() - before + 1) / 2;
        struct clock_reading reading = {0, {before + half - clock->own_offset, half}};
        rings_drain(&clock->renames, note_time, &reading.record_time);
        if (reading.record_time && (!best.record_time || half < best.monotonic.doubt))
            best = reading;
    }
    if (!best.record_time)
        return;
    clock->follows_ticks |=
        llabs(best.monotonic.time - best.record_time) < best.monotonic.doubt + SAME_CLOCK;
    sample_clock_add_reading(clock, best);
}

void sample_clock_open(struct sample_clock *clock, const struct perf_event_attr *attr)
{
    *clock = (struct sample_clock){attr->flags & ATTR_USE_CLOCKID, own_clock_offset()};
    if (clock->is_exact)
        return;
    const struct perf_event_attr renames = {.type = PERF_TYPE_SOFTWARE,
                                            .config = PERF_COUNT_SW_CPU_CLOCK,
                                            .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                                            .flags = ATTR_COMM | ATTR_SAMPLE_ID_ALL |
                                                     ATTR_EXCLUDE_KERNEL};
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

static int64_t offset_of(const struct clock_reading *reading)
{
    return reading->monotonic.time - reading->record_time;
}

static int64_t offset_on_line(const struct clock_reading *newer, const struct clock_reading *older,
                              int64_t record_time)
{
    double share = (double)(record_time - newer->record_time) /
                   (double)(older->record_time - newer->record_time);
    return offset_of(newer) + (int64_t)(share * (double)(offset_of(older) - offset_of(newer)));
}

void sample_clock_add_reading(struct sample_clock *clock, struct clock_reading reading)
{
    struct clock_reading *readings = clock->readings;
    if (clock->reading_count && reading.record_time <= readings[0].record_time)
        return;
    memmove(readings + 1, readings, sizeof clock->readings - sizeof *readings);
    readings[0] = reading;
    clock->reading_count = MIN(clock->reading_count + 1, COUNT_OF(clock->readings));
    if (clock->reading_count < COUNT_OF(clock->readings))
        return;
    int64_t stray = llabs(offset_on_line(&readings[0], &readings[2], readings[1].record_time) -
                          offset_of(&readings[1]));
    clock->jitter = MAX(stray, clock->jitter - clock->jitter / 4);
}

bool sample_clock_convert(struct sample_clock *clock, uint64_t record_time, struct moment *moment)
{
    int64_t time = (int64_t)record_time - clock->own_offset;
    *moment = (struct moment){time, 0};
    if (clock->is_exact)
        return true;
    const struct clock_reading *readings = clock->readings;
    if (time > readings[0].record_time &&
        (clock->reading_count < 2 ||
         monotonic_ns() - clock->own_offset > readings[0].monotonic.time + READING_SPACING))
        measure(clock);
    if (clock->reading_count < 2)
        return false;
    const struct clock_reading *newer =
        clock->reading_count > 2 && time < readings[1].record_time ? &readings[1] : &readings[0];
    const struct clock_reading *older = newer + 1;
    moment->time += offset_on_line(newer, older, time);
    moment->doubt = MAX(newer->monotonic.doubt, older->monotonic.doubt) + clock->jitter;
    /* Until a third reading shows that the drift is steady, it may have come at any time. */
    int64_t distance = MIN(llabs(time - newer->record_time), llabs(time - older->record_time));
    if (clock->reading_count == 2)
        moment->doubt +=
            MIN(llabs(offset_of(newer) - offset_of(older)), distance / LEAST_STEADINESS);
    return true;
}
