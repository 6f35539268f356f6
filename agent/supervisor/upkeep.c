#include "agent/supervisor/upkeep.h"

#include "agent/options/exit_status.h"
#include "agent/report/days.h"
#include "agent/supervisor/pacing.h"
#include "agent/symbolizer/capped.h"
#include "compat/text.h"

/* By then, a day's last window has been stored. */
#define AFTER_MIDNIGHT (300 * NS_PER_SECOND)
#define LOWEST_PRIORITY 19

void upkeep_describe(const struct shared *shared, const struct capture *capture,
                     const struct tally *stored, struct agent_status *status)
{
    const struct outbox *outbox = shared->destinations->storage.outbox;
    status->uptime = monotonic_ns() - shared->started_at;
    status->cpu_ns = cpu_with_children_ns() + (capture ? pacing_cpu_of(capture) : 0);
    if (capture) {
        status->memory = pacing_memory_of(capture) + event_set_ring_memory(&capture->events);
        status->frequency = capture->events.frequency;
        status->window_began = capture->began_unix;
    }
    status->kept = stored->kept;
    status->lost = tally_lost(stored);
    status->keeps_history = outbox->folders[FOLDER_HISTORY] >= 0;
    status->backend_count = (uint32_t)outbox->backend_count;
    for (size_t i = 0; i < outbox->backend_count; i++) {
        text_copy(status->backends[i].name, BACKEND_NAME_SIZE, outbox->backends[i].name);
        status->backends[i].health = outbox->counts->health[i];
    }
}

static int summarize_yesterday(void *folder)
{
    setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
    day_summarize(*(int *)folder, unix_ns() - AFTER_MIDNIGHT - NS_PER_DAY);
    return STATUS_DONE;
}

void upkeep_summarize(const struct shared *shared, int64_t *last_day)
{
    const struct destinations *destinations = shared->destinations;
    int folder = destinations->storage.outbox->folders[FOLDER_HISTORY];
    int64_t day = (unix_ns() - AFTER_MIDNIGHT) / NS_PER_DAY;
    /* A budget of memory leaves no room for it, and `report` can make it too. */
    if (folder >= 0 && *last_day && day != *last_day && !destinations->settings->budget.memory)
        worker_start(&(struct worker_job){"oldflame-report", WORKER_PARSER,
                                          &destinations->state.user, &folder, 1,
                                          .run = summarize_yesterday},
                     &folder);
    *last_day = day;
}
