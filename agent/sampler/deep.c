#include "agent/sampler/deep.h"

#include "agent/tracking/guard.h"
#include "compat/clock.h"
#include "compat/random.h"

#define LEAST_INTERVAL (10 * NS_PER_MS)
#define WATCH_LIFETIME (5 * NS_PER_SECOND)
/* A thread that is deep for less than this is not worth a look; one that rests for longer than that
 * is not worth another. */
#define LEAST_DEEP_TIME (20 * NS_PER_MS)
#define LONGEST_REST (300 * NS_PER_MS)
#define FIRST_READ_SIZE (128 * KIB)
#define MAX_READ_TOTAL (8 * MIB)
/* Read this much below a cut too, for later samples that are cut further in. */
#define READ_MARGIN (32 * KIB)

enum {
    MAX_WATCHES = 8,
    MAX_VERDICTS = 1 << 18,
    /* Looks pause for this many times what they cost. */
    REST_FACTOR = 50,
    /* Two callers that take turns at random fool this many looks in a row once in 500 tries. */
    LOOKS_FOR_TRUST = 10,
    LOOKS_PER_GLIMPSE = 200, /* so glimpses, which measure our error, stay at 0.5% */
    GLIMPSE_LOOKS = 2,
    HOPELESS_GLIMPSES = 25,
    LOOKS_PER_SAMPLE = 8,
    MAX_MISSES = 10,
    ENTRY_FRAMES = 3,
    JOINS = 61, /* a prime, since cuts lie a whole number of frames apart */
    MAX_KERNEL_AND_MARKER = 1024,
};

struct snapshot {
    uint64_t address;
    uint8_t *bytes; /* not inherited, since the workers that parse users' files are our forks */
    size_t size, capacity;
};

struct waiting {
    struct cut_sample sample;
    int looks_left;
};

/* A sample's two possible stacks. */
struct verdict {
    uint32_t truncated, inferred, subject;
    uint8_t event;
    uint64_t weight;
};

/* What a look found beyond a cut. Many samples share one. Walking on for each of them would make
 * looks dearer, so rarer, and so dearer still. */
struct join {
    struct walk_position cut;
    uint64_t review; /* that it holds for */
    uint32_t outer;  /* NO_NODE if it is in doubt */
};

/* Looks in a row that found the same outer stack. */
struct stretch {
    struct walk_position anchor; /* the innermost cut, from which we compare */
    ARRAY(struct frame) frames;  /* empty if no stretch is under way */
    int64_t began;
    int64_t looks, misses;
    size_t first_verdict;
};

struct watch {
    pid_t pid, tid;
    struct memory_reader reader;
    int64_t last_sample_at;
    uint64_t low, high; /* what to read */
    struct snapshot latest, previous;
    ARRAY(struct waiting) waiting;
    struct stretch stretch;
    ARRAY(struct verdict) verdicts;
    int64_t trusted_looks;
    int64_t glimpses; /* stretches so short that others like them must have gone unseen */
    struct frame entry[ENTRY_FRAMES]; /* the thread's outermost frames */
};

struct deep {
    struct tracker *tracker;
    struct window *window;
    int64_t period, next_look;
    ARRAY(struct watch) watches;
    struct watch *current;
    struct walk walk, earlier_walk;
    uint64_t review;
    struct join joins[JOINS];
    struct frame frames[MAX_FRAMES + MAX_KERNEL_AND_MARKER];
};

struct deep *deep_create(struct tracker *tracker, struct window *window, int64_t period)
{
    struct deep *deep = NEW(struct deep);
    deep->tracker = tracker;
    deep->window = window;
    deep->period = period;
    deep->next_look = NEVER;
    return deep;
}

void deep_destroy(struct deep *deep)
{
    deep_settle(deep);
    ARRAY_FREE(deep->watches);
    free(deep);
}

static uint64_t sp_at(const struct walk_position *position)
{
    return position->registers.value[position->machine->sp];
}

static void give_up(struct deep *deep, const struct cut_sample *sample)
{
    window_add(
        deep->window,
        (struct stack_key){sample->node, sample->subject, STACK_TRUNCATED, .event = sample->event},
        1, sample->weight);
}

static void pronounce(struct deep *deep, struct watch *watch, size_t first, bool is_trusted)
{
    for (size_t i = first; i < watch->verdicts.count; i++) {
        const struct verdict *verdict = &watch->verdicts.items[i];
        struct stack_key key = {is_trusted ? verdict->inferred : verdict->truncated,
                                verdict->subject, is_trusted ? STACK_INFERRED : STACK_TRUNCATED,
                                .event = verdict->event};
        window_add(deep->window, key, 1, verdict->weight);
    }
    watch->verdicts.count = first;
}

