#include "agent/sampler/deep.h"

#include "agent/tracking/guard.h"
#include "compat/clock.h"
#include "compat/random.h"

#define LEAST_INTERVAL (10 * NS_PER_MS)
/* A thread with no cut sample for this long gives its slot to another. */
#define THREAD_TIMEOUT (5 * NS_PER_SECOND)
/* Reading starts once a thread's pending samples stand for this much CPU time. */
#define LEAST_DEEP_TIME (20 * NS_PER_MS)
/* Reading stops when the thread has had no cut sample for this long. */
#define SHALLOW_TIMEOUT (300 * NS_PER_MS)
#define FIRST_READ_SIZE (128 * KIB)
#define MAX_READ_TOTAL (8 * MIB)
/* Read this much below a cut too, for later samples that are cut at a lower address. */
#define READ_MARGIN (32 * KIB)

enum {
    MAX_THREADS = 8,
    MAX_CANDIDATES = 1 << 18,
    /* The mean pause between reads is this many times their cost, which keeps them to 2% of a CPU.
     */
    PAUSE_PER_COST = 50,
    /* A shorter streak is not trusted. Two callers that take turns at random give ten equal reads
     * in a row once in 500 tries. */
    READS_FOR_TRUST = 10,
    /* Each brief streak suggests others that fell between two reads, and whose samples we would
     * give the wrong caller. Their share of a thread's reads estimates that error; this bounds it
     * at 0.5%. */
    READS_PER_BRIEF_STREAK = 200,
    /* A streak of up to this many reads is brief. */
    BRIEF_STREAK_READS = 2,
    /* Past this, the thread is not read again in this window. */
    MAX_BRIEF_STREAKS = 25,
    /* A sample that this many reads do not complete is counted as truncated. */
    READS_PER_SAMPLE = 8,
    MAX_FAILED_READS = 10,
    ENTRY_FRAMES = 3,
    HASHED_FRAMES = 32,
    /* A prime, since the cuts of a recursive function are multiples of its frame's size apart. */
    OUTER_CACHE_SIZE = 61,
};

/* One read of a thread's stack. */
struct snapshot {
    uint64_t address;
    /* Not inherited, since the workers that parse users' files are our forks. */
    uint8_t *bytes;
    size_t size, capacity;
};

/* A sample that waits for two snapshots that agree on its outer stack. */
struct pending_sample {
    struct cut_sample sample;
    int reads_left;
};

/* A sample with its outer stack found. The end of its streak, and then of the window, decides which
 * of its two nodes is counted. */
struct candidate {
    uint32_t truncated, inferred, label_set, second;
    uint8_t event;
    uint64_t weight;
};

/* The outer stack for one cut, which many samples share. */
struct cached_outer {
    struct walk_position cut;
    /* The call of resolve_pending that it is valid for. */
    uint64_t pass;
    /* NO_NODE if the snapshots disagree. */
    uint32_t outer;
};

/* Consecutive reads that found the same outer stack. */
struct streak {
    struct walk_position innermost_cut;
    /* From innermost_cut to the root. Empty if no streak is under way. */
    ARRAY(struct frame) frames;
    int64_t began;
    int64_t reads, failed_reads;
    size_t first_candidate;
};

struct deep_thread {
    pid_t pid, tid;
    struct memory_reader reader;
    int64_t last_sample_at;
    /* The addresses to read. */
    uint64_t low, high;
    struct snapshot latest, previous;
    ARRAY(struct pending_sample) pending;
    struct streak streak;
    ARRAY(struct candidate) candidates;
    int64_t trusted_reads;
    int64_t brief_streaks;
    uint64_t trusted_callers; /* a hash of the last trusted streak's outermost frames, or 0 */
    bool has_changed_callers; /* from one trusted streak to the next */
    /* The thread's outermost frames, such as clone and start_thread. */
    struct frame entry[ENTRY_FRAMES];
};

struct deep {
    struct tracker *tracker;
    struct window *window;
    int64_t period, next_read;
    int64_t reading_cpu; /* of this round; not the work on each sample, which no pause can save */
    ARRAY(struct deep_thread) threads;
    struct deep_thread *current;
    struct walk walk, earlier_walk;
    uint64_t pass;
    struct cached_outer outer_cache[OUTER_CACHE_SIZE];
    struct frame frames[MAX_WINDOW_FRAMES];
};

