/* Time off the CPU. Every switch is recorded, so each wait's length is exact. Stacks cost far more,
 * and past a budget only some waits have one; the others share those of the same thread's waits of
 * about the same length, and are labelled as inferred. */
#include "agent/sampler/intake.h"
#include "compat/text.h"

enum {
    /* Each holds waits four times as long as the last, from 4 us on. */
    LENGTH_CLASSES = 10,
    SHORTEST_CLASS_BITS = 12,
    MAX_THREADS = 1 << 16,
    MAX_STACK_FRAMES = MAX_FRAMES + 1024,
};

/* Waits of one thread that are alike in kind and length. */
struct wait_class {
    struct stack_key latest; /* its node is NO_NODE until one of them had a stack */
    uint32_t owed_count;     /* of those without */
    uint64_t owed_ns;
    uint64_t last_ended_at;
    uint64_t gap_before_owed; /* from the wait that `latest` is of, to the first without a stack */
};

struct waiting_thread {
    pid_t tid;
    struct stack_key next_stack, stack; /* of the coming and the present wait, or with NO_NODE */
    uint64_t left_at;                   /* 0 while it runs */
    uint64_t counted_until;
    struct wait_class classes[2][LENGTH_CLASSES]; /* blocked, then pre-empted */
};

struct off_cpu_recorder {
    struct recorder base;
    struct window *window;
    ARRAY(struct waiting_thread *) threads;
    struct index index;
};

static void init(struct recorder *base)
{
    ((struct off_cpu_recorder *)base)->window = &base->intake->window;
}

static void free_recorder(struct recorder *base)
{
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    ARRAY_EACH (thread, recorder->threads)
        free(*thread);
    ARRAY_FREE(recorder->threads);
    index_free(&recorder->index);
}