/* A look proves little while the thread is not deep: the old frames still lie below its SP. So
 * looks count only in proportion to the time that samples show it deep. */
static void end_stretch(struct deep *deep, struct watch *watch)
{
    struct stretch *stretch = &watch->stretch;
    int64_t deep_time = (int64_t)(watch->verdicts.count - stretch->first_verdict) * deep->period;
    int64_t interval = (deep->tracker->now - stretch->began) / GREATER(stretch->looks, 1);
    int64_t looks = LESSER(stretch->looks, deep_time / GREATER(interval, 1));
    if (looks >= LOOKS_FOR_TRUST)
        watch->trusted_looks += looks;
    else
        pronounce(deep, watch, stretch->first_verdict, false);
    ARRAY_EACH (waiting, watch->waiting)
        give_up(deep, &waiting->sample);
    watch->waiting.count = 0;
    stretch->first_verdict = watch->verdicts.count;
    stretch->frames.count = 0;
    stretch->looks = stretch->misses = 0;
}

static void forget(struct snapshot *snapshot)
{
    release_uninherited(snapshot->bytes, snapshot->capacity);
    *snapshot = (struct snapshot){0};
}

static void end_watch(struct deep *deep, struct watch *watch)
{
    end_stretch(deep, watch);
    /* One glimpse is allowed for a look that fell into a change of caller. */
    pronounce(deep, watch, 0, watch->glimpses <= 1 + watch->trusted_looks / LOOKS_PER_GLIMPSE);
    memory_reader_close(&watch->reader);
    forget(&watch->latest);
    forget(&watch->previous);
    ARRAY_FREE(watch->waiting);
    ARRAY_FREE(watch->verdicts);
    ARRAY_FREE(watch->stretch.frames);
    *watch = deep->watches.items[--deep->watches.count];
}

/* A frame-pointer chain ends in the C library, a frame or two short of the thread's entry. Those
 * frames last as long as the thread, so nothing is inferred by adding them. */
static bool complete_by_entry(struct deep *deep, const struct watch *watch,
                              const struct cut_sample *sample)
{
    if (!sample->chained)
        return false;
    size_t count = window_frames(deep->window, sample->node, deep->frames) - 1;
    for (size_t i = 0; i + 1 < ENTRY_FRAMES; i++) {
        if (frames_equal(deep->frames[count - 1], watch->entry[i]) &&
            watch->entry[i].file == watch->entry[ENTRY_FRAMES - 2].file) {
            uint32_t node =
                window_extend(deep->window, ROOT_NODE, watch->entry + i + 1, ENTRY_FRAMES - i - 1);
            node = window_extend(deep->window, node, deep->frames, count);
            window_add(
                deep->window,
                (struct stack_key){node, sample->subject, STACK_WHOLE, .event = sample->event}, 1,
                sample->weight);
            return true;
        }
    }
    return false;
}

static struct watch *watch_for(struct deep *deep, const struct task *task)
{
    ARRAY_EACH (watch, deep->watches)
        if (watch->tid == task->tid)
            return watch;
    for (size_t i = deep->watches.count; i-- > 0;)
        if (deep->tracker->now - deep->watches.items[i].last_sample_at > WATCH_LIFETIME)
            end_watch(deep, &deep->watches.items[i]);
    if (deep->watches.count == MAX_WATCHES)
        return NULL;
    ARRAY_PUSH(deep->watches,
               (struct watch){.pid = task->process->pid, .tid = task->tid, .reader.fd = -1});
    return &deep->watches.items[deep->watches.count - 1];
}

static bool needs_look(const struct deep *deep, const struct watch *watch)
{
    if (watch->stretch.frames.count)
        return watch->glimpses <= HOPELESS_GLIMPSES;
    return (int64_t)watch->waiting.count * deep->period >= LEAST_DEEP_TIME;
}

void deep_take(struct deep *deep, const struct task *task, const struct cut_sample *sample)
{
    struct watch *watch = sample->node == NO_NODE ? NULL : watch_for(deep, task);
    if (watch)
        watch->last_sample_at = deep->tracker->now;
    if (watch && complete_by_entry(deep, watch, sample))
        return;
    if (!watch || watch->glimpses > HOPELESS_GLIMPSES || watch->verdicts.count >= MAX_VERDICTS) {
        give_up(deep, sample);
        return;
    }
    ARRAY_PUSH(watch->waiting, (struct waiting){*sample, LOOKS_PER_SAMPLE});
    if (deep->next_look == NEVER && needs_look(deep, watch))
        deep->next_look = deep->tracker->now;
}

