/* Time off the CPU. Every switch is recorded, so each wait's length is exact. Stacks cost far more,
 * and past a budget only some waits have one; the others share those of the same thread's waits of
 * about the same length, and are labelled as inferred. Threads that do not switch, and long waits
 * without a stack, are read from /proc.
 *
 * Where switches are too many to record, the waits of each slice stand for those of the pause
 * before it, and the threads that did not switch in it are read from /proc in turns. */
#include "agent/sampler/backoff.h"
#include "agent/sampler/blocked.h"
#include "agent/sampler/wait_classes.h"
#include "agent/sampler/wait_labels.h"
#include "compat/clock.h"

/* Reading /proc takes turns with the rings. */
#define READING_TIME (5 * NS_PER_MS)
#define READING_PAUSE (5 * NS_PER_MS)
#define LONG_WAIT (200 * NS_PER_MS)
#define LEAST_SEARCH_INTERVAL (10 * NS_PER_SECOND)
/* In nanoseconds. A switch makes two records. */
#define COST_OF_RECORD 1000
#define COST_OF_READING 60000

enum {
    READINGS_EACH_SLICE = 8,
    MAX_THREADS = 1 << 16,
};

struct waiting_thread {
    pid_t tid;
    struct stack_key next_stack, stack; /* of the coming and the present wait, or with NO_NODE */
    uint64_t left_at;                   /* 0 while it runs */
    uint64_t counted_until;
    uint64_t known_at; /* when a record or /proc last told what it was doing */
    uint64_t read_at;  /* when /proc was asked of the present wait, or 0 */
    bool has_switched; /* since `unseen_since` */
    struct wait_classes classes;
};

struct off_cpu_recorder {
    struct recorder base;
    struct window *window;
    ARRAY(struct waiting_thread *) threads;
    struct index index;

    /* A thread without a record since then has been running or blocked all along. 0 once the search
     * for those is over. */
    int64_t unseen_since;
    struct thread_walk search;
    bool is_searching;
    int64_t next_search, next_reading;

    struct backoff backoff;
    size_t next_to_check;
};

static void init(struct recorder *base)
{
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    const struct intake *intake = base->intake;
    recorder->window = &base->intake->window;
    backoff_init(&recorder->backoff, base);
    if (intake->target->kind != TARGET_COMMAND || intake->progress->has_seen_exec)
        recorder->unseen_since = intake_window_began(intake);
}

static void free_recorder(struct recorder *base)
{
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    ARRAY_EACH (thread, recorder->threads)
        free(*thread);
    ARRAY_FREE(recorder->threads);
    index_free(&recorder->index);
    thread_walk_free(&recorder->search);
}

static void add_thread(struct off_cpu_recorder *recorder, struct waiting_thread *thread)
{
    index_insert(&recorder->index, hash_mix(0, (uint64_t)thread->tid),
                 (uint32_t)recorder->threads.count);
    ARRAY_PUSH(recorder->threads, thread);
}

static struct waiting_thread *find_thread(const struct off_cpu_recorder *recorder, pid_t tid)
{
    INDEX_EACH_MATCH (match, &recorder->index, hash_mix(0, (uint64_t)tid))
        if (recorder->threads.items[match.id]->tid == tid)
            return recorder->threads.items[match.id];
    return NULL;
}

static struct waiting_thread *get_thread(struct off_cpu_recorder *recorder, pid_t tid)
{
    struct waiting_thread *thread = find_thread(recorder, tid);
    if (thread || recorder->threads.count == MAX_THREADS)
        return thread;
    thread = NEW(struct waiting_thread);
    thread->tid = tid;
    thread->next_stack.node = NO_NODE;
    wait_classes_init(&thread->classes);
    add_thread(recorder, thread);
    return thread;
}

/* The stack of a thread that is about to leave the CPU. */
static void take_stack(struct off_cpu_recorder *recorder, const struct perf_record *record)
{
    struct intake *intake = recorder->base.intake;
    struct task *task = intake_task_of(intake, record);
    struct waiting_thread *thread =
        task && intake_admits(intake, task) ? get_thread(recorder, task->tid) : NULL;
    if (thread)
        thread->next_stack = intake_stack_of(intake, task, record);
    recorder_spend_dense(&recorder->base);
}

