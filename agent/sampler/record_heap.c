/* Allocations, as liboldflame-heap samples them inside a process. It leaves registers and a copy of
 * the stack in its log, and we unwind those as we do the kernel's. */
#include <errno.h>

#include "agent/sampler/heap_reader.h"
#include "agent/sampler/members.h"
#include "compat/clock.h"
#include "compat/syscalls.h"
#include "compat/text.h"

#define MAX_HEAPS 4096
/* The logs of further processes are read through the opener, which fails once they have exited. */
#define MAX_HELD_LOGS 512
/* The library makes its log once the program's libraries are all loaded. */
#define FIRST_RETRY NS_PER_MS
#define LAST_RETRY (8 * NS_PER_SECOND)
#define LEAST_SEARCH_INTERVAL (10 * NS_PER_SECOND)
/* A burst can half fill a log in this time. */
#define BUSY_DRAIN_INTERVAL (50 * NS_PER_MS)
/* More than a library that keeps to its rate can have written. */
#define MAX_SAMPLES_AT_ONCE 4096
/* No process has this much, and sums stay far from overflow. */
#define MAX_AMOUNT (UINT64_C(1) << 46)

/* A sample whose memory may still be in use. */
struct live_sample {
    uint64_t position;
    uint32_t slot;
    struct stack_key stack;
};

struct heap {
    pid_t pid;
    struct heap_reader reader;
    bool has_log;
    int64_t next_look, retry;
    int64_t ended_at;                        /* monotonic; 0 while it lives */
    uint64_t counted_bytes, counted_objects; /* of the header's totals */
    uint32_t label_set;                      /* for what has no sample; it is of this window */
    ARRAY(struct live_sample) live;
};

struct heap_recorder {
    struct recorder base;
    ARRAY(struct heap *) heaps;
    int64_t began, next_search, next_drain;
    bool wants_search, is_prompt;
    struct heap_sample_copy copy; /* wiped after use, since the closer is our fork */
};

static void init(struct recorder *base)
{
    struct heap_recorder *recorder = (struct heap_recorder *)base;
    const struct intake *intake = base->intake;
    recorder->began = intake->window_began;
    recorder->wants_search =
        intake->target->kind != TARGET_COMMAND || intake->progress->has_seen_exec;
    recorder->is_prompt = intake->target->kind == TARGET_COMMAND;
}

static void remove_heap(struct heap_recorder *recorder, struct heap **place)
{
    if ((*place)->has_log)
        heap_reader_close(&(*place)->reader);
    ARRAY_FREE((*place)->live);
    free(*place);
    *place = recorder->heaps.items[--recorder->heaps.count];
}

static void free_recorder(struct recorder *base)
{
    struct heap_recorder *recorder = (struct heap_recorder *)base;
    while (recorder->heaps.count)
        remove_heap(recorder, recorder->heaps.items);
    ARRAY_FREE(recorder->heaps);
}

static struct heap **find_heap(const struct heap_recorder *recorder, pid_t pid)
{
    ARRAY_EACH (heap, recorder->heaps)
        if ((*heap)->pid == pid && !(*heap)->ended_at)
            return heap;
    return NULL;
}

static void expect_log(struct heap_recorder *recorder, pid_t pid, int64_t first_retry)
{
    if (find_heap(recorder, pid) || recorder->heaps.count == MAX_HEAPS)
        return;
    struct heap *heap = NEW(struct heap);
    *heap = (struct heap){pid, .retry = first_retry};
    ARRAY_PUSH(recorder->heaps, heap);
}

/* What to add to a time of the log's to get one of ours. */
static int64_t clock_offset_of(const struct intake *intake, const struct heap *heap)
{
    return intake->rings.time_offset - heap->reader.header.clock_offset % (INT64_MAX / 4);
}