struct deep *deep_create(struct tracker *tracker, struct window *window, int64_t period)
{
    struct deep *deep = NEW(struct deep);
    deep->tracker = tracker;
    deep->window = window;
    deep->period = period;
    deep->next_read = NEVER;
    return deep;
}

void deep_destroy(struct deep *deep)
{
    deep_settle(deep);
    ARRAY_FREE(deep->threads);
    free(deep);
}

static uint64_t sp_at(const struct walk_position *position)
{
    return position->registers.value[position->machine->sp];
}

static void count_truncated(struct deep *deep, const struct cut_sample *sample)
{
    window_add(deep->window,
               (struct stack_key){sample->node, sample->label_set,
                                  sample->is_inferred ? STACK_INFERRED_IN_PART : STACK_TRUNCATED,
                                  .event = sample->event, .second = sample->second},
               1, sample->weight);
}

/* Counts those from `first` on, and takes them off the list. */
static void count_candidates(struct deep *deep, struct deep_thread *thread, size_t first,
                             bool is_trusted)
{
    for (size_t i = first; i < thread->candidates.count; i++) {
        const struct candidate *candidate = &thread->candidates.items[i];
        struct stack_key key = {is_trusted ? candidate->inferred : candidate->truncated,
                                candidate->label_set, is_trusted ? STACK_INFERRED : STACK_TRUNCATED,
                                .event = candidate->event, .second = candidate->second};
        window_add(deep->window, key, 1, candidate->weight);
    }
    thread->candidates.count = first;
}

static void trust_streak(struct deep_thread *thread, int64_t reads)
{
    const struct streak *streak = &thread->streak;
    uint64_t callers = 1;
    for (size_t i = 1; i < MIN(streak->frames.count, HASHED_FRAMES); i++)
        callers = hash_mix(callers, streak->frames.items[streak->frames.count - i].address);
    thread->has_changed_callers |= thread->trusted_callers && thread->trusted_callers != callers;
    thread->trusted_callers = callers;
    thread->trusted_reads += reads;
}

/* A read proves little while the thread's stack is shallow, since the frames of an earlier call
 * still lie below its SP, unchanged. So no more reads count than fit into the CPU time of the
 * streak's cut samples. */
static void end_streak(struct deep *deep, struct deep_thread *thread)
{
    struct streak *streak = &thread->streak;
    int64_t deep_time =
        (int64_t)(thread->candidates.count - streak->first_candidate) * deep->period;
    int64_t interval = (deep->tracker->now - streak->began) / MAX(streak->reads, 1);
    int64_t reads = MIN(streak->reads, deep_time / MAX(interval, 1));
    if (reads >= READS_FOR_TRUST)
        trust_streak(thread, reads);
    else
        count_candidates(deep, thread, streak->first_candidate, false);
    ARRAY_EACH (pending, thread->pending)
        count_truncated(deep, &pending->sample);
    thread->pending.count = 0;
    streak->first_candidate = thread->candidates.count;
    streak->frames.count = 0;
    streak->reads = streak->failed_reads = 0;
}

static void snapshot_free(struct snapshot *snapshot)
{
    release_uninherited(snapshot->bytes, snapshot->capacity);
    *snapshot = (struct snapshot){0};
}

static void drop_thread(struct deep *deep, struct deep_thread *thread)
{
    end_streak(deep, thread);
    /* A read may fall into a change of caller. Where there was none, it caught a hidden one. */
    int64_t allowed = thread->has_changed_callers + thread->trusted_reads / READS_PER_BRIEF_STREAK;
    count_candidates(deep, thread, 0, thread->brief_streaks <= allowed);
    memory_reader_close(&thread->reader);
    snapshot_free(&thread->latest);
    snapshot_free(&thread->previous);
    ARRAY_FREE(thread->pending);
    ARRAY_FREE(thread->candidates);
    ARRAY_FREE(thread->streak.frames);
    *thread = deep->threads.items[--deep->threads.count];
}

/* A frame-pointer chain ends in the C library, a frame or two short of the thread's entry point.
 * Those frames last as long as the thread, so a stack that gets them is whole, not inferred. */