static void forget_classes(struct waiting_thread *thread)
{
    for (int kind = 0; kind < 2; kind++)
        for (int length = 0; length < LENGTH_CLASSES; length++)
            thread->classes[kind][length] = (struct wait_class){.latest.node = NO_NODE};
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
    forget_classes(thread);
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

static void begin_wait(struct off_cpu_recorder *recorder, const struct perf_record *record)
{
    struct intake *intake = recorder->base.intake;
    struct task *task = record->tid > 0 ? intake_task_of(intake, record) : NULL;
    /* An exited thread's last switch is for good. */
    if (!task || task->has_exited || !intake_admits(intake, task))
        return;
    struct waiting_thread *thread = get_thread(recorder, task->tid);
    if (!thread) {
        recorder->window->tally.lost[LOSS_WINDOW_FULL]++;
        return;
    }
    uint32_t label_set =
        window_label_set_of(recorder->window, intake->tracker.modules.window, task);
    thread->stack = thread->next_stack;
    thread->next_stack.node = NO_NODE;
    thread->stack.label_set =
        spans_refine(&intake->spans, recorder->window, label_set, task, record->time);
    thread->stack.off_cpu_state =
        record->switched.is_preempted ? OFF_CPU_PREEMPTED : OFF_CPU_BLOCKED;
    thread->stack.event = recorder->base.event;
    thread->left_at = thread->counted_until = record->time;
}

static void pay(struct window *window, struct wait_class *class)
{
    if (!class->owed_count)
        return;
    struct stack_key key = class->latest;
    if (key.node == NO_NODE) {
        key.node = window_marker(window, FILE_TRUNCATED);
        key.completeness = STACK_TRUNCATED;
    } else {
        bool is_whole = key.completeness == STACK_WHOLE || key.completeness == STACK_INFERRED;
        key.completeness = is_whole ? STACK_INFERRED : STACK_INFERRED_IN_PART;
    }
    window_add(window, key, class->owed_count, class->owed_ns);
    class->owed_count = 0;
    class->owed_ns = 0;
}

static void count_until(struct off_cpu_recorder *recorder, struct waiting_thread *thread,
                        uint64_t time)
{
    if (time <= thread->counted_until)
        return;
    int bits = 63 - __builtin_clzll((time - thread->left_at) >> SHORTEST_CLASS_BITS | 1);
    struct wait_class *class = &thread->classes[thread->stack.off_cpu_state == OFF_CPU_PREEMPTED]
                                               [MIN(bits / 2, LENGTH_CLASSES - 1)];
    uint64_t length = time - thread->counted_until;
    thread->counted_until = time;
    /* A wait may borrow another's stack, but not its span. */
    if (class->latest.label_set != thread->stack.label_set)
        pay(recorder->window, class);
    /* Waits without a stack take that of their nearer neighbour in time. The budget tends to come
     * back only once a storm is over, when the thread is doing something else. */
    uint64_t gap = thread->left_at - MIN(class->last_ended_at, thread->left_at);
    class->last_ended_at = time;
    if (!class->owed_count)
        class->gap_before_owed = gap;
    else if (thread->stack.node != NO_NODE && class->latest.node != NO_NODE &&
             gap > class->gap_before_owed)
        pay(recorder->window, class);
    class->latest.label_set = thread->stack.label_set;
    if (thread->stack.node != NO_NODE || class->latest.node == NO_NODE)
        class->latest = thread->stack;
    if (thread->stack.node == NO_NODE) {
        class->owed_count++;
        class->owed_ns += length;
    } else {
        window_add(recorder->window, thread->stack, 1, length);
        pay(recorder->window, class);
    }
}

static void end_wait(struct off_cpu_recorder *recorder, const struct perf_record *record)
{
    struct waiting_thread *thread = find_thread(recorder, record->tid);
    if (!thread || !thread->left_at)
        return;
    count_until(recorder, thread, record->time);
    thread->left_at = 0;
    recorder->base.intake->progress->held.samples++;
}

static void forget_wait(struct waiting_thread *thread)
{
    if (thread) {
        thread->left_at = 0;
        thread->next_stack.node = NO_NODE;
    }
}

static void take(struct recorder *base, const struct ring *ring, const struct perf_record *record)
{
    (void)ring;
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    if (record->type == PERF_RECORD_SAMPLE) {
        take_stack(recorder, record);
    } else if (record->type == PERF_RECORD_SWITCH) {
        (record->switched.is_out ? begin_wait : end_wait)(recorder, record);
    } else if (record->type == PERF_RECORD_FORK) {
        /* What is left under this number is of an earlier thread. */
        forget_wait(find_thread(recorder, record->tid));
    } else if (record->type == PERF_RECORD_EXIT && record->pid > 0) {
        /* Makes it known to the tracker, which would take a stranger for one that lives. */
        intake_task_of(base->intake, record);
    } else if (record->type == PERF_RECORD_LOST) {
        /* Any thread may have come and gone unseen. */
        ARRAY_EACH (thread, recorder->threads)
            forget_wait(*thread);
    }
}

static void settle(struct recorder *base)
{
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    const struct tasks *tasks = &base->intake->tracker.tasks;
    int64_t now = base->intake->tracker.now;
    ARRAY_EACH (each, recorder->threads) {
        struct waiting_thread *thread = *each;
        const struct task *task = tasks_find(tasks, thread->tid);
        if (!task || task->has_exited)
            thread->left_at = 0;
        if (thread->left_at)
            count_until(recorder, thread, (uint64_t)now);
        for (int kind = 0; kind < 2; kind++)
            for (int length = 0; length < LENGTH_CLASSES; length++)
                pay(recorder->window, &thread->classes[kind][length]);
    }
}

static void copy_stack(struct off_cpu_recorder *recorder, const struct window *old,
                       struct stack_key *stack, bool keeps_named_frames)
{
    struct modules *modules = &recorder->base.intake->tracker.modules;
    static struct frame frames[MAX_STACK_FRAMES];
    stack->label_set = window_copy_label_set(recorder->window, old, stack->label_set);
    if (stack->node == NO_NODE)
        return;
    size_t count = window_frames(old, stack->node, frames);
    for (struct frame *frame = frames; frame < frames + count; frame++) {
        struct module *module = modules_get(modules, frame->file);
        if (module)
            module->last_window = modules->window;
        if (!keeps_named_frames && named_mapping(frame->file))
            frame->address = 0; /* no function */
    }
    stack->node = window_extend(recorder->window, ROOT_NODE, frames, count);
}

/* Keeps the threads that are still waiting, with their stacks. */
static void carry_over(struct recorder *base, const struct window *last, bool keeps_named_frames)
{
    struct off_cpu_recorder *recorder = (struct off_cpu_recorder *)base;
    size_t count = recorder->threads.count;
    recorder->threads.count = 0;
    index_free(&recorder->index);
    for (size_t i = 0; i < count; i++) {
        struct waiting_thread *thread = recorder->threads.items[i];
        if (!thread->left_at) {
            free(thread);
            continue;
        }
        copy_stack(recorder, last, &thread->stack, keeps_named_frames);
        thread->next_stack.node = NO_NODE;
        forget_classes(thread);
        add_thread(recorder, thread);
    }
}

static bool means_preemption(const struct profile *profile, const struct profile_location *location)
{
    static const char *const ways[] = {"schedule_user",  "retint_careful",    "sysret_careful",
                                       "int_careful",    "paranoid_schedule", "__cond_resched",
                                       "_cond_resched",  "preempt_schedule",  "sys_sched_yield",
                                       "SyS_sched_yield"};
    if (!location->line_count || location->mapping == PROFILE_NONE ||
        strcmp(profile_text(profile, profile->mappings.items[location->mapping].filename),
               MAPPING_KERNEL) != 0)
        return false;
    uint32_t function = profile->lines.items[location->first_line].function;
    const char *name = profile_text(profile, profile->functions.items[function].name);
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        if (text_after(name, ways[i]))
            return true;
    return false;
}

/* RHEL 7 does not say why a thread left the CPU, but the names in its kernel stack do. */
static void label_preemptions(const struct recorder *recorder, struct profile *profile)
{
    enum {
        FRAMES_SEARCHED = 6
    };
    const uint32_t key = profile_string(profile, LABEL_STATE);
    const uint32_t preempted = profile_string(profile, off_cpu_state_names[OFF_CPU_PREEMPTED]);
    ARRAY(struct profile_label) labels = {0};
    ARRAY_EACH (sample, profile->samples) {
        bool is_preempted = false;
        for (size_t i = 0; i < MIN(sample->frame_count, FRAMES_SEARCHED); i++)
            is_preempted |= means_preemption(
                profile, &profile->locations.items[profile->frames.items[sample->first_frame + i]]);
        if (!is_preempted || !profile_values(profile, sample)[1 + recorder->event])
            continue;
        struct profile_label_set set = profile->label_sets.items[sample->label_set];
        labels.count = 0;
        for (size_t i = 0; i < set.label_count; i++) {
            struct profile_label label = profile->labels.items[set.first_label + i];
            label.text = label.key == key ? preempted : label.text;
            ARRAY_PUSH(labels, label);
        }
        sample->label_set = profile_label_set(profile, labels.items, labels.count);
    }
    ARRAY_FREE(labels);
}

const struct recorder_ops off_cpu_recorder = {.size = sizeof(struct off_cpu_recorder),
                                              .init = init,
                                              .free = free_recorder,
                                              .take = take,
                                              .after_drain = recorder_pace_dense,
                                              .settle = settle,
                                              .carry_over = carry_over,
                                              .finish = label_preemptions};
