#include "agent/sampler/sampler.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "agent/closer/early.h"
#include "agent/closer/messages.h"
#include "agent/options/exit_status.h"
#include "agent/sampler/intake.h"
#include "agent/sampler/wakeup.h"
#include "compat/channel.h"
#include "compat/clock.h"
#include "compat/log.h"

/* Programs that are deleted as soon as they have run can be opened only while they run. */
#define CHASE_LATENCY NS_PER_MS
#define CHASE_TIME (10 * NS_PER_SECOND)

#define CHORE_SLACK NS_PER_MS
#define EARLY_NAMING_INTERVAL (2 * NS_PER_SECOND)

/* Positions in `watched`. */
enum {
    SUPERVISOR,
    READERS_CALL,
    FIRST_RING
};

enum {
    VANISHED_BEFORE_CHASE = 2,
    LATENCIES_SINCE_GAP = 16,
    /* With this many still at work, a window gets only the names that are cached. */
    CROWD_OF_CLOSERS = 2,
};

struct sampler {
    struct sampler_job job;
    struct access access;
    struct intake *intake;
    struct readers readers;
    struct wakeup wakeup;
    struct sample_clock clock;
    /* The supervisor's channel, the readers' call, then the rings. Those whose samples can wake a
     * reader come last. */
    ARRAY(struct pollfd) watched;
    size_t waking_rings;
    int64_t due; /* when the main thread will wake by itself */
    ARRAY(pid_t) closers;
    int64_t chase_until, next_early_naming;
    bool has_asked_for_cut;
};

/* The kernel passes no ring on through a fork, but mapping one again is free. */
static void map_ring(struct sampler *sampler, const struct events *events, int cpu, int fd)
{
    size_t size = events->ring_size + (size_t)getpagesize();
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        log_warning("cannot map a CPU's ring: %s", strerror(errno));
        worker_exit(STATUS_FAILED);
    }
    intake_add_ring(sampler->intake, events, cpu, memory);
    const struct pollfd ring = {.fd = fd, .events = POLLIN};
    ARRAY_PUSH(sampler->watched, ring);
    struct pollfd *last = &sampler->watched.items[sampler->watched.count - 1];
    if (wakeup_serves(events)) {
        sampler->waking_rings++;
    } else {
        *last = *(last - sampler->waking_rings);
        *(last - sampler->waking_rings) = ring;
    }
}

static void map_rings(struct sampler *sampler)
{
    ARRAY_PUSH(sampler->watched, (struct pollfd){.fd = sampler->job.channel, .events = POLLIN});
    ARRAY_PUSH(sampler->watched,
               (struct pollfd){.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), .events = POLLIN});
    EVENTS_EACH (events, sampler->job.events)
        ARRAY_EACH (ring, events->rings)
            map_ring(sampler, events, ring->cpu, ring->fd);
}

static void reap_closers(struct sampler *sampler, int options)
{
    size_t left = 0;
    ARRAY_EACH (closer, sampler->closers)
        if (waitpid(*closer, NULL, options) == 0)
            sampler->closers.items[left++] = *closer;
    sampler->closers.count = left;
}

/* Neither a closer nor anything that it starts may see stack bytes or use the sampler's opener. */
static void stop_sampling(struct sampler *sampler)
{
    readers_close(&sampler->readers);
    ARRAY_EACH (watched, sampler->watched)
        close_fd(&watched->fd);
    wakeup_close(&sampler->wakeup);
    access_close(&sampler->access);
    memset(sampler->intake->rings.joined, 0, UINT16_MAX);
}

static void on_named(void *context, struct profile *profile)
{
    const struct intake *intake = context;
    ARRAY_EACH (recorder, intake->recorders)
        if ((*recorder)->ops->finish)
            (*recorder)->ops->finish(profile);
}

static struct closer_job make_closer_job(const struct sampler *sampler,
                                         const struct cut_order *order, int channel)
{
    struct intake *intake = sampler->intake;
    return (struct closer_job){
        .window = &intake->window,
        .modules = &intake->tracker.modules,
        .names = &intake->runtimes.names,
        .describer = &intake->describer,
        .events = sampler->job.events,
        .trigger = sampler->job.trigger,
        .time_ns = order->began_unix,
        .duration_ns = sampler->job.progress->cut_at - order->began,
        .storage = sampler->job.storage,
        .hangs = sampler->job.hangs,
        .channel = channel,
        .symbolizer_deadline = order->symbolizer_deadline,
        .has_output = order->has_output,
        .shows_summary = sampler->job.shows_summary,
        .sees_whole_host = intake->sees_whole_host,
        .context = intake,
        .on_named = on_named,
    };
}