/* The number is the process's word, and in another PID namespace it is not ours. */
static struct task *task_of(struct intake *intake, const struct heap *heap, pid_t tid)
{
    struct tasks *tasks = &intake->tracker.tasks;
    bool is_ours = tid > 0 && heap->reader.header.pid == heap->pid;
    struct task *task = is_ours ? tasks_find(tasks, tid) : NULL;
    if (task && task->process->pid == heap->pid)
        return task;
    if (is_ours && !task && (syscall(SYS_tgkill, heap->pid, tid, 0) == 0 || errno == EPERM))
        return tasks_get(tasks, heap->pid, tid);
    return tasks_find(tasks, heap->pid);
}

/* The first frame is in the library, and so are those of the calls that it stands in for. */
static uint32_t without_library(struct window *window, uint32_t node)
{
    static struct frame frames[MAX_WINDOW_FRAMES];
    size_t count = node == NO_NODE ? 0 : window_frames(window, node, frames);
    uint32_t library = frames[0].file;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (frames[i].file != library)
            frames[kept++] = frames[i];
    return kept && library >= FIRST_MODULE ? window_extend(window, ROOT_NODE, frames, kept) : node;
}

static struct stack_key unwind_sample(struct intake *intake, struct task *task,
                                      const struct heap_sample_copy *copy, int64_t time)
{
    const struct heap_sample *sample = &copy->sample;
    struct walk_position start = {.machine = machine_of_process(false)};
    start.registers.pc = sample->pc;
    for (unsigned i = 0; i < start.machine->register_count; i++)
        if (sample->known_registers >> i & 1 || i == start.machine->sp)
            register_set(&start.registers, i, sample->registers[i]);
    struct stack_key stack =
        intake_stack_at(intake, task, &start, copy->stack, sample->stack_size, time);
    stack.node = without_library(&intake->window, stack.node);
    stack.second = intake_second_at(intake, time);
    return stack;
}

/* `objects_measure` is followed by that of the bytes. */
static void count(struct recorder *recorder, struct stack_key stack,
                  enum event_measure objects_measure, uint32_t samples, struct heap_slot amount)
{
    stack.event = recorder->event;
    stack.measure = (uint8_t)objects_measure;
    window_add(&recorder->intake->window, stack, 0, MIN(amount.objects, MAX_AMOUNT));
    stack.measure++;
    window_add(&recorder->intake->window, stack, samples, MIN(amount.bytes, MAX_AMOUNT));
}

static int by_slot(const void *first, const void *second)
{
    const struct live_sample *a = first;
    const struct live_sample *b = second;
    return a->slot != b->slot ? COMPARE(a->slot, b->slot) : COMPARE(b->position, a->position);
}

/* Leaves the newest for each slot, in the order of slots. */
static void tidy_live(struct heap *heap)
{
    ARRAY_SORT(heap->live, by_slot);
    size_t kept = 0;
    ARRAY_EACH (live, heap->live)
        if (!kept || heap->live.items[kept - 1].slot != live->slot)
            heap->live.items[kept++] = *live;
    heap->live.count = kept;
}

static void take_sample(struct heap_recorder *recorder, struct heap *heap)
{
    struct intake *intake = recorder->base.intake;
    const struct heap_sample *sample = &recorder->copy.sample;
    struct task *task = task_of(intake, heap, sample->tid);
    heap->counted_bytes += sample->bytes;
    heap->counted_objects += sample->objects;
    if (!task || !intake_admits(intake, task))
        return;
    int64_t time = MAX(MAX(sample->time, 0) + clock_offset_of(intake, heap), recorder->began);
    struct stack_key stack = unwind_sample(intake, task, &recorder->copy, time);
    count(&recorder->base, stack, MEASURE_ALLOC_OBJECTS, 1,
          (struct heap_slot){0, sample->bytes, sample->objects});
    intake->progress->held.samples++;
    stack.second = 0;
    if (heap->live.count == 2 * (size_t)HEAP_SLOTS)
        tidy_live(heap);
    if (sample->slot != HEAP_NO_SLOT)
        ARRAY_PUSH(heap->live, (struct live_sample){sample->position, sample->slot, stack});
}

/* No later ones, since the tracker must know of the mappings that a sample's code is in. Returns
 * whether there were any. */