static bool reaches_root(struct deep *deep, const struct walk_position *from,
                         const struct snapshot *snapshot, struct walk *walk)
{
    struct memory stack = {snapshot->address, snapshot->bytes, snapshot->size};
    walk_stack(&deep->tracker->unwinder, from, &stack, walk);
    return walk->end == WALK_ROOT && walk->count >= 2;
}

/* Leaves the walk from `from` in deep->walk. */
static bool read_outer_stack(struct deep *deep, struct watch *watch,
                             const struct walk_position *from)
{
    struct snapshot *snapshot = &watch->latest;
    size_t size = watch->high - watch->low <= MAX_READ_TOTAL ? watch->high - watch->low : 0;
    for (size = size ? size : FIRST_READ_SIZE; size <= MAX_READ_TOTAL; size *= 2) {
        if (size > snapshot->capacity) {
            forget(snapshot);
            snapshot->bytes = allocate_uninherited(snapshot->capacity = size);
        }
        snapshot->address = watch->low;
        snapshot->size = memory_reader_read(&watch->reader, watch->low, snapshot->bytes, size);
        if (reaches_root(deep, from, snapshot, &deep->walk)) {
            watch->high = sp_at(&deep->walk.position) + KIB;
            return true;
        }
        if (deep->walk.end != WALK_COPY_ENDED || snapshot->size < size)
            break;
    }
    return false;
}

/* While the thread is shallower than a cut, the slot that led to the cut holds the return address
 * of whatever else that same function is calling. That is no change of caller. */
static bool is_same_caller(const struct deep *deep, struct frame a, struct frame b)
{
    if (frames_equal(a, b))
        return true;
    struct module *module = modules_get(&deep->tracker->modules, a.file);
    return a.file == b.file && module && module->is_usable &&
           image_calls_diverge(&module->image, a.address, b.address);
}

/* Compares from the root inward, leaving out the frames of the cuts themselves. */
static bool agrees_with_stretch(const struct deep *deep, const struct stretch *stretch,
                                const struct walk *walk)
{
    for (size_t i = 1; i < LESSER(stretch->frames.count, walk->count); i++)
        if (!is_same_caller(deep, stretch->frames.items[stretch->frames.count - i],
                            walk->frames[walk->count - i]))
            return false;
    return true;
}

static void set_anchor(struct stretch *stretch, const struct walk_position *anchor,
                       const struct walk *walk)
{
    stretch->anchor = *anchor;
    stretch->frames.count = 0;
    for (size_t i = 0; i < walk->count; i++)
        ARRAY_PUSH(stretch->frames, walk->frames[i]);
}

static bool frames_match(const struct frame *a, const struct frame *b, size_t count)
{
    while (count--)
        if (!frames_equal(a[count], b[count]))
            return false;
    return true;
}