static bool complete_by_entry(struct deep *deep, const struct deep_thread *thread,
                              const struct cut_sample *sample)
{
    if (!sample->chained)
        return false;
    size_t count = window_frames(deep->window, sample->node, deep->frames) - 1;
    for (size_t i = 0; i + 1 < ENTRY_FRAMES; i++) {
        if (frames_equal(deep->frames[count - 1], thread->entry[i]) &&
            thread->entry[i].file == thread->entry[ENTRY_FRAMES - 2].file) {
            uint32_t node =
                window_extend(deep->window, ROOT_NODE, thread->entry + i + 1, ENTRY_FRAMES - i - 1);
            node = window_extend(deep->window, node, deep->frames, count);
            window_add(deep->window,
                       (struct stack_key){node, sample->label_set,
                                          sample->is_inferred ? STACK_INFERRED : STACK_WHOLE,
                                          .event = sample->event, .second = sample->second},
                       1, sample->weight);
            return true;
        }
    }
    return false;
}

static struct deep_thread *thread_for(struct deep *deep, const struct task *task)
{
    ARRAY_EACH (thread, deep->threads)
        if (thread->tid == task->tid)
            return thread;
    for (size_t i = deep->threads.count; i-- > 0;)
        if (deep->tracker->now - deep->threads.items[i].last_sample_at > THREAD_TIMEOUT)
            drop_thread(deep, &deep->threads.items[i]);
    if (deep->threads.count == MAX_THREADS)
        return NULL;
    ARRAY_PUSH(deep->threads,
               (struct deep_thread){.pid = task->process->pid, .tid = task->tid, .reader.fd = -1});
    return &deep->threads.items[deep->threads.count - 1];
}

static bool needs_read(const struct deep *deep, const struct deep_thread *thread)
{
    if (thread->streak.frames.count)
        return thread->brief_streaks <= MAX_BRIEF_STREAKS;
    return (int64_t)thread->pending.count * deep->period >= LEAST_DEEP_TIME;
}

void deep_take(struct deep *deep, const struct task *task, const struct cut_sample *sample)
{
    struct deep_thread *thread = sample->node == NO_NODE ? NULL : thread_for(deep, task);
    if (thread)
        thread->last_sample_at = deep->tracker->now;
    if (thread && complete_by_entry(deep, thread, sample))
        return;
    if (!thread || thread->brief_streaks > MAX_BRIEF_STREAKS ||
        thread->candidates.count >= MAX_CANDIDATES) {
        count_truncated(deep, sample);
        return;
    }
    ARRAY_PUSH(thread->pending, (struct pending_sample){*sample, READS_PER_SAMPLE});
    if (deep->next_read == NEVER && needs_read(deep, thread))
        deep->next_read = deep->tracker->now;
}

static bool reaches_root(struct deep *deep, const struct walk_position *from,
                         const struct snapshot *snapshot, struct walk *walk)
{
    struct memory stack = {snapshot->address, snapshot->bytes, snapshot->size};
    walk_by_rules(&deep->tracker->unwinder, from, &stack, walk);
    return walk->end == WALK_ROOT && walk->count >= 2;
}

/* Fills thread->latest, reading more until a walk from `from` reaches the root. Leaves that walk in
 * deep->walk. */
static bool read_outer_stack(struct deep *deep, struct deep_thread *thread,
                             const struct walk_position *from)
{
    struct snapshot *snapshot = &thread->latest;
    size_t size = thread->high - thread->low <= MAX_READ_TOTAL ? thread->high - thread->low : 0;
    for (size = size ? size : FIRST_READ_SIZE; size <= MAX_READ_TOTAL; size *= 2) {
        if (size > snapshot->capacity) {
            snapshot_free(snapshot);
            snapshot->bytes = allocate_uninherited(snapshot->capacity = size);
        }
        snapshot->address = thread->low;
        snapshot->size = memory_reader_read(&thread->reader, thread->low, snapshot->bytes, size);
        if (reaches_root(deep, from, snapshot, &deep->walk)) {
            thread->high = sp_at(&deep->walk.position) + KIB;
            return true;
        }
        if (deep->walk.end != WALK_COPY_ENDED || snapshot->size < size)
            break;
    }
    return false;
}

