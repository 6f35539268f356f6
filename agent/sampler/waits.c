#include "agent/sampler/waits.h"

#include "compat/channel.h"
#include "compat/clock.h"
#include "compat/text.h"

enum {
    /* Each holds waits four times as long as the last, from 4 us on. */
    LENGTH_CLASSES = 10,
    SHORTEST_CLASS_BITS = 12,
    MAX_THREADS = 1 << 16,
    MAX_STACK_FRAMES = MAX_FRAMES + 1024,
    /* Stacks are taken again once this share of a second's budget has come back. */
    RESTART_SHARE = 8,
};

/* Waits of one thread that are alike in kind and length. */
struct class
{
    struct stack_key latest; /* its node is NO_NODE until one of them had a stack */
    uint32_t owed_count;     /* of those without */
    uint64_t owed_ns;
};

struct thread {
    pid_t tid;
    struct stack_key next_stack, stack; /* of the coming and the present wait, or with NO_NODE */
    uint64_t left_at;                   /* 0 while it runs */
    uint64_t counted_until;
    struct class classes[2][LENGTH_CLASSES]; /* blocked, then pre-empted */
};

struct waits {
    struct window *window;
    int channel; /* to the supervisor, which alone may steer events */
    ARRAY(struct thread *) threads;
    struct index index;
    int64_t allowance; /* nanoseconds saved up, of which each stack spends `stack_cost` */
    int64_t stack_cost, paced_at;
    bool takes_stacks;
};

static void take_stacks(struct waits *waits, bool is_on)
{
    uint32_t kind = is_on ? REPORT_WANTS_STACKS : REPORT_HAS_ENOUGH_STACKS;
    waits->takes_stacks = is_on;
    channel_send(waits->channel, &kind, sizeof kind, -1);
}

struct waits *waits_create(struct window *window, const struct sampler_job *job)
{
    const struct events *stacks = job->events->stacks;
    struct waits *waits = NEW(struct waits);
    *waits = (struct waits){.window = window,
                            .channel = job->channel,
                            .allowance = NS_PER_SECOND,
                            .stack_cost = stacks->period_ns / (int64_t)stacks->rings.count,
                            .paced_at = monotonic_ns()};
    take_stacks(waits, true);
    return waits;
}

void waits_destroy(struct waits *waits)
{
    if (!waits)
        return;
    ARRAY_EACH (thread, waits->threads)
        free(*thread);
    ARRAY_FREE(waits->threads);
    index_free(&waits->index);
    free(waits);
}

static void forget_classes(struct thread *thread)
{
    for (int kind = 0; kind < 2; kind++)
        for (int length = 0; length < LENGTH_CLASSES; length++)
            thread->classes[kind][length] = (struct class){.latest.node = NO_NODE};
}

static void add_thread(struct waits *waits, struct thread *thread)
{
    index_insert(&waits->index, hash_mix(0, (uint64_t)thread->tid), (uint32_t)waits->threads.count);
    ARRAY_PUSH(waits->threads, thread);
}

static struct thread *find_thread(const struct waits *waits, pid_t tid)
{
    INDEX_EACH_MATCH (match, &waits->index, hash_mix(0, (uint64_t)tid))
        if (waits->threads.items[match.id]->tid == tid)
            return waits->threads.items[match.id];
    return NULL;
}

static struct thread *get_thread(struct waits *waits, pid_t tid)
{
    struct thread *thread = find_thread(waits, tid);
    if (thread || waits->threads.count == MAX_THREADS)
        return thread;
    thread = NEW(struct thread);
    thread->tid = tid;
    thread->next_stack.node = NO_NODE;
    forget_classes(thread);
    add_thread(waits, thread);
    return thread;
}

void waits_take_stack(struct waits *waits, pid_t tid, struct stack_key stack)
{
    struct thread *thread = tid ? get_thread(waits, tid) : NULL;
    if (thread)
        thread->next_stack = stack;
    waits->allowance -= waits->stack_cost;
}

void waits_leave(struct waits *waits, pid_t tid, uint64_t time, uint32_t subject, bool is_preempted)
{
    struct thread *thread = get_thread(waits, tid);
    if (!thread) {
        waits->window->tally.lost[LOSS_WINDOW_FULL]++;
        return;
    }
    thread->stack = thread->next_stack;
    thread->next_stack.node = NO_NODE;
    thread->stack.subject = subject;
    thread->stack.wait = is_preempted ? WAIT_PREEMPTED : WAIT_BLOCKED;
    thread->left_at = thread->counted_until = time;
}

