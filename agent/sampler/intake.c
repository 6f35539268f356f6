#include "agent/sampler/intake.h"

#include <malloc.h>

#include "agent/closer/module_files.h"
#include "agent/sampler/user_side.h"
#include "agent/tracking/guard.h"
#include "compat/clock.h"

#define CENSUS_INTERVAL (30 * NS_PER_SECOND)
#define MAX_KERNEL_FRAMES 512
#define MMAP_THRESHOLD (512 * KIB)
#define TRIM_THRESHOLD (2 * MIB)

/* glibc would raise its threshold as the first window is freed. Later windows would then grow by
 * copying, and leave holes in the heap. */
static void keep_large_arrays_off_heap(void)
{
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD);
}

static void begin_window(struct intake *intake, int64_t time)
{
    intake->window_began = time;
    intake->unix_offset = intake->tracker.unix_now - intake->tracker.now;
}

struct intake *intake_create(const struct sampler_job *job, struct access *access)
{
    const struct settings *settings = job->settings;
    const struct events *first = job->events->items;
    bool needs_filter = event_set_needs_filter(job->events);
    keep_large_arrays_off_heap();
    struct intake *intake = NEW(struct intake);
    rings_init(&intake->rings, &first->attr);
    tracker_init(&intake->tracker, access, debug_files_of(job->storage->symbolizer),
                 &intake->rings);
    intake->tracker.unwinder.uses_frame_pointers = settings->capture.unwind != UNWIND_DWARF;
    intake->stillness.rings = &intake->rings;
    if (!settings->capture.skips_runtimes)
        runtime_host_init(&intake->runtimes, &intake->tracker, &intake->stillness);
    if (events_lose_syscall_stacks(first))
        intake->live_stacks.needed_at = intake->tracker.now;
    intake->describer =
        (struct describer){access, &settings->labels, needs_filter ? job->target : NULL};
    intake->deep = deep_create(&intake->tracker, &intake->window, first->period_ns);
    stack_gaps_init(&intake->stack_gaps, &intake->tracker);
    begin_window(intake, job->started_at);
    intake->window.keeps_tids = event_list_has(&job->events->chosen, EVENT_WALL);
    intake->target = job->target;
    intake->tracker.sees_bystanders = needs_filter && job->target->pids.count;
    intake->describer.has_missed_forks = job->progress->has_had_sampler;
    job->progress->has_had_sampler = true;
    intake->progress = job->progress;
    intake->max_cpu = settings->budget.cpu_share;
    intake->quirks = first->quirks;
    intake->sees_whole_host = is_in_first_pid_namespace();
    intake->next_census = intake->tracker.now + CENSUS_INTERVAL;
    ARRAY_EACH (pid, job->target->pids) {
        struct task *task = tasks_get(&intake->tracker.tasks, *pid, *pid);
        task->process->is_target = true;
        if (job->target->kind == TARGET_PROCESSES)
            tracker_preload(&intake->tracker, task);
    }
    if (job->target->given_count) {
        pid_t pid = job->target->pids.items[0];
        intake->first_task =
            (struct task){.tid = pid,
                          .process = process_hold(tasks_find(&intake->tracker.tasks, pid)->process),
                          .is_named = true};
        if (job->target->kind == TARGET_PROCESSES)
            intake_admits(intake, &intake->first_task);
    }
    for (size_t event = 0; event < job->events->count; event++)
        ARRAY_PUSH(intake->recorders, recorder_create(intake, job, (uint8_t)event));
    return intake;
}

void intake_add_ring(struct intake *intake, const struct events *events, int cpu, void *memory)
{
    struct ring *ring = rings_add(&intake->rings, memory, events->ring_size);
    ring->attr = &events->attr;
    ring->cpu = cpu;
    ring->may_overflow = event_is_dense(events->kind);
    ARRAY_EACH (recorder, intake->recorders)
        for (const struct events *own = (*recorder)->events; own; own = own->dense)
            if (own == events)
                ARRAY_PUSH(intake->recorder_of_ring, *recorder);
    assert(intake->recorder_of_ring.count == intake->rings.all.count);
}

void intake_destroy(struct intake *intake)
{
    deep_destroy(intake->deep);
    ARRAY_EACH (recorder, intake->recorders)
        recorder_destroy(*recorder);
    ARRAY_FREE(intake->recorders);
    ARRAY_FREE(intake->recorder_of_ring);
    live_stacks_free(&intake->live_stacks);
    outer_stacks_free(&intake->outer_stacks);
    window_free(&intake->window);
    process_release(intake->first_task.process);
    tracker_free(&intake->tracker);
    runtime_host_free(&intake->runtimes);
    rings_free(&intake->rings);
    free(intake);
}

