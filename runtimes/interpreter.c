#include "runtimes/interpreter.h"

#include <assert.h>

/* How much of the live stack is read beyond the sample's copy, at first and at most. */
#define FIRST_OUTER_STACK (32 * KIB)
#define MAX_OUTER_STACK (512 * KIB)
/* The frames of calls that have returned lie up to this far below SP. */
#define ABANDONED_STACK (64 * KIB)
#define MAX_LARGE_FRAME (64 * MIB)
#define BEYOND_LARGE_FRAME (2 * KIB)
#define FRAMES_BEYOND_LARGE_ONE 5

enum {
    /* Calls that may lie outside the outermost group, as they do under a greenlet. */
    MAX_FOREIGN_CALLS = 64,
    MAX_THREAD_GUESSES = 48,
    DOUBTS_TO_GUESS = 4,
    /* Reads in a row that must find a function under the same callers, for a late one to count. */
    STREAK_TO_TRUST = 24,
    REMEMBERED_CALLERS = 1024,
};

/* Who has been seen to call a function from within one call of the evaluator, in any process. */
struct caller_record {
    uint64_t callee, callers; /* hashes */
    int64_t seen_at;
    uint32_t streak;
    bool has_changed;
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
    struct walk spare;
    struct caller_record callers[REMEMBERED_CALLERS];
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

struct walk *pairing_spare_walk(struct pairing *pairing)
{
    return &pairing->spare;
}

static bool read_groups(struct pairing *pairing, uint64_t thread_state)
{
    struct interpreter *interpreter = pairing->interpreter;
    interpreter->foreign_groups = 0;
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

/* At the innermost end one of the two may be a step ahead of the other. So this starts at the
 * outermost, unless the native walk was cut short. */
static void pair_in_order(struct pairing *pairing)
{
    const size_t calls = pairing->calls.count;
    const size_t own = pairing->group_count - pairing->interpreter->foreign_groups;
    const size_t count = MIN(calls, own);
    pairing->pairs = pairing->calls.walk.end == WALK_ROOT
                         ? (struct pairs){calls - count, own - count, count}
                         : (struct pairs){0, 0, count};
}

/* Outer frames change last, so this starts there. If the native walk was cut short, its outermost
 * call may belong to any group. */
static bool match_groups(struct pairing *pairing)
{
    const size_t calls = pairing->calls.count;
    const size_t groups = pairing->group_count;
    assert(groups > 0);
    if (!pairing->interpreter->ops->confirms) {
        pair_in_order(pairing);
        return true;
    }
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
    uint64_t tried[MAX_THREAD_GUESSES];
    size_t guesses = 0;
    for (size_t i = 0; i < call->word_count && guesses < MAX_THREAD_GUESSES && fewest_left; i++) {
        uint64_t word = call->words[i];
        const struct evaluator_call before = {.words = tried, .word_count = (uint32_t)guesses};
        if (!is_pointer(word) || is_on_stack(pairing, stack, word) ||
            evaluator_call_holds(&before, word) ||
            interpreter->process->unwinder->find_code(interpreter->process->unwinder->context,
                                                      word))
            continue;
        tried[guesses++] = word;
        if (interpreter->ops->is_thread_state(interpreter->state, word) &&
            read_groups(pairing, word) && match_groups(pairing) &&
            pairing->pairs.call < fewest_left) {
            best = word;
            fewest_left = interpreter->ops->confirms ? pairing->pairs.call : 0;
        }
    }
    return best;
}

/* The same, among the innermost words of the stack. */
static uint64_t guess_from_stack(struct pairing *pairing, const struct memory *stack)
{
    const struct evaluator_call all = {.words = (const uint64_t *)(const void *)stack->bytes,
                                       .word_count = (uint32_t)(stack->size / WORD_SIZE)};
    return guess_thread_state(pairing, &all, stack);
}

/* `is_read` says that the groups of the remembered thread state are at hand. Where they leave calls
 * unexplained the read was mostly just late, so a better state is sought only now and then. */
static bool match_thread(struct pairing *pairing, const struct evaluator_call *call,
                         const struct memory *stack, bool is_read)
{
    struct interpreter *interpreter = pairing->interpreter;
    uint64_t *known = remembered_thread_state(interpreter);
    bool is_paired = is_read && match_groups(pairing);
    if (interpreter->only_thread_state || (is_paired && pairing->pairs.call == 0) ||
        (*known && evaluator_call_holds(call, *known) && ++interpreter->doubts % DOUBTS_TO_GUESS))
        return is_paired;
    uint64_t guess = guess_thread_state(pairing, call, stack);
    /* An evaluator that runs each instruction by a tail call leaves the state to those. */
    if (!guess && interpreter->process->is_thread_stopped)
        guess = guess_from_stack(pairing, stack);
    guess = !guess && is_paired ? *known : guess;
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

/* A frame of a megabyte, as holds the VM stack of each of Ruby's threads, is not worth reading.
 * What is needed lies at its frame pointer, and beyond it are only the frames that began the
 * thread. */
static bool step_over_large_frame(struct pairing *pairing, const struct memory *stack,
                                  struct walk *walk)
{
    const struct runtime_process *process = pairing->interpreter->process;
    struct walk *rest = &pairing->spare;
    const struct registers *registers = &walk->position.registers;
    const uint64_t fp = registers->value[walk->position.machine->tracked[0]];
    if (walk->end != WALK_COPY_ENDED ||
        !register_is_known(registers, walk->position.machine->tracked[0]) ||
        fp - (stack->address + stack->size + FIRST_OUTER_STACK) > MAX_LARGE_FRAME)
        return false;
    uint8_t *bytes = pairing->longer_stack + MAX_SEARCHED_STACK - BEYOND_LARGE_FRAME;
    struct memory top = {fp - BEYOND_LARGE_FRAME / 8, bytes};
    top.size = remote_read_some(process, top.address, bytes, BEYOND_LARGE_FRAME);
    walk_by_rules(process->unwinder, &walk->position, &top, rest);
    if (rest->end != WALK_ROOT ||
        rest->count > MIN(FRAMES_BEYOND_LARGE_ONE, MAX_FRAMES - walk->count))
        return false;
    memcpy(walk->frames + walk->count - 1, rest->frames, rest->count * sizeof *rest->frames);
    walk->count += rest->count - 1;
    walk->position = rest->position;
    walk->end = WALK_ROOT;
    return true;
}

/* The live stack is no older than the groups, so its calls are as sure as those. */
static void find_calls_beyond_copy(struct pairing *pairing, const struct runtime_sample *sample)
{
    const struct memory *copy = &sample->stack;
    /* The size of a perf record has 16 bits. */
    assert(copy->size + MAX_OUTER_STACK <= sizeof pairing->longer_stack);
    if (step_over_large_frame(pairing, copy, &pairing->calls.walk))
        return;
    struct memory longer = *copy;
    longer.bytes = memcpy(pairing->longer_stack, copy->bytes, copy->size);
    for (size_t outer = FIRST_OUTER_STACK;
         outer <= MAX_OUTER_STACK && pairing->calls.walk.end == WALK_COPY_ENDED; outer *= 4) {
        longer.size +=
            remote_read_some(pairing->interpreter->process, longer.address + longer.size,
                             pairing->longer_stack + longer.size, copy->size + outer - longer.size);
        find_calls(pairing, sample->start, &longer);
        step_over_large_frame(pairing, &longer, &pairing->calls.walk);
    }
}

/* Reads the groups of the thread state that we know, if it is still this thread's. Where calls
 * confirm their groups, they show that too. */
static bool read_known_groups(struct pairing *pairing)
{
    struct interpreter *interpreter = pairing->interpreter;
    if (interpreter->only_thread_state)
        return read_groups(pairing, interpreter->only_thread_state);
    uint64_t known = *remembered_thread_state(interpreter);
    return known &&
           (interpreter->ops->confirms ||
            interpreter->ops->is_thread_state(interpreter->state, known)) &&
           read_groups(pairing, known);
}

/* Where one call runs many frames, the words of an outer call are mostly old, and confirm whatever
 * has since run at its depth. So once the innermost call has ended, no outer one is believed. */
static bool trusts_outer_calls(const struct pairing *pairing)
{
    const struct interpreter *interpreter = pairing->interpreter;
    return interpreter->process->is_thread_stopped || interpreter->has_one_frame_per_call ||
           pairing->pairs.call == 0;
}

/* False if the native stack is to stay as it is. There may be no pairs even so. */
static bool find_pairs(struct pairing *pairing, const struct runtime_sample *sample)
{
    struct interpreter *interpreter = pairing->interpreter;
    const struct evaluator_calls *calls = &pairing->calls;
    if (!interpreter->evaluator.hot.end) {
        interpreter->innermost_call = NULL;
        pairing->calls.count = 0;
        pairing->calls.walk.position = sample->walk->position;
        guess_from_stack(pairing, &sample->stack);
    }
    /* First of all, where the thread may be running on. */
    bool is_read = interpreter->ops->confirms && read_known_groups(pairing);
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
    interpreter->innermost_call = calls->items;
    interpreter->call_count = calls->count;
    if (!interpreter->ops->confirms)
        is_read = read_known_groups(pairing);
    size_t asked = interpreter->ops->confirms ? calls_in_copy - 1 : 0;
    if (match_thread(pairing, &calls->items[asked], &sample->stack, is_read) &&
        trusts_outer_calls(pairing))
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
    if (!interpreter->ops->frame_of_call ||
        !interpreter->ops->frame_of_call(interpreter->state, call, &frame))
        return false;
    add_native_frames(pairing, call->frame);
    ARRAY_PUSH(pairing->merged, frame);
    if (interpreter->has_one_frame_per_call)
        skip_evaluator_frame(pairing);
    return true;
}

/* A call's words confirm only the innermost frame of its group. Of a late read, the others count
 * only where that function has always been found under them. */
static bool has_sure_callers(struct pairing *pairing, const struct frame *frames, size_t count)
{
    const struct interpreter *interpreter = pairing->interpreter;
    const struct runtime_process *process = interpreter->process;
    if (!interpreter->ops->confirms || interpreter->has_one_frame_per_call)
        return true;
    uint64_t callee = hash_pair(frames[0].address >> LINE_BITS, process->names->generation);
    uint64_t callers = 0;
    for (size_t i = 1; i < count; i++)
        callers = hash_mix(callers, frames[i].address);
    struct caller_record *record = &pairing->callers[callee % REMEMBERED_CALLERS];
    if (record->callee != callee)
        *record = (struct caller_record){callee, callers};
    record->has_changed |= record->callers != callers;
    record->streak += record->seen_at != process->now && record->streak < STREAK_TO_TRUST;
    record->seen_at = process->now;
    return process->is_thread_stopped ||
           (!record->has_changed && record->streak == STREAK_TO_TRUST);
}

static bool add_group(struct pairing *pairing, size_t group, enum frame_motion motion,
                      const struct evaluator_call *call)
{
    const struct interpreter *interpreter = pairing->interpreter;
    return interpreter->ops->add_frames(interpreter->state, group, motion, call, &pairing->merged);
}

/* Only the innermost pair can have moved: each of the others is still in the call that it made. */
static bool merge_pair(struct pairing *pairing, size_t number)
{
    struct interpreter *interpreter = pairing->interpreter;
    const struct pairs *pairs = &pairing->pairs;
    const struct evaluator_call *call = &pairing->calls.items[pairs->call + number];
    const bool is_stopped = interpreter->process->is_thread_stopped;
    enum frame_motion motion = FRAME_UNMOVED;
    if (number == 0 && !is_stopped)
        motion = pairs->call > 0 ? FRAME_HAS_MOVED : FRAME_MAY_HAVE_MOVED;
    add_native_frames(pairing, call->frame);
    size_t before = pairing->merged.count;
    /* These have been entered, and their calls of the evaluator have yet to be. */
    for (size_t group = 0; number == 0 && !interpreter->ops->confirms && group < pairs->group;
         group++)
        if (!add_group(pairing, group, FRAME_UNMOVED, NULL))
            return false;
    if (!add_group(pairing, pairs->group + number, motion, call))
        return false;
    size_t added = pairing->merged.count - before;
    if (added && !has_sure_callers(pairing, pairing->merged.items + before, added) && added > 1)
        pairing->merged.count = before + 1;
    else if (added)
        skip_evaluator_frame(pairing);
    return true;
}

/* Returns whether `merged` is sound and has any of the interpreter's frames. */
static bool merge(struct pairing *pairing)
{
    const struct pairs *pairs = &pairing->pairs;
    assert(pairs->call + pairs->count <= pairing->calls.count);
    assert(pairs->group + pairs->count <= pairing->group_count);
    pairing->merged.count = pairing->next_native = 0;
    bool has_named_frames = pairs->count > 0;
    for (size_t call = 0; call < (trusts_outer_calls(pairing) ? pairs->call : 1); call++)
        has_named_frames |= merge_unpaired_call(pairing, &pairing->calls.items[call]);
    for (size_t number = 0; number < pairs->count; number++)
        if (!merge_pair(pairing, number))
            return false;
    add_native_frames(pairing, pairing->calls.walk.count);
    /* Where the native stack is cut short, the interpreter's goes on. */
    for (size_t group = pairs->group + pairs->count; group < pairing->group_count; group++)
        if (!add_group(pairing, group, FRAME_UNMOVED, NULL))
            return false;
    return has_named_frames;
}

static bool pair_and_merge(struct pairing *pairing, const struct runtime_sample *sample)
{
    const struct interpreter *interpreter = pairing->interpreter;
    return (interpreter->process->is_thread_stopped || interpreter->ops->confirms) &&
           find_pairs(pairing, sample) && merge(pairing);
}

enum added_frames interpreter_finish(struct interpreter *interpreter, struct pairing *pairing,
                                     const struct runtime_sample *sample)
{
    struct runtime_process *process = interpreter->process;
    struct walk *walk = sample->walk;
    if (!sample->start->machine)
        return ADDED_FROM_SAMPLE;
    pairing->interpreter = interpreter;
    interpreter->stack_start = sample->stack.address;
    interpreter->stack_end = walk->end == WALK_ROOT
                                 ? walk->position.registers.value[walk->position.machine->sp]
                                 : sample->stack.address + MAX_SEARCHED_STACK;
    bool is_merged = pair_and_merge(pairing, sample);
    if (is_merged && process->is_thread_stopped &&
        !process->has_stayed_stopped(process->context, &sample->stack)) {
        process->is_thread_stopped = false;
        is_merged = pair_and_merge(pairing, sample);
    }
    if (!is_merged)
        return step_over_large_frame(pairing, &sample->stack, walk) ? ADDED_BY_INFERENCE
                                                                    : ADDED_FROM_SAMPLE;
    walk->count = MIN(pairing->merged.count, MAX_FRAMES);
    walk->end = walk->count < pairing->merged.count ? WALK_TOO_DEEP : pairing->calls.walk.end;
    walk->is_inferred = pairing->calls.walk.is_inferred;
    memcpy(walk->frames, pairing->merged.items, walk->count * sizeof *walk->frames);
    return process->is_thread_stopped ? ADDED_FROM_STOPPED_THREAD : ADDED_BY_INFERENCE;
}