static void pay(struct window *window, struct class *class)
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

static void count_until(struct waits *waits, struct thread *thread, uint64_t time)
{
    if (time <= thread->counted_until)
        return;
    int bits = 63 - __builtin_clzll((time - thread->left_at) >> SHORTEST_CLASS_BITS | 1);
    struct class *class =
        &thread
             ->classes[thread->stack.wait == WAIT_PREEMPTED][LESSER(bits / 2, LENGTH_CLASSES - 1)];
    uint64_t length = time - thread->counted_until;
    thread->counted_until = time;
    /* A wait may borrow another's stack, but not its span. */
    if (class->latest.subject != thread->stack.subject)
        pay(waits->window, class);
    class->latest.subject = thread->stack.subject;
    if (thread->stack.node != NO_NODE || class->latest.node == NO_NODE)
        class->latest = thread->stack;
    if (thread->stack.node == NO_NODE) {
        class->owed_count++;
        class->owed_ns += length;
    } else {
        window_add(waits->window, thread->stack, 1, length);
        pay(waits->window, class);
    }
}

bool waits_return(struct waits *waits, pid_t tid, uint64_t time)
{
    struct thread *thread = find_thread(waits, tid);
    if (!thread || !thread->left_at)
        return false;
    count_until(waits, thread, time);
    thread->left_at = 0;
    return true;
}

void waits_doubt_all(struct waits *waits)
{
    ARRAY_EACH (thread, waits->threads) {
        (*thread)->left_at = 0;
        (*thread)->next_stack.node = NO_NODE;
    }
}

void waits_pace(struct waits *waits, int64_t now)
{
    waits->allowance = LESSER(waits->allowance + now - waits->paced_at, NS_PER_SECOND);
    waits->paced_at = now;
    bool can_afford = waits->allowance > (waits->takes_stacks ? 0 : NS_PER_SECOND / RESTART_SHARE);
    if (can_afford != waits->takes_stacks)
        take_stacks(waits, can_afford);
}

void waits_settle(struct waits *waits, const struct tasks *tasks, int64_t now)
{
    ARRAY_EACH (each, waits->threads) {
        struct thread *thread = *each;
        const struct task *task = tasks_find(tasks, thread->tid);
        if (!task || task->has_exited)
            thread->left_at = 0;
        if (thread->left_at)
            count_until(waits, thread, (uint64_t)now);
        for (int kind = 0; kind < 2; kind++)
            for (int length = 0; length < LENGTH_CLASSES; length++)
                pay(waits->window, &thread->classes[kind][length]);
    }
}

static void carry_over(struct waits *waits, const struct window *old, struct stack_key *stack,
                       struct modules *modules, bool keeps_named_frames)
{
    static struct frame frames[MAX_STACK_FRAMES];
    stack->subject = window_copy_subject(waits->window, old, stack->subject);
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
    stack->node = window_extend(waits->window, ROOT_NODE, frames, count);
}

void waits_next_window(struct waits *waits, struct modules *modules, bool keeps_named_frames)
{
    struct window old = *waits->window;
    *waits->window = (struct window){0};
    size_t count = waits->threads.count;
    waits->threads.count = 0;
    index_free(&waits->index);
    for (size_t i = 0; i < count; i++) {
        struct thread *thread = waits->threads.items[i];
        if (!thread->left_at) {
            free(thread);
            continue;
        }
        carry_over(waits, &old, &thread->stack, modules, keeps_named_frames);
        thread->next_stack.node = NO_NODE;
        forget_classes(thread);
        add_thread(waits, thread);
    }
    window_free(&old);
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

void label_preemptions(struct profile *profile)
{
    enum {
        FRAMES_SEARCHED = 6
    };
    const uint32_t key = profile_string(profile, LABEL_STATE);
    const uint32_t preempted = profile_string(profile, wait_names[WAIT_PREEMPTED]);
    ARRAY(struct profile_label) labels = {0};
    ARRAY_EACH (sample, profile->samples) {
        bool is_preempted = false;
        for (size_t i = 0; i < LESSER(sample->frame_count, FRAMES_SEARCHED); i++)
            is_preempted |= means_preemption(
                profile, &profile->locations.items[profile->frames.items[sample->first_frame + i]]);
        if (!is_preempted)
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