/* The outer stack that the last two looks both give from this cut, or NO_NODE. */
static uint32_t walk_beyond(struct deep *deep, struct watch *watch, const struct walk_position *cut)
{
    struct walk *outer = &deep->walk;
    struct stretch *stretch = &watch->stretch;
    if (!reaches_root(deep, cut, &watch->latest, outer) ||
        !reaches_root(deep, cut, &watch->previous, &deep->earlier_walk) ||
        outer->count != deep->earlier_walk.count ||
        !frames_match(outer->frames, deep->earlier_walk.frames, outer->count) ||
        !agrees_with_stretch(deep, stretch, outer))
        return NO_NODE;
    if (sp_at(cut) < sp_at(&stretch->anchor))
        set_anchor(stretch, cut, outer);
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

static bool infer(struct deep *deep, struct watch *watch, const struct cut_sample *sample)
{
    const struct walk_position *cut = &sample->position;
    struct join *join = &deep->joins[sp_at(cut) % JOINS];
    if (join->review != deep->review || !positions_equal(&join->cut, cut))
        *join = (struct join){*cut, deep->review, walk_beyond(deep, watch, cut)};
    if (join->outer == NO_NODE)
        return false;
    size_t inner = window_frames(deep->window, sample->node, deep->frames) - 2 - sample->chained;
    if (sample->chained &&
        (window_frames(deep->window, join->outer, deep->walk.frames) <= sample->chained ||
         !frames_match(deep->frames + inner + 1, deep->walk.frames + 1, sample->chained)))
        return false;
    uint32_t node = window_extend(deep->window, join->outer, deep->frames, inner);
    ARRAY_PUSH(watch->verdicts, (struct verdict){sample->node, node, sample->subject, sample->event,
                                                 sample->weight});
    return true;
}

static void review_waiting(struct deep *deep, struct watch *watch, bool has_two_looks)
{
    size_t left = 0;
    deep->review++;
    ARRAY_EACH (waiting, watch->waiting) {
        if (complete_by_entry(deep, watch, &waiting->sample) ||
            (has_two_looks && infer(deep, watch, &waiting->sample)))
            continue;
        if (--waiting->looks_left > 0)
            watch->waiting.items[left++] = *waiting;
        else
            give_up(deep, &waiting->sample);
    }
    watch->waiting.count = left;
}

static void choose_range(struct watch *watch)
{
    if (watch->stretch.frames.count == 0)
        watch->low = UINT64_MAX;
    ARRAY_EACH (waiting, watch->waiting) {
        uint64_t cut = sp_at(&waiting->sample.position);
        uint64_t low = cut - LESSER(cut - waiting->sample.sp, READ_MARGIN);
        /* A cut on some other stack, such as a signal handler's, must not move the range. */
        if (watch->low == UINT64_MAX || (low < watch->low && watch->low - low < MAX_READ_TOTAL))
            watch->low = low;
    }
}

static void look_at(void *argument)
{
    struct deep *deep = argument;
    struct watch *watch = deep->current;
    struct stretch *stretch = &watch->stretch;
    bool is_under_way = stretch->frames.count > 0;
    struct walk_position anchor =
        is_under_way ? stretch->anchor : watch->waiting.items->sample.position;
    choose_range(watch);
    if (!read_outer_stack(deep, watch, &anchor)) {
        review_waiting(deep, watch, false);
        if (++stretch->misses > MAX_MISSES)
            end_stretch(deep, watch);
        return;
    }
    const struct walk *walk = &deep->walk;
    if (walk->count >= ENTRY_FRAMES)
        memcpy(watch->entry, walk->frames + walk->count - ENTRY_FRAMES, sizeof watch->entry);
    if (is_under_way &&
        (walk->count != stretch->frames.count || !agrees_with_stretch(deep, stretch, walk))) {
        watch->glimpses += stretch->looks <= GLIMPSE_LOOKS;
        end_stretch(deep, watch);
    }
    if (stretch->frames.count == 0) {
        set_anchor(stretch, &anchor, walk);
        stretch->began = deep->tracker->now;
        /* These were taken before the stretch began. */
        ARRAY_EACH (waiting, watch->waiting)
            waiting->looks_left = 0;
    }
    stretch->misses = 0;
    review_waiting(deep, watch, ++stretch->looks > 1);
    struct snapshot spare = watch->previous;
    watch->previous = watch->latest;
    watch->latest = spare;
}

int64_t deep_next_look(const struct deep *deep)
{
    return deep->next_look;
}

void deep_look(struct deep *deep)
{
    struct tracker *tracker = deep->tracker;
    if (tracker->now < deep->next_look)
        return;
    int64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool looks_again = false;
    for (size_t i = deep->watches.count; i-- > 0;) {
        struct watch *watch = deep->current = &deep->watches.items[i];
        struct task *task = tasks_find(&tracker->tasks, watch->tid);
        if (!task || task->has_exited || task->process->pid != watch->pid) {
            end_watch(deep, watch);
        } else if (tracker->now - watch->last_sample_at > LONGEST_REST + 4 * deep->period) {
            end_stretch(deep, watch);
        } else if (needs_look(deep, watch)) {
            if (!watch->reader.access)
                watch->reader = memory_reader_open(tracker->access, watch->tid);
            tracker->walked = task;
            tracker_guard(tracker, look_at, deep);
            looks_again |= needs_look(deep, watch);
        }
    }
    int64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    int64_t pause = GREATER(LEAST_INTERVAL, cost * REST_FACTOR / 2);
    /* At random, so that no rhythm of the thread's can keep step with ours. */
    deep->next_look =
        looks_again ? monotonic_ns() + pause + (int64_t)random_below(2 * (uint64_t)pause) : NEVER;
}

void deep_settle(struct deep *deep)
{
    while (deep->watches.count)
        end_watch(deep, deep->watches.items);
    deep->next_look = NEVER;
}