struct forked_closer {
    struct sampler *sampler;
    struct closer_job job;
};

static int run_closer(void *context)
{
    struct forked_closer *closer = context;
    stop_sampling(closer->sampler);
    close_window(&closer->job);
    return STATUS_DONE;
}

static void start_closer(struct sampler *sampler, int (*run)(void *), struct closer_job job)
{
    const struct worker_job worker = {"oldflame-close", .keeps_all_fds = true, .run = run};
    pid_t closer = worker_start(&worker, &(struct forked_closer){sampler, job});
    if (closer > 0)
        ARRAY_PUSH(sampler->closers, closer);
}

static void fork_closer(struct sampler *sampler, struct closer_job job)
{
    if (sampler->closers.count == MAX_CLOSERS) {
        kill(sampler->closers.items[0], SIGKILL);
        memmove(sampler->closers.items, sampler->closers.items + 1,
                --sampler->closers.count * sizeof(pid_t));
    }
    if (sampler->closers.count >= CROWD_OF_CLOSERS)
        job.symbolizer_deadline = monotonic_ns();
    start_closer(sampler, run_closer, job);
}

static int run_early_namer(void *context)
{
    struct forked_closer *closer = context;
    stop_sampling(closer->sampler);
    bool has_read = early_fill_cache(&closer->job);
    __atomic_store_n(&closer->sampler->job.progress->has_named_early, has_read, __ATOMIC_RELEASE);
    return STATUS_DONE;
}

static void consider_early_naming(struct sampler *sampler)
{
    const struct sampler_job *job = &sampler->job;
    const struct tracker *tracker = &sampler->intake->tracker;
    if (!job->has_one_window || tracker->now < sampler->next_early_naming || sampler->closers.count)
        return;
    /* New addresses get ever rarer, so a turn that found some is repeated ever more seldom. */
    sampler->next_early_naming =
        tracker->now + MAX((tracker->now - job->started_at) / 2, EARLY_NAMING_INTERVAL);
    bool is_wanted = __atomic_exchange_n(&job->progress->has_named_early, false, __ATOMIC_ACQUIRE);
    is_wanted |= early_notices_large_file(&tracker->modules);
    int ends[2];
    if (!is_wanted || !channel_create(ends))
        return;
    AUTO_CLOSE int channel = ends[1];
    struct sampler_message message = {SAMPLER_NAMES_EARLY};
    bool is_served = channel_send(job->channel, &message, sizeof message, ends[0]);
    close(ends[0]);
    if (is_served)
        start_closer(sampler, run_early_namer,
                     make_closer_job(sampler, &(struct cut_order){0}, channel));
}

static void cut_window(struct sampler *sampler, const struct cut_order *order, int channel)
{
    struct intake *intake = sampler->intake;
    struct progress *progress = sampler->job.progress;
    progress->cut_at = intake_settle(intake, order);
    /* The kernel reports a loss only along with the next record, and there may be none. */
    if (order->ring_losses > progress->ring_losses) {
        intake->window.tally.lost[LOSS_RING_FULL] += order->ring_losses - progress->ring_losses;
        progress->ring_losses = order->ring_losses;
    }
    struct window_message message = {.kind = WINDOW_CUT, .tally = intake->window.tally};
    memset(&progress->held, 0, sizeof progress->held);
    channel_send(channel, &message, sizeof message, -1);
    struct closer_job job = make_closer_job(sampler, order, channel);
    if (!order->is_last) {
        fork_closer(sampler, job);
        intake_next_window(intake);
        sampler->has_asked_for_cut = false;
        return;
    }
    ARRAY_EACH (ring, intake->rings.all)
        munmap(ring->control, ring->size + (size_t)getpagesize());
    /* The tables that an early namer has finished stay in the cache. */
    if (sampler->job.has_one_window && sampler->closers.count)
        kill(sampler->closers.items[0], SIGKILL);
    stop_sampling(sampler);
    rule_cache_free(&intake->tracker.unwinder.rules);
    close_window(&job);
}