/* While the thread is shallower than a cut, the return-address slot at the cut is reused for the
 * other calls of the same function. Such a call site still counts as the same caller. */
static bool is_same_caller(const struct deep *deep, struct frame a, struct frame b)
{
    if (frames_equal(a, b))
        return true;
    struct module *module = modules_get(&deep->tracker->modules, a.file);
    return a.file == b.file && module && module->is_usable &&
           image_calls_diverge(&module->image, a.address, b.address);
}

/* Compares from the root inward. The first frame of each walk is left out, since that is at its own
 * cut. */
static bool agrees_with_streak(const struct deep *deep, const struct streak *streak,
                               const struct walk *walk)
{
    for (size_t i = 1; i < MIN(streak->frames.count, walk->count); i++)
        if (!is_same_caller(deep, streak->frames.items[streak->frames.count - i],
                            walk->frames[walk->count - i]))
            return false;
    return true;
}

static void set_reference(struct streak *streak, const struct walk_position *innermost_cut,
                          const struct walk *walk)
{
    streak->innermost_cut = *innermost_cut;
    streak->frames.count = 0;
    for (size_t i = 0; i < walk->count; i++)
        ARRAY_PUSH(streak->frames, walk->frames[i]);
}

static bool frames_match(const struct frame *a, const struct frame *b, size_t count)
{
    while (count--)
        if (!frames_equal(a[count], b[count]))
            return false;
    return true;
}

/* The node of the outer stack that the last two snapshots both give from this cut, or NO_NODE. */
static uint32_t walk_beyond(struct deep *deep, struct deep_thread *thread,
                            const struct walk_position *cut)
{
    struct walk *outer = &deep->walk;
    struct streak *streak = &thread->streak;
    if (!reaches_root(deep, cut, &thread->latest, outer) ||
        !reaches_root(deep, cut, &thread->previous, &deep->earlier_walk) ||
        outer->count != deep->earlier_walk.count ||
        !frames_match(outer->frames, deep->earlier_walk.frames, outer->count) ||
        !agrees_with_streak(deep, streak, outer))
        return NO_NODE;
    if (sp_at(cut) < sp_at(&streak->innermost_cut))
        set_reference(streak, cut, outer);
    return window_extend(deep->window, ROOT_NODE, outer->frames, outer->count);
}

static bool positions_equal(const struct walk_position *a, const struct walk_position *b)
{
    if (a->registers.pc != b->registers.pc || a->registers.known != b->registers.known ||
        a->is_return_address != b->is_return_address)
        return false;
    for (size_t i = 0; i < MAX_REGISTERS; i++)
        if (register_is_known(&a->registers, i) && a->registers.value[i] != b->registers.value[i])
            return false;
    return true;
}

/* Makes the sample a candidate, if its outer stack is known and agrees with any frames that frame
 * pointers gave beyond its cut. */
static bool infer(struct deep *deep, struct deep_thread *thread, const struct cut_sample *sample)
{
    const struct walk_position *cut = &sample->position;
    struct cached_outer *cached = &deep->outer_cache[sp_at(cut) % OUTER_CACHE_SIZE];
    if (cached->pass != deep->pass || !positions_equal(&cached->cut, cut))
        *cached = (struct cached_outer){*cut, deep->pass, walk_beyond(deep, thread, cut)};
    if (cached->outer == NO_NODE)
        return false;
    /* Without [truncated], the frames beyond the cut, and the frame at it, which starts the outer
     * stack. */
    size_t inner = window_frames(deep->window, sample->node, deep->frames) - 2 - sample->chained;
    if (sample->chained &&
        (window_frames(deep->window, cached->outer, deep->walk.frames) <= sample->chained ||
         !frames_match(deep->frames + inner + 1, deep->walk.frames + 1, sample->chained)))
        return false;
    uint32_t node = window_extend(deep->window, cached->outer, deep->frames, inner);
    ARRAY_PUSH(thread->candidates,
               (struct candidate){sample->node, node, sample->label_set, sample->second,
                                  sample->event, sample->weight});
    return true;
}