static void start_waiting(struct off_cpu_recorder *recorder, struct waiting_thread *thread,
                          struct task *task, uint64_t time)
{
    const struct intake *intake = recorder->base.intake;
    thread->stack = thread->next_stack;
    thread->next_stack.node = NO_NODE;
    thread->stack.label_set =
        window_label_set_of(recorder->window, intake->tracker.modules.window, task);
    thread->stack.off_cpu_state = OFF_CPU_BLOCKED;
    thread->stack.event = recorder->base.event;
    thread->left_at = thread->counted_until = time;
    thread->read_at = 0;
}

/* NULL unless the record's thread belongs in the profile. */
static struct task *switching_task(struct intake *intake, const struct perf_record *record)
{
    struct task *task = record->tid > 0 ? intake_task_of(intake, record) : NULL;
    /* An exited thread's last switch is for good. */
    return task && !task->has_exited && intake_admits(intake, task) ? task : NULL;
}

/* Returns the thread, if nothing is known of it since `unseen_since`. */
static struct waiting_thread *unseen_thread(struct off_cpu_recorder *recorder,
                                            const struct task *task)
{
    if (!task || (int64_t)task->forked_at >= recorder->unseen_since)
        return NULL;
    struct waiting_thread *thread = get_thread(recorder, task->tid);
    return thread && !thread->has_switched && !thread->left_at ? thread : NULL;
}

static void count_until(struct off_cpu_recorder *recorder, struct waiting_thread *thread,
                        uint64_t time)
{
    if (time <= thread->counted_until)
        return;
    wait_classes_count(&thread->classes, recorder->base.intake, thread->stack, thread->left_at,
                       thread->counted_until, time);
    thread->counted_until = time;
}

/* Whether the last pause came after all that we know of it. */
static bool may_have_switched_unseen(const struct off_cpu_recorder *recorder,
                                     const struct waiting_thread *thread)
{
    return (int64_t)thread->known_at < recorder->backoff.last.began_at;
}

static void begin_wait(struct off_cpu_recorder *recorder, const struct perf_record *record)
{
    struct intake *intake = recorder->base.intake;
    struct task *task = switching_task(intake, record);
    if (!task)
        return;
    struct waiting_thread *thread = get_thread(recorder, task->tid);
    if (!thread) {
        recorder->window->tally.lost[LOSS_WINDOW_FULL]++;
        return;
    }
    if (thread->left_at && may_have_switched_unseen(recorder, thread))
        count_until(recorder, thread, (uint64_t)recorder->backoff.last.began_at);
    start_waiting(recorder, thread, task,
                  (uint64_t)backoff_stretch(&recorder->backoff, (int64_t)record->time));
    thread->has_switched = true;
    thread->known_at = record->time;
    thread->stack.label_set = spans_refine(&intake->spans, recorder->window,
                                           thread->stack.label_set, task, record->time, 0);
    if (record->switched.is_preempted)
        thread->stack.off_cpu_state = OFF_CPU_PREEMPTED;
}

static void end_wait(struct off_cpu_recorder *recorder, const struct perf_record *record)
{
    struct intake *intake = recorder->base.intake;
    struct waiting_thread *thread = find_thread(recorder, record->tid);
    if (recorder->unseen_since && !(thread && thread->left_at)) {
        struct task *task = switching_task(intake, record);
        if ((thread = unseen_thread(recorder, task)))
            start_waiting(recorder, thread, task,
                          (uint64_t)MAX(recorder->unseen_since, intake_window_began(intake)));
    }
    if (thread && !thread->left_at && may_have_switched_unseen(recorder, thread)) {
        struct task *task = switching_task(intake, record);
        thread->next_stack.node = NO_NODE;
        if (task)
            start_waiting(recorder, thread, task, (uint64_t)recorder->backoff.last.began_at);
    }
    if (!thread || !thread->left_at)
        return;
    if (may_have_switched_unseen(recorder, thread))
        thread->stack.completeness = completeness_if_borrowed(thread->stack.completeness);
    thread->known_at = record->time;
    if (record->time < thread->read_at)
        thread->stack.node = NO_NODE; /* it was read of a later wait */
    count_until(recorder, thread,
                (uint64_t)backoff_stretch(&recorder->backoff, (int64_t)record->time));
    thread->left_at = 0;
    thread->has_switched = true;
    intake->progress->held.samples++;
}

static void forget_wait(struct waiting_thread *thread, bool has_switched)
{
    if (thread) {
        thread->left_at = 0;
        thread->next_stack.node = NO_NODE;
        thread->has_switched = has_switched;
    }
}