static uint32_t add_kernel_frames(struct window *window, uint32_t node,
                                  const struct perf_sample *sample)
{
    if (!sample->is_in_kernel)
        return node;
    struct frame frames[MAX_KERNEL_FRAMES];
    frames[0] = (struct frame){sample->ip, FILE_KERNEL};
    size_t count = 1;
    for (; count < MIN(sample->kernel_chain.count, COUNT_OF(frames)); count++)
        frames[count] = (struct frame){sample->kernel_chain.items[count] - 1, FILE_KERNEL};
    return window_extend(window, node, frames, count);
}

static void count_end(struct intake *intake)
{
    const struct walk *walk = &intake->walk;
    struct module *module =
        walk->count ? modules_get(&intake->tracker.modules, walk->frames[walk->count - 1].file)
                    : NULL;
    (module ? module->walk_ends : intake->window.stray_walk_ends)[walk->end]++;
}

/* Unwinds a sample and enters its frames. The walk stays in the intake. */
static struct stack_key find_stack(struct user_side *side, struct task *task)
{
    struct intake *intake = side->intake;
    const struct perf_sample *sample = side->sample;
    struct window *window = &intake->window;
    struct walk *walk = &intake->walk;
    side->label_set = window_label_set_of(window, intake->tracker.modules.window, task);
    uint64_t pc = task ? user_side_find(side) : 0;
    bool is_mapped = pc && tracker_select(&intake->tracker, task, pc);
    walk->count = 0;
    walk->is_inferred = false;
    walk->end = WALK_ROOT;
    /* In exec and exit the registers outlast the program that they belonged to. */
    if (sample->is_in_kernel && (!pc || (!is_mapped && task->process->is_in_exec) ||
                                 (task->has_exited && sample->stack_size == 0)))
        return (struct stack_key){add_kernel_frames(window, ROOT_NODE, sample), side->label_set,
                                  STACK_WHOLE};
    walk->end = WALK_NOT_IN_CODE;
    if (is_mapped) {
        task->process->is_in_exec = false;
        if (!tracker_guard(&intake->tracker, user_side_walk, side))
            walk->end = WALK_NO_FILE;
    }
    count_end(intake);
    uint32_t node = walk->end == WALK_ROOT ? ROOT_NODE : window_marker(window, FILE_TRUNCATED);
    node =
        add_kernel_frames(window, window_extend(window, node, walk->frames, walk->count), sample);
    bool is_inferred = side->added == ADDED_BY_INFERENCE || walk->is_inferred;
    enum completeness whole = is_inferred ? STACK_INFERRED : STACK_WHOLE;
    enum completeness cut = is_inferred ? STACK_INFERRED_IN_PART : STACK_TRUNCATED;
    return (struct stack_key){node, side->label_set, walk->end == WALK_ROOT ? whole : cut};
}

int64_t intake_window_began(const struct intake *intake)
{
    return MAX(intake->window_began,
               __atomic_load_n(&intake->progress->began_at, __ATOMIC_ACQUIRE));
}

uint32_t intake_second_at(const struct intake *intake, int64_t time)
{
    return (uint32_t)((time + intake->unix_offset) / NS_PER_SECOND);
}

int64_t intake_time_of(const struct intake *intake, const struct perf_record *record)
{
    const struct tracker *tracker = &intake->tracker;
    return intake->rings.attr.flags & ATTR_USE_CLOCKID
               ? (int64_t)record->time
               : tracker->last_drain + (tracker->now - tracker->last_drain) / 2;
}

static void count_sample(struct user_side *side, struct task *task, uint8_t event, uint32_t second,
                         uint64_t weight)
{
    struct intake *intake = side->intake;
    const struct walk *walk = &intake->walk;
    /* Asked first, since the walk may give up the CPU. */
    int64_t held_since =
        task && task->process->traced && !(intake->rings.attr.flags & ATTR_USE_CLOCKID)
            ? stillness_held_since(&intake->stillness)
            : 0;
    struct stack_key key = find_stack(side, task);
    key.event = event;
    key.second = second;
    key.label_set =
        spans_refine(&intake->spans, &intake->window, key.label_set, task, side->time, held_since);
    if (walk->end != WALK_COPY_ENDED || !side->start.machine || side->added != ADDED_FROM_SAMPLE) {
        window_add(&intake->window, key, 1, weight);
        return;
    }
    struct cut_sample cut = {.position = walk->position,
                             .sp = side->start.registers.value[side->start.machine->sp],
                             .node = key.node,
                             .chained = (uint32_t)(walk->count - side->walked),
                             .label_set = key.label_set,
                             .second = second,
                             .event = event,
                             .is_inferred = walk->is_inferred,
                             .weight = weight};
    if (!side->has_live_stack)
        stack_gaps_note(&intake->stack_gaps, task, cut.sp, side->sample);
    deep_take(intake->deep, task, &cut);
}