static void resolve_pending(struct deep *deep, struct deep_thread *thread, bool has_two_snapshots)
{
    size_t left = 0;
    deep->pass++;
    ARRAY_EACH (pending, thread->pending) {
        if (complete_by_entry(deep, thread, &pending->sample) ||
            (has_two_snapshots && infer(deep, thread, &pending->sample)))
            continue;
        if (--pending->reads_left > 0)
            thread->pending.items[left++] = *pending;
        else
            count_truncated(deep, &pending->sample);
    }
    thread->pending.count = left;
}

static void choose_range(struct deep_thread *thread)
{
    if (thread->streak.frames.count == 0)
        thread->low = UINT64_MAX;
    ARRAY_EACH (pending, thread->pending) {
        uint64_t cut = sp_at(&pending->sample.position);
        uint64_t low = cut - MIN(cut - pending->sample.sp, READ_MARGIN);
        /* A cut on some other stack, such as a signal handler's, must not move the range. */
        if (thread->low == UINT64_MAX || (low < thread->low && thread->low - low < MAX_READ_TOTAL))
            thread->low = low;
    }
}

static void read_current_thread(void *argument)
{
    struct deep *deep = argument;
    struct deep_thread *thread = deep->current;
    struct streak *streak = &thread->streak;
    bool is_under_way = streak->frames.count > 0;
    struct walk_position innermost_cut =
        is_under_way ? streak->innermost_cut : thread->pending.items->sample.position;
    choose_range(thread);
    int64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool has_read = read_outer_stack(deep, thread, &innermost_cut);
    deep->reading_cpu += clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    if (!has_read) {
        resolve_pending(deep, thread, false);
        if (++streak->failed_reads > MAX_FAILED_READS)
            end_streak(deep, thread);
        return;
    }
    const struct walk *walk = &deep->walk;
    if (walk->count >= ENTRY_FRAMES)
        memcpy(thread->entry, walk->frames + walk->count - ENTRY_FRAMES, sizeof thread->entry);
    if (is_under_way &&
        (walk->count != streak->frames.count || !agrees_with_streak(deep, streak, walk))) {
        thread->brief_streaks += streak->reads <= BRIEF_STREAK_READS;
        end_streak(deep, thread);
    }
    if (streak->frames.count == 0) {
        set_reference(streak, &innermost_cut, walk);
        streak->began = deep->tracker->now;
        /* These samples are older than the streak, so it says nothing about them. */
        ARRAY_EACH (pending, thread->pending)
            pending->reads_left = 0;
    }
    streak->failed_reads = 0;
    resolve_pending(deep, thread, ++streak->reads > 1);
    struct snapshot spare = thread->previous;
    thread->previous = thread->latest;
    thread->latest = spare;
}

int64_t deep_next_read(const struct deep *deep)
{
    return deep->next_read;
}

void deep_read_stacks(struct deep *deep)
{
    struct tracker *tracker = deep->tracker;
    if (tracker->now < deep->next_read)
        return;
    deep->reading_cpu = 0;
    bool reads_again = false;
    for (size_t i = deep->threads.count; i-- > 0;) {
        struct deep_thread *thread = deep->current = &deep->threads.items[i];
        struct task *task = tasks_find(&tracker->tasks, thread->tid);
        if (!task || task->has_exited || task->process->pid != thread->pid) {
            drop_thread(deep, thread);
        } else if (tracker->now - thread->last_sample_at > SHALLOW_TIMEOUT + 4 * deep->period) {
            end_streak(deep, thread);
        } else if (needs_read(deep, thread)) {
            if (!thread->reader.access)
                thread->reader = memory_reader_open(tracker->access, thread->tid);
            tracker->walked = task;
            tracker_guard(tracker, read_current_thread, deep);
            reads_again |= needs_read(deep, thread);
        }
    }
    int64_t pause = MAX(LEAST_INTERVAL, deep->reading_cpu * PAUSE_PER_COST / 2);
    /* At random, so that the reads cannot fall into step with a periodic thread. */
    deep->next_read =
        reads_again ? monotonic_ns() + pause + (int64_t)random_below(2 * (uint64_t)pause) : NEVER;
}

void deep_settle(struct deep *deep)
{
    while (deep->threads.count)
        drop_thread(deep, deep->threads.items);
    deep->next_read = NEVER;
}