/* Any thread may have come and gone unseen. */
static void take_loss(struct off_cpu_recorder *recorder, const struct perf_record *record)
{
    ARRAY_EACH (thread, recorder->threads)
        forget_wait(*thread, false);
    recorder->unseen_since = (int64_t)record->time;
    recorder->is_searching = false;
}

static void take(struct recorder *base, const struct ring *ring, const struct perf_record *record)
{
    (void)ring;
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    if (record->type == PERF_RECORD_SWITCH)
        backoff_spend(&recorder->backoff, COST_OF_RECORD);
    if (record->type == PERF_RECORD_LOST)
        take_loss(recorder, record);
    else if (backoff_was_paused_at(&recorder->backoff, (int64_t)record->time))
        return;
    else if (record->type == PERF_RECORD_SAMPLE)
        take_stack(recorder, record);
    else if (record->type == PERF_RECORD_SWITCH)
        (record->switched.is_out ? begin_wait : end_wait)(recorder, record);
}

static void take_side_band(struct recorder *base, const struct perf_record *record)
{
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    /* What is left under this number is of an earlier thread. One that starts in a pause may never
     * show otherwise. */
    if (record->type == PERF_RECORD_FORK)
        forget_wait(backoff_was_paused_at(&recorder->backoff, (int64_t)record->time)
                        ? get_thread(recorder, record->tid)
                        : find_thread(recorder, record->tid),
                    true);
    /* Makes it known to the tracker, which would take a stranger for one that lives. */
    if (record->type == PERF_RECORD_EXIT && record->pid > 0)
        intake_task_of(base->intake, record);
}

static void take_blocked_stack(struct waiting_thread *thread, struct stack_key stack)
{
    thread->stack.node = stack.node;
    thread->stack.completeness = stack.completeness;
    thread->known_at = thread->read_at = (uint64_t)monotonic_ns();
}

static void search_on(struct off_cpu_recorder *recorder, int64_t deadline)
{
    struct intake *intake = recorder->base.intake;
    /* It ends a drain late, once those that woke as it passed them have shown that. */
    if (thread_walk_has_ended(&recorder->search)) {
        recorder->is_searching = false;
        recorder->unseen_since = 0;
    }
    while (!thread_walk_has_ended(&recorder->search) && monotonic_ns() < deadline) {
        struct task *task = thread_walk_step(&recorder->search, intake);
        struct waiting_thread *thread = unseen_thread(recorder, task);
        struct stack_key stack;
        if (!thread || !read_blocked_stack(intake, task, &stack))
            continue;
        start_waiting(recorder, thread, task,
                      (uint64_t)MAX(recorder->unseen_since, intake_window_began(intake)));
        take_blocked_stack(thread, stack);
    }
}

/* Returns whether it got through them all. */
static bool read_long_waits(struct off_cpu_recorder *recorder, int64_t deadline)
{
    struct intake *intake = recorder->base.intake;
    ARRAY_EACH (each, recorder->threads) {
        struct waiting_thread *thread = *each;
        if (!thread->left_at || thread->stack.node != NO_NODE || thread->read_at ||
            intake->tracker.now - (int64_t)thread->left_at < LONG_WAIT)
            continue;
        if (monotonic_ns() >= deadline)
            return false;
        struct task *task = tasks_find(&intake->tracker.tasks, thread->tid);
        struct stack_key stack = {NO_NODE};
        if (task)
            read_blocked_stack(intake, task, &stack);
        take_blocked_stack(thread, stack);
    }
    return true;
}

/* What it does now stands for all the time since the pause began. */
static void check_thread(struct off_cpu_recorder *recorder, struct waiting_thread *thread)
{
    struct intake *intake = recorder->base.intake;
    struct task *task = tasks_find(&intake->tracker.tasks, thread->tid);
    const uint64_t since = (uint64_t)recorder->backoff.last.began_at;
    struct stack_key stack;
    if (!task || task->has_exited || !intake_admits(intake, task))
        return;
    backoff_spend(&recorder->backoff, COST_OF_READING);
    if (thread->left_at)
        count_until(recorder, thread, since);
    thread->left_at = 0;
    thread->next_stack.node = NO_NODE;
    thread->known_at = (uint64_t)intake->tracker.now;
    if (!read_blocked_stack(intake, task, &stack))
        return;
    start_waiting(recorder, thread, task, MAX(since, thread->counted_until));
    take_blocked_stack(thread, stack);
}

