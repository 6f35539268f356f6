#include "runtimes/interpreter.h"

#include <assert.h>

/* How much of the live stack is read beyond the sample's copy, at first and at most. */
#define FIRST_OUTER_STACK (32 * KIB)
#define MAX_OUTER_STACK (512 * KIB)
/* The frames of calls that have returned lie up to this far below SP. */
#define ABANDONED_STACK (64 * KIB)

enum {
    /* Calls that may lie outside the outermost group, as they do under a greenlet. */
    MAX_FOREIGN_CALLS = 64,
    MAX_THREAD_GUESSES = 48,
    DOUBTS_TO_GUESS = 4,
};

/* Neighbouring calls and groups that belong together. */
struct pairs {
    size_t call, group; /* the innermost pair */
    size_t count;
};

struct pairing {
    struct interpreter *interpreter;
    size_t group_count;
    struct pairs pairs;
    frame_list merged;
    size_t next_native; /* the first frame of the native walk that is yet to be merged */
    struct evaluator_calls calls;
    uint8_t longer_stack[MAX_SEARCHED_STACK];
};

struct pairing *pairing_create(void)
{
    return allocate_uninherited(sizeof(struct pairing));
}

void pairing_destroy(struct pairing *pairing)
{
    ARRAY_FREE(pairing->merged);
    release_uninherited(pairing, sizeof *pairing);
}

static bool read_groups(struct pairing *pairing, uint64_t thread_state)
{
    const struct interpreter *interpreter = pairing->interpreter;
    pairing->group_count = interpreter->ops->read_groups(interpreter->state, thread_state);
    return pairing->group_count > 0;
}

/* How many belong together, from this call and group inward. */
static size_t count_pairs(const struct pairing *pairing, size_t call, size_t group)
{
    const struct interpreter *interpreter = pairing->interpreter;
    size_t count = 0;
    while (count <= MIN(call, group) &&
           interpreter->ops->confirms(interpreter->state, &pairing->calls.items[call - count],
                                      group - count))
        count++;
    return count;
}

/* Outer frames change last, so this starts there. If the native walk was cut short, its outermost
 * call may belong to any group. */
static bool match_groups(struct pairing *pairing)
{
    const size_t calls = pairing->calls.count;
    const size_t groups = pairing->group_count;
    assert(groups > 0);
    const size_t innermost_start = pairing->calls.walk.end == WALK_ROOT ? groups - 1 : 0;
    for (size_t call = calls; call-- > calls - MIN(calls, MAX_FOREIGN_CALLS);) {
        for (size_t group = groups; group-- > innermost_start;) {
            size_t count = count_pairs(pairing, call, group);
            pairing->pairs = (struct pairs){call + 1 - count, group + 1 - count, count};
            if (count)
                return true;
        }
    }
    return false;
}

static uint64_t *remembered_thread_state(struct interpreter *interpreter)
{
    return &interpreter->thread_states[interpreter->process->tid % REMEMBERED_THREADS];
}

static bool is_on_stack(const struct pairing *pairing, const struct memory *stack, uint64_t address)
{
    const struct walk_position *root = &pairing->calls.walk.position;
    return address + ABANDONED_STACK >= stack->address &&
           address <= root->registers.value[root->machine->sp];
}

/* Finding the thread state among a call's words needs no list of threads, which stripped builds do
 * not export, and works in any PID namespace. A lookalike leads only to outer frames, so the guess
 * that explains the most calls wins. The native stack is full of lookalikes, and never holds a true
 * thread state. */
static uint64_t guess_thread_state(struct pairing *pairing, const struct evaluator_call *call,
                                   const struct memory *stack)
{
    const struct interpreter *interpreter = pairing->interpreter;
    uint64_t best = 0;
    size_t fewest_left = SIZE_MAX;
    size_t guesses = 0;
    for (size_t i = 0; i < call->word_count && guesses < MAX_THREAD_GUESSES && fewest_left; i++) {
        uint64_t word = call->words[i];
        if (!is_pointer(word) || is_on_stack(pairing, stack, word))
            continue;
        guesses++;
        if (interpreter->ops->is_thread_state(interpreter->state, word) &&
            read_groups(pairing, word) && match_groups(pairing) &&
            pairing->pairs.call < fewest_left) {
            best = word;
            fewest_left = pairing->pairs.call;
        }
    }
    return best;
}

/* `is_read` says that the groups of the remembered thread state are at hand. Where they leave calls
 * unexplained the read was mostly just late, so a better state is sought only now and then. */
static bool match_thread(struct pairing *pairing, const struct evaluator_call *call,
                         const struct memory *stack, bool is_read)
{
    struct interpreter *interpreter = pairing->interpreter;
    uint64_t *known = remembered_thread_state(interpreter);
    if (*known && evaluator_call_holds(call, *known)) {
        bool is_paired = is_read && match_groups(pairing);
        if ((is_paired && pairing->pairs.call == 0) || ++interpreter->doubts % DOUBTS_TO_GUESS)
            return is_paired;
    }
    uint64_t guess = guess_thread_state(pairing, call, stack);
    *known = guess ? guess : *known;
    return guess && read_groups(pairing, guess) && match_groups(pairing);
}

static void find_calls(struct pairing *pairing, const struct walk_position *start,
                       const struct memory *stack)
{
    const struct interpreter *interpreter = pairing->interpreter;
    evaluator_find_calls(&interpreter->evaluator, interpreter->bias, interpreter->process->unwinder,
                         start, stack, &pairing->calls);
}