static bool take_samples(struct heap_recorder *recorder, struct heap *heap, int64_t until)
{
    if (!heap->has_log || heap->ended_at || !heap_reader_refresh(&heap->reader))
        return false;
    until -= clock_offset_of(recorder->base.intake, heap);
    int taken = 0;
    for (; taken < MAX_SAMPLES_AT_ONCE && heap_reader_next(&heap->reader, until, &recorder->copy);
         taken++) {
        take_sample(recorder, heap);
        memset(&recorder->copy, 0, sizeof recorder->copy.sample + recorder->copy.sample.stack_size);
    }
    return taken > 0;
}

static void take_side_band(struct recorder *base, const struct perf_record *record)
{
    struct heap_recorder *recorder = (struct heap_recorder *)base;
    struct intake *intake = base->intake;
    struct heap **known = find_heap(recorder, record->pid);
    bool is_exec = record->type == PERF_RECORD_COMM && record->comm.is_exec;
    bool is_loading = record->type == PERF_RECORD_MMAP &&
                      strcmp(path_basename(record->mapping.path), HEAP_LIBRARY_NAME) == 0;
    bool is_new_process = record->type == PERF_RECORD_FORK && record->pid == record->tid;
    recorder->wants_search |= record->type == PERF_RECORD_LOST;
    if (known && (is_exec || record->type == PERF_RECORD_EXIT))
        take_samples(recorder, *known, MAX(intake_time_of(intake, record), intake->tracker.now));
    if (known && (is_exec || is_new_process))
        remove_heap(recorder, known);
    if (is_loading || (is_new_process && find_heap(recorder, record->parent.pid)))
        expect_log(recorder, record->pid, FIRST_RETRY);
}

static void note_labels(struct intake *intake, struct heap *heap, struct task *task)
{
    heap->label_set = window_label_set_of(&intake->window, intake->tracker.modules.window, task);
}

/* False if it is to be given up. */
static bool look_for_log(struct heap_recorder *recorder, struct heap *heap)
{
    struct intake *intake = recorder->base.intake;
    struct access *access = intake->tracker.access;
    if (intake->tracker.now < heap->next_look)
        return true;
    struct task *task = members_admit(intake, heap->pid);
    struct heap_reader *reader = &heap->reader;
    heap->has_log = task && heap_reader_open(reader, access, heap->pid,
                                             access->memory_fds.count < MAX_HELD_LOGS);
    if (!heap->has_log) {
        heap->next_look = intake->tracker.now + heap->retry;
        heap->retry += heap->retry / 2;
        return task && heap->retry && heap->retry < LAST_RETRY;
    }
    note_labels(intake, heap, task);
    /* The stacks of earlier samples may be in code that has since been unmapped. */
    if (reader->header.created_at < recorder->began - clock_offset_of(intake, heap)) {
        reader->tail = reader->header.head;
        heap->counted_bytes = reader->header.total_bytes;
        heap->counted_objects = reader->header.total_objects;
    }
    return true;
}

static void search(struct heap_recorder *recorder)
{
    number_list pids = {0};
    members_list(recorder->base.intake, &pids);
    ARRAY_EACH (pid, pids) {
        expect_log(recorder, *pid, 0);
        struct heap **heap = find_heap(recorder, *pid);
        if (heap && !(*heap)->has_log && !look_for_log(recorder, *heap))
            remove_heap(recorder, heap);
    }
    ARRAY_FREE(pids);
}

static void after_drain(struct recorder *base)
{
    struct heap_recorder *recorder = (struct heap_recorder *)base;
    struct intake *intake = base->intake;
    int64_t now = intake->tracker.now;
    if (recorder->wants_search && now >= recorder->next_search &&
        __atomic_load_n(&intake->progress->is_sampling, __ATOMIC_ACQUIRE)) {
        search(recorder);
        recorder->wants_search = false;
        recorder->next_search = now + LEAST_SEARCH_INTERVAL;
    }
    /* A command's processes may be short, and each must be caught alive. */
    recorder->next_drain = recorder->is_prompt ? now + 2 * FIRST_RETRY : NEVER;
    for (size_t i = recorder->heaps.count; i-- > 0;) {
        struct heap *heap = recorder->heaps.items[i];
        if (heap->has_log && !heap->ended_at && !tasks_find(&intake->tracker.tasks, heap->pid))
            heap->ended_at = now;
        if (heap->ended_at ? !members_may_outlast(intake, heap->pid, heap->ended_at)
                           : !heap->has_log && !look_for_log(recorder, heap))
            remove_heap(recorder, &recorder->heaps.items[i]);
        else if (!heap->has_log)
            recorder->next_drain = MIN(recorder->next_drain, heap->next_look);
        else if (take_samples(recorder, heap, now))
            recorder->next_drain = MIN(recorder->next_drain, now + BUSY_DRAIN_INTERVAL);
    }
}