static void check_silent_threads(struct off_cpu_recorder *recorder)
{
    size_t checked = 0;
    for (size_t i = 0; i < recorder->threads.count && checked < READINGS_EACH_SLICE; i++) {
        struct waiting_thread *thread =
            recorder->threads.items[recorder->next_to_check++ % recorder->threads.count];
        if (may_have_switched_unseen(recorder, thread)) {
            check_thread(recorder, thread);
            checked++;
        }
    }
}

static void after_drain(struct recorder *base)
{
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    struct intake *intake = base->intake;
    int64_t now = intake->tracker.now;
    struct backoff *backoff = &recorder->backoff;
    bool has_slice_ended = backoff_pace(backoff);
    if (backoff->is_paused)
        recorder_switch_dense(base, false);
    else
        recorder_pace_dense(base);
    if (has_slice_ended || (!backoff->is_paused && now > backoff->last.ended_at + backoff->slice &&
                            backoff->last.ended_at > backoff->last.began_at))
        check_silent_threads(recorder);
    if (now < recorder->next_reading ||
        !__atomic_load_n(&intake->progress->is_sampling, __ATOMIC_ACQUIRE))
        return;
    if (recorder->unseen_since && !recorder->is_searching && now >= recorder->next_search) {
        thread_walk_begin(&recorder->search, intake);
        recorder->is_searching = true;
        recorder->next_search = now + LEAST_SEARCH_INTERVAL;
    }
    int64_t deadline = monotonic_ns() + READING_TIME;
    if (recorder->is_searching)
        search_on(recorder, deadline);
    bool is_done = read_long_waits(recorder, deadline) && !recorder->is_searching;
    recorder->next_reading = monotonic_ns() + (is_done ? LONG_WAIT : READING_PAUSE);
}

static int64_t next_drain(const struct recorder *base)
{
    const struct off_cpu_recorder *recorder = (const struct off_cpu_recorder *)base;
    return MIN(MAX(recorder->next_reading, base->intake->tracker.now + READING_PAUSE),
               backoff_next_drain(&recorder->backoff));
}

static void settle(struct recorder *base)
{
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    const struct tasks *tasks = &base->intake->tracker.tasks;
    int64_t now = backoff_stretch(&recorder->backoff, base->intake->tracker.now);
    /* The next slice stands only for the rest of this pause. */
    if (backoff_was_paused_at(&recorder->backoff, base->intake->tracker.now))
        recorder->backoff.last.began_at = now;
    ARRAY_EACH (each, recorder->threads) {
        struct waiting_thread *thread = *each;
        const struct task *task = tasks_find(tasks, thread->tid);
        if (!task || task->has_exited)
            thread->left_at = 0;
        /* Of one that has only just been found, a record may be waiting in the rings. */
        if (thread->left_at && (thread->has_switched || (int64_t)thread->read_at <= now))
            count_until(recorder, thread, (uint64_t)now);
        wait_classes_settle(&thread->classes, base->intake);
    }
}

/* Keeps the threads that are still waiting, with their stacks. Where there are pauses the others
 * stay too, since they may begin to wait unseen. */
static void carry_over(struct recorder *base, const struct window *last, bool keeps_named_frames)
{
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    size_t count = recorder->threads.count;
    const bool has_paused = recorder->backoff.last.began_at != 0;
    recorder->threads.count = 0;
    index_free(&recorder->index);
    for (size_t i = 0; i < count; i++) {
        struct waiting_thread *thread = recorder->threads.items[i];
        if (!thread->left_at &&
            !(has_paused && tasks_find(&base->intake->tracker.tasks, thread->tid))) {
            free(thread);
            continue;
        }
        if (!thread->left_at)
            thread->stack = (struct stack_key){NO_NODE};
        if (!keeps_named_frames && thread->read_at) {
            thread->stack.node = NO_NODE; /* to be read again */
            thread->read_at = 0;
        }
        if (thread->left_at)
            intake_carry_over(base->intake, last, keeps_named_frames, &thread->stack);
        thread->next_stack.node = NO_NODE;
        wait_classes_init(&thread->classes);
        add_thread(recorder, thread);
    }
}

const struct recorder_ops off_cpu_recorder = {.size = sizeof(struct off_cpu_recorder),
                                              .init = init,
                                              .free = free_recorder,
                                              .take = take,
                                              .take_side_band = take_side_band,
                                              .after_drain = after_drain,
                                              .next_drain = next_drain,
                                              .settle = settle,
                                              .carry_over = carry_over,
                                              .finish = label_waits};