/* Returns false after the last window, or when the supervisor has gone. */
static bool obey(struct sampler *sampler)
{
    struct sampler_order order;
    AUTO_CLOSE int channel = -1;
    if (channel_receive(sampler->job.channel, &order, sizeof order, &channel) != sizeof order)
        return false;
    const struct events *events = &sampler->job.events->items[order.ring.event];
    while (events->dense && events->kind != order.ring.kind)
        events = events->dense;
    if (order.kind == ORDER_ADD_RING)
        map_ring(sampler, events, order.ring.cpu, take_fd(&channel));
    else if (order.kind == ORDER_ADD_WRITER && wakeup_serves(events))
        wakeup_add(&sampler->wakeup, &sampler->readers,
                   (struct waking_event){take_fd(&channel), order.ring.cpu});
    else if (order.kind == ORDER_CUT)
        cut_window(sampler, &order.cut, channel);
    return !order.cut.is_last;
}

static void consider_chase(struct sampler *sampler)
{
    struct tracker *tracker = &sampler->intake->tracker;
    if (sampler->job.drains_promptly && tracker->modules.vanished >= VANISHED_BEFORE_CHASE) {
        tracker->modules.vanished = 0;
        sampler->chase_until = tracker->now + CHASE_TIME;
    }
    tracker->opens_eagerly = tracker->now < sampler->chase_until;
}

static void consider_cut(struct sampler *sampler)
{
    if (sampler->has_asked_for_cut || !window_is_large(&sampler->intake->window))
        return;
    sampler->has_asked_for_cut = true;
    struct sampler_message message = {SAMPLER_WANTS_CUT};
    channel_send(sampler->job.channel, &message, sizeof message, -1);
}

static void consider_full_copy(struct sampler *sampler)
{
    struct sampler_job *job = &sampler->job;
    if (!job->shortened_copy || !depths_outgrow(&job->progress->depths, job->shortened_copy))
        return;
    job->shortened_copy = 0;
    struct sampler_message message = {SAMPLER_WANTS_FULL_COPY};
    channel_send(job->channel, &message, sizeof message, -1);
}

/* Each sample is cut short until we have read the gap, and gaps come in company. */
static int64_t latency_for_gaps(const struct sampler *sampler, int64_t since_expected)
{
    return sampler->job.drains_promptly ? MAX(CHASE_LATENCY, since_expected / LATENCIES_SINCE_GAP)
                                        : sampler->job.drain_interval;
}

static int64_t next_drain(struct sampler *sampler)
{
    const struct tracker *tracker = &sampler->intake->tracker;
    int64_t latency = tracker->opens_eagerly ? CHASE_LATENCY : sampler->job.drain_interval;
    int64_t since_gap = tracker->now - sampler->intake->stack_gaps.gaps_until;
    latency = MIN(latency, latency_for_gaps(sampler, since_gap));
    /* Early enough that a delay of twice the pause loses nothing. */
    if (sampler->job.events->items[0].kind != EVENT_HEAP)
        latency = MIN(latency, events_time_to_fill(sampler->job.events->items) / 3);
    latency = MIN(latency, wakeup_longest_sleep(&sampler->wakeup));
    return MIN(tracker->now + latency, intake_next_chore(sampler->intake));
}

/* Called by a reader, with the lock. It leaves all that can wait to the main thread. */
static void drain_promptly(void *context, bool is_realtime)
{
    struct sampler *sampler = context;
    struct intake *intake = sampler->intake;
    sampler->wakeup.was_signalled = true;
    sampler->access.keeps_cpu = is_realtime;
    intake_drain_rings(intake);
    sampler->access.keeps_cpu = false;
    if (intake_next_chore(intake) < sampler->due - CHORE_SLACK) {
        sampler->due = 0;
        eventfd_write(sampler->watched.items[READERS_CALL].fd, 1);
    }
}

static void ask_for_priority(void *context, pid_t tid)
{
    const struct sampler *sampler = context;
    struct sampler_message message = {SAMPLER_WANTS_PRIORITY, .tid = tid};
    channel_send(sampler->job.channel, &message, sizeof message, -1);
}

static bool has_known_pace(const struct intake *intake)
{
    const struct recorder *only = intake->recorders.items[0];
    enum event_kind kind = only->events->kind;
    return intake->recorders.count == 1 && !only->is_dense_on &&
           (kind == EVENT_CPU || kind >= EVENT_CYCLES);
}

