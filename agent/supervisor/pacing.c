#include "agent/supervisor/pacing.h"

#include <inttypes.h>
#include <stdio.h>

#include "agent/symbolizer/capped.h"
#include "compat/log.h"

static int64_t cpu_of_living(int proc_fd, pid_t child)
{
    clockid_t clock;
    struct task_stat stat = {.children_cpu_ns = 0};
    if (child <= 0 || clock_getcpuclockid(child, &clock) != 0)
        return 0;
    proc_read_stat(proc_fd, child, &stat);
    return clock_ns(clock) + stat.children_cpu_ns;
}

int64_t pacing_cpu_of(const struct capture *capture)
{
    return cpu_of_living(capture->shared->proc_fd, capture->sampler) +
           cpu_of_living(capture->shared->proc_fd, capture->opener);
}

/* A worker's file pages are the supervisor's code, the rings, or the profiled programs' own. */
static int64_t memory_of(int proc_fd, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "%d/statm", pid);
    AUTO_BUFFER struct buffer text = {0};
    if (!read_file(proc_fd, path, KIB, &text))
        return 0;
    char *at = text.data + strcspn(text.data, " ");
    int64_t resident = strtoll(at, &at, 10);
    int64_t of_files = strtoll(at, NULL, 10);
    return (resident - (pid == getpid() ? 0 : of_files)) * getpagesize();
}

int64_t pacing_memory_of(const struct capture *capture)
{
    const pid_t lasting[] = {getpid(), capture->sampler, capture->opener};
    int64_t memory = 0;
    for (size_t i = 0; i < COUNT_OF(lasting); i++)
        memory += memory_of(capture->shared->proc_fd, lasting[i]);
    return memory;
}

/* A new sampler's first window pays for its start, and for the last one's end. With --every all
 * windows do, and the rest between them counts too. */
static bool measure_cpu(struct pacing *pacing, const struct capture *capture, double *share)
{
    struct pacing before = *pacing;
    pacing->cpu_ns = cpu_with_children_ns() + pacing_cpu_of(capture);
    pacing->read_at = monotonic_ns();
    int64_t every = capture->request->every;
    *share = (double)(pacing->cpu_ns - before.cpu_ns) /
             (double)(every ? every : pacing->read_at - before.read_at);
    return before.read_at != 0;
}

static void report(const struct pacing *pacing, struct agent_metrics *agent_metrics,
                   enum budget_step step, const struct window_cost *cost)
{
    static const struct {
        const char *label, *budget;
    } steps[] = {
        [BUDGET_RATE_FOR_CPU] = {"rate_for_cpu", "over --max-cpu"},
        [BUDGET_RATE_FOR_MEMORY] = {"rate_for_memory", "over --max-memory"},
        [BUDGET_RINGS_FOR_MEMORY] = {"rings_for_memory", "over --max-memory"},
        [BUDGET_RECOVERED] = {"recovered", "within budget again"},
        [BUDGET_OUT_OF_REACH] = {"out_of_reach", "over budget"},
    };
    agent_metrics_count(agent_metrics, "budget_steps",
                        "Times that --max-cpu or --max-memory changed the pace, or could not.",
                        "step", steps[step].label, 1);
    const struct pace *limit = &pacing->budget.limit;
    AUTO_FREE char *state = format_string(
        "%s, at %.2f%% of a core and %.1f MiB", steps[step].budget, cost->cpu_share * 100,
        (double)(cost->other_memory + cost->pace.ring_memory) / MIB);
    if (step == BUDGET_OUT_OF_REACH)
        log_warning("%s, even at 1 Hz; raise the budget, or lengthen --duration", state);
    else
        log_note("%s: going on at %" PRId64 " Hz with at most %" PRId64 " KiB of rings", state,
                 MIN(limit->frequency, cost->full_pace.frequency),
                 MIN(limit->ring_memory, cost->full_pace.ring_memory) / 1024);
}

static bool changes_pace(struct pacing *pacing, const struct capture *capture)
{
    const struct settings *settings = capture->request->settings;
    const struct event_set *events = &capture->events;
    struct window_cost cost = {
        .pace = {events->frequency, event_set_ring_memory(events)},
        .full_pace = {allowed_frequency(settings->capture.frequency),
                      event_set_full_ring_memory(events)},
    };
    EVENTS_EACH (each, events)
        cost.rings += (int64_t)each->rings.count;
    if ((!settings->budget.cpu_share && !settings->budget.memory) ||
        !measure_cpu(pacing, capture, &cost.cpu_share))
        return false;
    cost.other_memory = pacing_memory_of(capture);
    enum budget_step step = budget_review(&pacing->budget, &settings->budget, &cost);
    if (step != BUDGET_KEPT)
        report(pacing, capture->shared->destinations->agent_metrics, step, &cost);
    return step != BUDGET_KEPT && step != BUDGET_OUT_OF_REACH;
}

static bool changes_copy(struct pacing *pacing, const struct capture *capture)
{
    const struct capture_request *request = capture->request;
    const struct events *events = capture->events.items;
    if (capture->wants_full_copy) {
        log_detail("a stack has outgrown the copy of %" PRIu32 " bytes, which is made full again",
                   events->attr.sample_stack_user);
        pacing->shortened_copy = 0;
        return pacing->keeps_full_copy = true;
    }
    /* Going back cuts a window short, which those that stand alone must not be. */
    if (pacing->shortened_copy || pacing->keeps_full_copy || request->every || request->output ||
        request->viewer || request->settings->capture.stack_size || capture->events.count > 1 ||
        events->kind != EVENT_CPU)
        return false;
    pacing->shortened_copy = depths_choose_copy(&capture->progress->depths);
    if (pacing->shortened_copy)
        log_detail("stacks are shallow, so their copy is shortened to %zu bytes",
                   pacing->shortened_copy);
    return pacing->shortened_copy != 0;
}

struct capture *pacing_open_capture(const struct pacing *pacing, struct shared *shared,
                                    const struct capture_settings *settings, pid_t command,
                                    bool is_again, struct error *error)
{
    struct capture_settings sized = *settings;
    if (pacing->shortened_copy)
        sized.stack_size = (int64_t)pacing->shortened_copy;
    struct capture *capture =
        capture_open(shared, &sized, pacing->budget.limit, command, is_again, error);
    if (capture)
        capture->shortened_copy = pacing->shortened_copy;
    return capture;
}

bool pacing_review(struct pacing *pacing, const struct capture *capture)
{
    const struct capture_settings *settings = &capture->request->settings->capture;
    int64_t wanted = MIN(settings->frequency, pacing->budget.limit.frequency);
    bool has_changed =
        changes_pace(pacing, capture) || allowed_frequency(wanted) != capture->events.frequency;
    has_changed |= changes_copy(pacing, capture);
    if (has_changed)
        pacing->read_at = 0;
    return has_changed;
}