/* The live stack is no older than the groups, so its calls are as sure as those. */
static void find_calls_beyond_copy(struct pairing *pairing, const struct runtime_sample *sample)
{
    const struct memory *copy = &sample->stack;
    /* The size of a perf record has 16 bits. */
    assert(copy->size + MAX_OUTER_STACK <= sizeof pairing->longer_stack);
    struct memory longer = *copy;
    longer.bytes = memcpy(pairing->longer_stack, copy->bytes, copy->size);
    for (size_t outer = FIRST_OUTER_STACK;
         outer <= MAX_OUTER_STACK && pairing->calls.walk.end == WALK_COPY_ENDED; outer *= 4) {
        longer.size +=
            remote_read_some(pairing->interpreter->process, longer.address + longer.size,
                             pairing->longer_stack + longer.size, copy->size + outer - longer.size);
        find_calls(pairing, sample->start, &longer);
    }
}

/* False if the native stack is to stay as it is. There may be no pairs even so. */
static bool find_pairs(struct pairing *pairing, const struct runtime_sample *sample)
{
    const struct evaluator_calls *calls = &pairing->calls;
    /* First of all, since the thread may be running on. */
    uint64_t thread_state = *remembered_thread_state(pairing->interpreter);
    bool is_read = thread_state && read_groups(pairing, thread_state);
    find_calls(pairing, sample->start, &sample->stack);
    size_t calls_in_copy = calls->count;
    if (calls_in_copy == 0)
        return false;
    bool is_cut = calls->walk.end == WALK_COPY_ENDED;
    if (is_cut)
        find_calls_beyond_copy(pairing, sample);
    if (calls->count < calls_in_copy)
        return false;
    /* Unless a call in the sample's own bytes has a group, nothing ties the two together. */
    if (match_thread(pairing, &calls->items[calls_in_copy - 1], &sample->stack, is_read))
        return pairing->pairs.call < calls_in_copy;
    pairing->group_count = 0;
    pairing->pairs = (struct pairs){.call = calls_in_copy};
    return !is_cut;
}

static void add_native_frames(struct pairing *pairing, size_t end)
{
    for (; pairing->next_native < end; pairing->next_native++)
        ARRAY_PUSH(pairing->merged, pairing->calls.walk.frames[pairing->next_native]);
}

/* Passes over the evaluator's frame, and over a trampoline that names it again in a perf map. */
static void skip_evaluator_frame(struct pairing *pairing)
{
    const struct walk *native = &pairing->calls.walk;
    size_t caller = ++pairing->next_native;
    pairing->next_native +=
        caller < native->count && native->frames[caller].file == FIRST_RUNTIME_FILE + RUNTIME_JIT;
}

/* For a call that has ended or moved on. Where one call runs many frames, its native frame stays,
 * to stand for the callers that are lost. */
static bool merge_unpaired_call(struct pairing *pairing, const struct evaluator_call *call)
{
    const struct interpreter *interpreter = pairing->interpreter;
    struct frame frame;
    if (!interpreter->ops->frame_of_call(interpreter->state, call, &frame))
        return false;
    add_native_frames(pairing, call->frame);
    ARRAY_PUSH(pairing->merged, frame);
    if (interpreter->has_one_frame_per_call)
        skip_evaluator_frame(pairing);
    return true;
}

/* Only the innermost pair can have moved: each of the others is still in the call that it made. */
static bool merge_pair(struct pairing *pairing, size_t number)
{
    const struct interpreter *interpreter = pairing->interpreter;
    const struct pairs *pairs = &pairing->pairs;
    const struct evaluator_call *call = &pairing->calls.items[pairs->call + number];
    enum frame_motion motion = FRAME_UNMOVED;
    if (number == 0 && !interpreter->process->is_thread_stopped)
        motion = pairs->call > 0 ? FRAME_HAS_MOVED : FRAME_MAY_HAVE_MOVED;
    add_native_frames(pairing, call->frame);
    size_t before = pairing->merged.count;
    if (!interpreter->ops->add_frames(interpreter->state, pairs->group + number, motion,
                                      motion == FRAME_UNMOVED ? NULL : call, &pairing->merged))
        return false;
    if (pairing->merged.count > before)
        skip_evaluator_frame(pairing);
    return true;
}

/* Returns whether `merged` is sound and has any of the interpreter's frames. */
static bool merge(struct pairing *pairing)
{
    const struct interpreter *interpreter = pairing->interpreter;
    const struct pairs *pairs = &pairing->pairs;
    assert(pairs->call + pairs->count <= pairing->calls.count);
    assert(pairs->group + pairs->count <= pairing->group_count);
    pairing->merged.count = pairing->next_native = 0;
    bool has_named_frames = pairs->count > 0;
    for (size_t call = 0; call < pairs->call; call++)
        has_named_frames |= merge_unpaired_call(pairing, &pairing->calls.items[call]);
    for (size_t number = 0; number < pairs->count; number++)
        if (!merge_pair(pairing, number))
            return false;
    add_native_frames(pairing, pairing->calls.walk.count);
    /* Where the native stack is cut short, the interpreter's goes on. */
    for (size_t group = pairs->group + pairs->count; group < pairing->group_count; group++)
        if (!interpreter->ops->add_frames(interpreter->state, group, FRAME_UNMOVED, NULL,
                                          &pairing->merged))
            return false;
    return has_named_frames;
}

bool interpreter_finish(struct interpreter *interpreter, struct pairing *pairing,
                        const struct runtime_sample *sample)
{
    pairing->interpreter = interpreter;
    if (!sample->start->machine || !find_pairs(pairing, sample) || !merge(pairing))
        return false;
    struct walk *walk = sample->walk;
    walk->count = MIN(pairing->merged.count, MAX_FRAMES);
    walk->end = walk->count < pairing->merged.count ? WALK_TOO_DEEP : pairing->calls.walk.end;
    memcpy(walk->frames, pairing->merged.items, walk->count * sizeof *walk->frames);
    return true;
}
