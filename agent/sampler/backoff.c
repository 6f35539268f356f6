#include "agent/sampler/backoff.h"

#include "agent/sampler/intake.h"
#include "compat/clock.h"
#include "compat/log.h"
#include "compat/random.h"

#define DEFAULT_SHARE_OF_EACH_CPU 0.01
#define TIME_SAVED_UP (4 * NS_PER_SECOND)
#define SHORTEST_SLICE (5 * NS_PER_MS)
/* Of a pause and its end: the messages, and the calls for each event. */
#define COST_OF_PAUSE 50000
#define COST_FOR_EACH_EVENT 4000

static int64_t most_allowance(const struct backoff *backoff)
{
    return (int64_t)(backoff->share * TIME_SAVED_UP);
}

static void read_pause(struct backoff *backoff)
{
    const struct recorder *recorder = backoff->recorder;
    const struct pause *shared = &recorder->intake->progress->pauses[recorder->event];
    backoff->last.ended_at = __atomic_load_n(&shared->ended_at, __ATOMIC_ACQUIRE);
    backoff->last.began_at =
        MAX(backoff->last.began_at, __atomic_load_n(&shared->began_at, __ATOMIC_ACQUIRE));
}

static bool is_in_pause(const struct backoff *backoff)
{
    return backoff->last.ended_at < backoff->last.began_at;
}

void backoff_init(struct backoff *backoff, struct recorder *recorder)
{
    const struct intake *intake = recorder->intake;
    /* The other half of --max-cpu is for the stacks. */
    double share = intake->max_cpu
                       ? intake->max_cpu / 2
                       : DEFAULT_SHARE_OF_EACH_CPU * (double)recorder->events->rings.count;
    *backoff =
        (struct backoff){recorder, share, .paced_at = intake->tracker.now, .slice = SHORTEST_SLICE};
    backoff->allowance = most_allowance(backoff);
    read_pause(backoff);
    /* An earlier sampler may have left it so. */
    backoff->is_paused = is_in_pause(backoff);
}

bool backoff_pace(struct backoff *backoff)
{
    struct recorder *recorder = backoff->recorder;
    const int64_t now = recorder->intake->tracker.now;
    backoff->allowance += (int64_t)(backoff->share * (double)(now - backoff->paced_at));
    backoff->allowance = MIN(backoff->allowance, most_allowance(backoff));
    backoff->paced_at = now;
    read_pause(backoff);
    if (backoff->is_paused && backoff->allowance >= 0) {
        backoff->is_paused = false;
        /* At random, so as not to fall in step with the work. */
        backoff->slice = SHORTEST_SLICE + (int64_t)random_below(2 * SHORTEST_SLICE);
        recorder_tell(recorder, SAMPLER_WANTS_PAUSE_ENDED, -1);
    }
    if (backoff->is_paused || backoff->allowance >= 0 || is_in_pause(backoff) ||
        now < backoff->last.ended_at + backoff->slice)
        return false;
    if (!backoff->last.began_at)
        log_note("--event %s would cost over %g%% of a core, and is estimated while that lasts",
                 event_names[recorder->events->kind], 100 * backoff->share);
    const struct events *events = recorder->events;
    backoff_spend(backoff,
                  COST_OF_PAUSE + COST_FOR_EACH_EVENT *
                                      (int64_t)(events->rings.count + events->task_events.count));
    backoff->is_paused = true;
    recorder_tell(recorder, SAMPLER_WANTS_PAUSE, -1);
    return true;
}

int64_t backoff_next_drain(const struct backoff *backoff)
{
    const int64_t now = backoff->paced_at;
    if (backoff->is_paused)
        return now + (int64_t)((double)-backoff->allowance / backoff->share) + NS_PER_MS;
    if (is_in_pause(backoff))
        return now + backoff->slice + NS_PER_MS;
    int64_t slice_end = backoff->last.ended_at + backoff->slice;
    if (now < slice_end)
        return slice_end;
    return backoff->allowance < most_allowance(backoff) / 4 ? now + 2 * SHORTEST_SLICE : NEVER;
}

bool backoff_was_paused_at(struct backoff *backoff, int64_t time)
{
    if (backoff->is_paused || is_in_pause(backoff))
        read_pause(backoff);
    const struct pause *last = &backoff->last;
    return last->began_at && time >= last->began_at &&
           (is_in_pause(backoff) || time < last->ended_at);
}

bool backoff_has_paused_since(const struct backoff *backoff, int64_t time)
{
    return is_in_pause(backoff) || backoff->last.ended_at > time;
}

int64_t backoff_stretch(const struct backoff *backoff, int64_t time)
{
    const struct pause *last = &backoff->last;
    int64_t into_slice = time - last->ended_at;
    if (!last->began_at || is_in_pause(backoff) || into_slice < 0 || into_slice >= backoff->slice)
        return time;
    double factor =
        (double)(last->ended_at + backoff->slice - last->began_at) / (double)backoff->slice;
    return last->began_at + (int64_t)(factor * (double)into_slice);
}