/* Busy rings fill at a known pace, and waking for each would cost CPUs squared. Idle ones are
 * watched for a burst of other records, as are those whose pace the target sets. */
static void sleep_until_due(struct sampler *sampler, bool is_busy)
{
    wakeup_switch(&sampler->wakeup, &sampler->readers, intake_needs_readers(sampler->intake));
    struct pollfd *watched = sampler->watched.items;
    size_t unwatched = sampler->wakeup.is_on ? sampler->waking_rings : 0;
    nfds_t count = is_busy ? FIRST_RING : sampler->watched.count - unwatched;
    struct stack_gaps *gaps = &sampler->intake->stack_gaps;
    const int64_t due = sampler->due = next_drain(sampler);
    for (;;) {
        const int64_t now = monotonic_ns();
        const int64_t next_look = now + latency_for_gaps(sampler, now - gaps->starts_until);
        const bool looks = gaps->programs_seen && next_look < due;
        readers_unlock(&sampler->readers);
        int ready = poll(watched, count, poll_timeout_until(looks ? next_look : due));
        readers_lock(&sampler->readers);
        if (ready != 0 || !looks)
            break;
        stack_gaps_catch_starts(gaps, &sampler->intake->rings, next_look);
    }
    if (watched[READERS_CALL].revents)
        eventfd_read(watched[READERS_CALL].fd, &(eventfd_t){0});
}

static void sample(struct sampler *sampler)
{
    for (bool is_busy = false;;) {
        sleep_until_due(sampler, is_busy);
        is_busy = intake_drain(sampler->intake) > sampler->job.events->items[0].ring_size / 8 &&
                  has_known_pace(sampler->intake);
        consider_chase(sampler);
        consider_cut(sampler);
        consider_full_copy(sampler);
        reap_closers(sampler, WNOHANG);
        if (sampler->watched.items[SUPERVISOR].revents && !obey(sampler))
            return;
        consider_early_naming(sampler);
    }
}

static void prepare(void *context)
{
    struct sampler *sampler = context;
    sample_clock_open(&sampler->clock, &sampler->job.events->items[0].attr);
}

static int run(void *context)
{
    struct sampler *sampler = context;
    struct sampler_job *job = &sampler->job;
    access_init(&sampler->access, ask_for_opener, &job->channel);
    sampler->access.hangs = job->hangs;
    struct intake *intake = sampler->intake = intake_create(job, &sampler->access);
    sampler->readers = (struct readers){drain_promptly, ask_for_priority, sampler};
    sampler->readers.call_opener = intake->quirks.has_stale_sp;
    readers_init(&sampler->readers);
    intake->stillness.readers = &sampler->readers;
    intake->rings.time_offset = sampler->clock.own_offset;
    spans_init(&intake->spans, &intake->tracker, &intake->describer, &sampler->clock,
               job->settings->capture.keeps_times);
    sampler->next_early_naming = job->started_at + EARLY_NAMING_INTERVAL;
    map_rings(sampler);
    sample(sampler);
    reap_closers(sampler, 0);
    return STATUS_DONE;
}

static void list_descriptors(const struct sampler *sampler, number_list *fds)
{
    const struct sampler_job *job = &sampler->job;
    struct state_folder folders[MAX_STORAGE_FOLDERS];
    for (size_t i = storage_folders(job->storage, folders); i-- > 0;)
        ARRAY_PUSH(*fds, folders[i].fd);
    ARRAY_PUSH(*fds, job->channel);
    EVENTS_EACH (events, job->events)
        ARRAY_EACH (ring, events->rings)
            ARRAY_PUSH(*fds, ring->fd);
    ARRAY_EACH (event, sampler->wakeup.events)
        ARRAY_PUSH(*fds, event->fd);
}

pid_t sampler_start(const struct sampler_job *job)
{
    struct sampler sampler = {.job = *job};
    wakeup_init(&sampler.wakeup, job->events);
    number_list fds = {0};
    list_descriptors(&sampler, &fds);
    const struct worker_job worker = {"oldflame-sample", WORKER_PARSER,      &job->user, fds.items,
                                      fds.count,         .prepare = prepare, .run = run};
    pid_t child = worker_start(&worker, &sampler);
    ARRAY_FREE(fds);
    ARRAY_FREE(sampler.wakeup.events);
    return child;
}