/* The kernel gives 0 for a task of another namespace, and -1 once a task has been reaped. */
struct task *intake_task_of(struct intake *intake, const struct perf_record *record)
{
    pid_t tid = record->tid > 0 ? record->tid : record->pid;
    return record->pid > 0 ? tasks_get(&intake->tracker.tasks, record->pid, tid) : NULL;
}

/* Until then the command is a fork of ours, which events on all CPUs sample like any other. */
static bool awaits_exec(const struct intake *intake)
{
    return intake->target->kind == TARGET_COMMAND && !intake->progress->has_seen_exec;
}

bool intake_admits(struct intake *intake, struct task *task)
{
    return !(intake->describer.filter && awaits_exec(intake)) &&
           describe_task(&intake->describer, &intake->tracker.tasks, task, intake->tracker.now);
}

struct stack_key intake_stack_of(struct intake *intake, struct task *task,
                                 const struct perf_record *record)
{
    struct user_side side = {.intake = intake, .sample = &record->sample, .time = record->time};
    stillness_of_record(&intake->stillness, record);
    return find_stack(&side, task);
}

struct stack_key intake_stack_at(struct intake *intake, struct task *task,
                                 const struct walk_position *start, const uint8_t *stack,
                                 size_t stack_size, int64_t time)
{
    const struct perf_sample sample = {.stack = stack, .stack_size = stack_size};
    struct user_side side = {intake, &sample, *start,
                             .time = (uint64_t)(time == STILL_BLOCKED ? monotonic_ns() : time)};
    stillness_of_own_stack(&intake->stillness, time == STILL_BLOCKED);
    return find_stack(&side, task);
}

void intake_carry_over(struct intake *intake, const struct window *last, bool keeps_named_frames,
                       struct stack_key *stack)
{
    struct modules *modules = &intake->tracker.modules;
    static struct frame frames[MAX_WINDOW_FRAMES];
    stack->label_set = window_copy_label_set(&intake->window, last, stack->label_set);
    if (stack->node == NO_NODE)
        return;
    size_t count = window_frames(last, stack->node, frames);
    for (struct frame *frame = frames; frame < frames + count; frame++) {
        struct module *module = modules_get(modules, frame->file);
        if (module)
            module->last_window = modules->window;
        if (!keeps_named_frames && is_named_frame(frame->file))
            frame->address = 0; /* no function */
    }
    stack->node = window_extend(&intake->window, ROOT_NODE, frames, count);
}

void intake_count_sample(struct intake *intake, uint8_t event, const struct perf_record *record,
                         uint64_t weight)
{
    struct window *window = &intake->window;
    struct task *task = intake_task_of(intake, record);
    struct user_side side = {.intake = intake, .sample = &record->sample, .time = record->time};
    const struct target *filter = intake->describer.filter;
    if (task ? !intake_admits(intake, task) : filter != NULL) {
        if (!filter || (task && task->process->is_target && !awaits_exec(intake))) {
            window->tally.excluded++;
            intake->progress->weights[event].counted += weight;
        }
        return;
    }
    uint32_t second = intake_second_at(intake, intake_time_of(intake, record));
    if (task || intake->sees_whole_host) {
        stillness_of_record(&intake->stillness, record);
        count_sample(&side, task, event, second, weight);
    } else {
        struct stack_key outside = {window_marker(window, FILE_OUTSIDE), 0, STACK_OUTSIDE,
                                    .event = event, .second = second};
        outside.label_set = window_label_set_of(window, 0, NULL);
        window_add(window, outside, 1, weight);
    }
    /* Last, since a sampler that is killed before this leaves the sample in the ring for the next.
     */
    intake->progress->held.samples++;
    intake->progress->weights[event].counted += weight;
}

void intake_count_maybe_idle(struct intake *intake, uint8_t event, const struct perf_record *record,
                             uint64_t weight)
{
    struct window *window = &intake->window;
    struct stack_key key = {add_kernel_frames(window, ROOT_NODE, &record->sample), 0,
                            STACK_MAYBE_IDLE, .event = event};
    key.second = intake_second_at(intake, intake_time_of(intake, record));
    window_add(window, key, 1, weight);
    intake->progress->held.surplus++;
}

void intake_count_surplus(struct intake *intake)
{
    intake->window.tally.surplus++;
    intake->progress->held.surplus++;
}