static int64_t next_drain(const struct recorder *base)
{
    return ((const struct heap_recorder *)base)->next_drain;
}

static struct stack_key unsampled(struct intake *intake, const struct heap *heap)
{
    return (struct stack_key){window_marker(&intake->window, FILE_UNSAMPLED), heap->label_set,
                              STACK_UNSAMPLED};
}

static void count_overrun(struct heap_recorder *recorder, struct heap *heap)
{
    const struct heap_header *header = &heap->reader.header;
    if (!heap->reader.was_overrun || header->total_bytes <= heap->counted_bytes)
        return;
    struct heap_slot missed = {0, header->total_bytes - heap->counted_bytes,
                               header->total_objects -
                                   MIN(heap->counted_objects, header->total_objects)};
    count(&recorder->base, unsampled(recorder->base.intake, heap), MEASURE_ALLOC_OBJECTS, 0,
          missed);
    heap->counted_bytes += missed.bytes;
    heap->counted_objects += missed.objects;
    heap->reader.was_overrun = false;
}

/* What was sampled before we came has no stack. Keeps only the samples that are still live. */
static void count_in_use(struct heap_recorder *recorder, struct heap *heap)
{
    AUTO_FREE struct heap_slot *slots = allocate(HEAP_SLOTS, sizeof *slots);
    if (!heap_reader_slots(&heap->reader, slots))
        return;
    tidy_live(heap);
    size_t kept = 0;
    ARRAY_EACH (live, heap->live) {
        if (slots[live->slot].position != live->position)
            continue;
        count(&recorder->base, live->stack, MEASURE_INUSE_OBJECTS, 0, slots[live->slot]);
        slots[live->slot].position = 0;
        heap->live.items[kept++] = *live;
    }
    heap->live.count = kept;
    for (const struct heap_slot *slot = slots; slot < slots + HEAP_SLOTS; slot++)
        if (slot->position && slot->position < heap->reader.tail)
            count(&recorder->base, unsampled(recorder->base.intake, heap), MEASURE_INUSE_OBJECTS, 0,
                  *slot);
}

static void settle(struct recorder *base)
{
    struct heap_recorder *recorder = (struct heap_recorder *)base;
    for (size_t i = recorder->heaps.count; i-- > 0;) {
        struct heap *heap = recorder->heaps.items[i];
        if (!heap->has_log)
            continue;
        count_overrun(recorder, heap);
        if (!heap->ended_at || members_outlasts(base->intake, heap->pid, heap->ended_at))
            count_in_use(recorder, heap);
        if (heap->ended_at)
            remove_heap(recorder, &recorder->heaps.items[i]);
    }
}

static void carry_over(struct recorder *base, const struct window *last, bool keeps_named_frames)
{
    struct intake *intake = base->intake;
    ARRAY_EACH (each, ((struct heap_recorder *)base)->heaps) {
        struct heap *heap = *each;
        note_labels(intake, heap,
                    heap->has_log ? tasks_find(&intake->tracker.tasks, heap->pid) : NULL);
        ARRAY_EACH (live, heap->live)
            intake_carry_over(intake, last, keeps_named_frames, &live->stack);
    }
}

const struct recorder_ops heap_recorder = {.size = sizeof(struct heap_recorder),
                                           .init = init,
                                           .free = free_recorder,
                                           .take_side_band = take_side_band,
                                           .after_drain = after_drain,
                                           .next_drain = next_drain,
                                           .settle = settle,
                                           .carry_over = carry_over};