static void count_losses(struct intake *intake, enum loss_reason reason, uint64_t count)
{
    intake->window.tally.lost[reason] += count;
    intake->progress->held.losses[reason] += count;
}

static void take_record(void *context, const struct perf_record *record)
{
    struct intake *intake = context;
    const struct ring *ring = intake->rings.current;
    struct recorder *recorder = intake->recorder_of_ring.items[ring - intake->rings.all.items];
    if (recorder->ops->take)
        recorder->ops->take(recorder, ring, record);
    if (record->type == PERF_RECORD_LOST) {
        count_losses(intake, LOSS_RING_FULL, record->lost);
        intake->progress->ring_losses += record->lost;
    }
    if (record->type == PERF_RECORD_SAMPLE || record->type == PERF_RECORD_SWITCH ||
        !recorder->events->is_first)
        return;
    intake->describer.has_missed_forks |= record->type == PERF_RECORD_LOST;
    ARRAY_EACH (each, intake->recorders)
        if ((*each)->ops->take_side_band)
            (*each)->ops->take_side_band(*each, record);
    if (awaits_exec(intake))
        intake->progress->has_seen_exec =
            record->type == PERF_RECORD_LOST ||
            (record->type == PERF_RECORD_COMM && record->pid == intake->target->pids.items[0]);
    tracker_follow(&intake->tracker, record);
}

static size_t count_files(const struct modules *modules)
{
    return modules->notes.count + modules->module_count;
}

uint64_t intake_drain_rings(struct intake *intake)
{
    tracker_read_clocks(&intake->tracker);
    uint64_t fullest = rings_drain(&intake->rings, take_record, intake);
    count_losses(intake, LOSS_MALFORMED, intake->rings.malformed);
    intake->rings.malformed = 0;
    return fullest;
}

uint64_t intake_drain(struct intake *intake)
{
    struct tracker *tracker = &intake->tracker;
    bool takes_census = tracker->now >= intake->next_census;
    if (takes_census)
        intake->next_census = tracker->now + CENSUS_INTERVAL;
    tasks_mark_gone(&tracker->tasks, takes_census);
    uint64_t fullest = intake_drain_rings(intake);
    tasks_remove_gone(&tracker->tasks);
    if (modules_are_crowded(&tracker->modules) &&
        count_files(&tracker->modules) > intake->swept_at + intake->swept_at / 8) {
        tracker_sweep(tracker);
        intake->swept_at = count_files(&tracker->modules);
    }
    deep_read_stacks(intake->deep);
    ARRAY_EACH (recorder, intake->recorders)
        if ((*recorder)->ops->after_drain)
            (*recorder)->ops->after_drain(*recorder);
    return fullest;
}

int64_t intake_next_chore(const struct intake *intake)
{
    int64_t due = deep_next_read(intake->deep);
    ARRAY_EACH (recorder, intake->recorders)
        due = MIN(due, recorder_next_drain(*recorder));
    return due;
}

bool intake_needs_readers(const struct intake *intake)
{
    return runtime_host_needs_readers(&intake->runtimes) ||
           outer_stacks_are_needed(&intake->outer_stacks, intake->tracker.now) ||
           spans_need_readers(&intake->spans) ||
           live_stacks_are_needed(&intake->live_stacks, intake->tracker.now);
}

int64_t intake_settle(struct intake *intake, const struct cut_order *order)
{
    deep_settle(intake->deep);
    runtime_host_settle(&intake->runtimes);
    if (order->stopped_at)
        intake->tracker.now = order->stopped_at;
    ARRAY_EACH (each, intake->recorders) {
        struct recorder *recorder = *each;
        if (recorder->ops->settle)
            recorder->ops->settle(recorder);
        recorder_count_unsampled(recorder, order->totals[recorder->event],
                                 intake->first_task.process ? &intake->first_task : NULL);
    }
    return intake->tracker.now;
}

void intake_next_window(struct intake *intake)
{
    uint32_t generation = intake->runtimes.names.generation;
    runtime_host_next_window(&intake->runtimes);
    modules_next_window(&intake->tracker.modules);
    struct window last = intake->window;
    intake->window = (struct window){.keeps_tids = last.keeps_tids};
    begin_window(intake, intake->tracker.now);
    ARRAY_EACH (recorder, intake->recorders)
        if ((*recorder)->ops->carry_over)
            (*recorder)->ops->carry_over(*recorder, &last,
                                         generation == intake->runtimes.names.generation);
    window_free(&last);
    tracker_sweep(&intake->tracker);
    intake->swept_at = count_files(&intake->tracker.modules);
    intake->next_census = intake->tracker.now;
    malloc_trim(0);
}
