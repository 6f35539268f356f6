#include "agent/runtimes/cpython/weave.h"

#include "agent/runtimes/cpython/evidence.h"

#define MAX_OUTER_STACK (512 * KIB)
#define ABANDONED_STACK (64 * KIB)
#define FIRST_OUTER_STACK (32 * KIB)

enum {
    /* Calls that may lie outside a chain's first frame, as they do under a greenlet. */
    MAX_FOREIGN_CALLS = 64,
    MAX_THREAD_GUESSES = 48,
    DOUBTS_TO_GUESS = 4,
};

/* Calls and runs that belong together, counted from the innermost of each. */
struct pairing {
    size_t call, run; /* the innermost pair */
    size_t count;
};

struct weaver {
    struct interpreter *interpreter;
    struct evidence evidence;
    struct python_stack stack;
    struct pairing pairing;
    ARRAY(uint8_t) longer_stack;
    ARRAY(struct frame) woven;
};

static struct weaver *the_weaver;

void python_weave_free(void)
{
    if (!the_weaver)
        return;
    ARRAY_FREE(the_weaver->evidence.calls);
    ARRAY_FREE(the_weaver->evidence.words);
    ARRAY_FREE(the_weaver->longer_stack);
    ARRAY_FREE(the_weaver->woven);
    free(the_weaver);
    the_weaver = NULL;
}

static bool belong_together(struct weaver *weaver, size_t call, size_t run)
{
    return evidence_confirms(&weaver->evidence, &weaver->evidence.calls.items[call],
                             weaver->interpreter, &weaver->stack, weaver->stack.runs[run]);
}

/* Outer frames change last, so pairing starts there and goes on while the sample bears it out. */
static bool pair(struct weaver *weaver)
{
    const size_t calls = weaver->evidence.calls.count;
    const size_t runs = weaver->stack.run_count;
    const size_t innermost_start = weaver->evidence.walk.end == WALK_ROOT ? runs - 1 : 0;
    for (size_t call = calls; call-- > calls - LESSER(calls, MAX_FOREIGN_CALLS);) {
        for (size_t run = runs; run-- > innermost_start;) {
            size_t count = 0;
            while (count <= LESSER(call, run) && belong_together(weaver, call - count, run - count))
                count++;
            weaver->pairing = (struct pairing){call + 1 - count, run + 1 - count, count};
            if (count)
                return true;
        }
    }
    return false;
}

static uint64_t *thread_state_of(struct interpreter *interpreter)
{
    return &interpreter->thread_states[interpreter->host->tid % REMEMBERED_THREADS];
}

/* The stack is full of things that point at frames, and it never holds a thread state. */
static bool is_on_stack(const struct weaver *weaver, const struct memory *stack, uint64_t address)
{
    const struct walk_position *root = &weaver->evidence.walk.position;
    return address + ABANDONED_STACK >= stack->address &&
           address <= root->registers.value[root->machine->sp];
}

/* Every call of the evaluator holds its thread's state. Finding it there needs no list of threads,
 * which stripped builds do not export, and works in any PID namespace and sub-interpreter. A
 * lookalike leads only to outer frames, so the guess that explains the most calls wins. */
static uint64_t guess_thread_state(struct weaver *weaver, const struct evaluator_call *call,
                                   const struct memory *stack)
{
    const uint64_t *words = evidence_words(&weaver->evidence, call);
    uint64_t best = 0;
    size_t fewest_left = SIZE_MAX;
    size_t guesses = 0;
    for (size_t i = 0; i < call->word_count && guesses < MAX_THREAD_GUESSES && fewest_left; i++) {
        if (!is_pointer(words[i]) || is_on_stack(weaver, stack, words[i]))
            continue;
        guesses++;
        if (python_is_thread_state(weaver->interpreter, words[i]) &&
            python_stack_read(weaver->interpreter, words[i], &weaver->stack) && pair(weaver) &&
            weaver->pairing.call < fewest_left) {
            best = words[i];
            fewest_left = weaver->pairing.call;
        }
    }
    return best;
}

static bool pair_with_thread(struct weaver *weaver, const struct evaluator_call *call,
                             const struct memory *stack, bool is_read)
{
    struct interpreter *interpreter = weaver->interpreter;
    uint64_t *known = thread_state_of(interpreter);
    if (*known && evidence_holds(&weaver->evidence, call, *known)) {
        bool is_paired = is_read && pair(weaver);
        if ((is_paired && weaver->pairing.call == 0) || ++interpreter->doubts % DOUBTS_TO_GUESS)
            return is_paired;
    }
    uint64_t guess = guess_thread_state(weaver, call, stack);
    *known = guess ? guess : *known;
    return guess && python_stack_read(interpreter, guess, &weaver->stack) && pair(weaver);
}

/* The frames beyond the copy are as sure as the Python frames that they are checked against. */
static void gather_beyond_copy(struct weaver *weaver, const struct runtime_sample *sample)
{
    const struct memory *copy = &sample->stack;
    struct memory longer = *copy;
    ARRAY_RESERVE(weaver->longer_stack, copy->size + MAX_OUTER_STACK);
    longer.bytes = memcpy(weaver->longer_stack.items, copy->bytes, copy->size);
    for (size_t outer = FIRST_OUTER_STACK;
         outer <= MAX_OUTER_STACK && weaver->evidence.walk.end == WALK_COPY_ENDED; outer *= 4) {
        longer.size += memory_reader_read(
            &weaver->interpreter->host->memory, longer.address + longer.size,
            weaver->longer_stack.items + longer.size, copy->size + outer - longer.size);
        evidence_gather(weaver->interpreter, sample->start, &longer, &weaver->evidence);
    }
    memset(weaver->longer_stack.items, 0, longer.size); /* stack bytes are secrets */
}

static bool find_pairs(struct weaver *weaver, const struct runtime_sample *sample)
{
    struct interpreter *interpreter = weaver->interpreter;
    struct evidence *evidence = &weaver->evidence;
    /* First of all, since the thread may be running on. */
    uint64_t thread_state = *thread_state_of(interpreter);
    bool is_read = thread_state && python_stack_read(interpreter, thread_state, &weaver->stack);
    evidence_gather(interpreter, sample->start, &sample->stack, evidence);
    size_t calls_in_copy = evidence->calls.count;
    if (calls_in_copy == 0)
        return false;
    bool is_cut = evidence->walk.end == WALK_COPY_ENDED;
    if (is_cut)
        gather_beyond_copy(weaver, sample);
    if (evidence->calls.count < calls_in_copy)
        return false;
    const struct evaluator_call *call = &evidence->calls.items[calls_in_copy - 1];
    if (pair_with_thread(weaver, call, &sample->stack, is_read))
        return weaver->pairing.call < calls_in_copy;
    weaver->pairing = (struct pairing){.call = calls_in_copy, .run = weaver->stack.run_count};
    return !is_cut;
}

/* `call` is given for the run that may have moved on since the sample. */
static bool add_run(struct weaver *weaver, struct python_run run, const struct evaluator_call *call)
{
    struct interpreter *interpreter = weaver->interpreter;
    for (size_t i = 0; i < run.count; i++) {
        const struct python_frame *frame = &weaver->stack.frames[run.first + i];
        if (frame->is_shim)
            continue;
        struct python_code *code = python_code_at(interpreter, frame->code_address);
        if (!code)
            return false;
        uint64_t offset = python_frame_offset(interpreter, frame, code);
        /* If its callee has changed, it has surely moved on. */
        uint64_t sampled = call && i == 0
                               ? evidence_offset(&weaver->evidence, call, code,
                                                 weaver->pairing.call ? NO_OFFSET : offset)
                               : NO_OFFSET;
        offset = sampled == NO_OFFSET ? offset : sampled;
        if (!code->is_hidden)
            ARRAY_PUSH(weaver->woven, named_frame(FILE_CPYTHON, code->function,
                                                  python_code_line(interpreter, code, offset)));
    }
    return true;
}

static void add_native(struct weaver *weaver, size_t *next, size_t end)
{
    for (; *next < end; ++*next)
        ARRAY_PUSH(weaver->woven, weaver->evidence.walk.frames[*next]);
}

/* Passes over the evaluator's frame, and with -X perf the trampoline that names it again. */
static void skip_call(const struct weaver *weaver, size_t *next)
{
    *next += 1 + (weaver->evidence.walk.frames[*next + 1].file == FILE_JIT);
}

/* For a call that has ended or moved on. Where one call runs many frames, its own stays, to stand
 * for the callers that are lost. */
static bool add_past_call(struct weaver *weaver, const struct evaluator_call *call, size_t *next)
{
    struct interpreter *interpreter = weaver->interpreter;
    struct python_code *code = evidence_code(&weaver->evidence, call, interpreter);
    if (!code)
        return false;
    uint64_t offset = evidence_offset(&weaver->evidence, call, code, NO_OFFSET);
    add_native(weaver, next, call->frame);
    ARRAY_PUSH(weaver->woven, named_frame(FILE_CPYTHON, code->function,
                                          python_code_line(interpreter, code, offset)));
    if (interpreter->layout->entry_mark == ENTRY_ALWAYS)
        skip_call(weaver, next);
    return true;
}

static bool weave(struct weaver *weaver)
{
    const struct walk *native = &weaver->evidence.walk;
    const struct pairing *pairing = &weaver->pairing;
    size_t next = 0;
    bool has_python = pairing->count > 0;
    weaver->woven.count = 0;
    for (size_t i = 0; i < pairing->call; i++)
        has_python |= add_past_call(weaver, &weaver->evidence.calls.items[i], &next);
    for (size_t i = 0; i < pairing->count; i++) {
        const struct evaluator_call *call = &weaver->evidence.calls.items[pairing->call + i];
        add_native(weaver, &next, call->frame);
        size_t before = weaver->woven.count;
        if (!add_run(weaver, weaver->stack.runs[pairing->run + i],
                     i == 0 && !weaver->interpreter->host->is_waiting ? call : NULL))
            return false;
        if (weaver->woven.count > before)
            skip_call(weaver, &next);
    }
    add_native(weaver, &next, native->count);
    /* Where the native stack is cut short, the Python one goes on. */
    for (size_t run = pairing->run + pairing->count; run < weaver->stack.run_count; run++)
        if (!add_run(weaver, weaver->stack.runs[run], NULL))
            return false;
    return has_python;
}

bool python_weave(struct interpreter *interpreter, const struct runtime_sample *sample)
{
    if (!sample->start->machine)
        return false;
    struct weaver *weaver = the_weaver = the_weaver ? the_weaver : NEW(struct weaver);
    weaver->interpreter = interpreter;
    python_codes_next_sample(interpreter->host->names);
    if (!find_pairs(weaver, sample) || !weave(weaver))
        return false;
    struct walk *walk = sample->walk;
    walk->count = LESSER(weaver->woven.count, MAX_FRAMES);
    walk->end = walk->count < weaver->woven.count ? WALK_TOO_DEEP : weaver->evidence.walk.end;
    memcpy(walk->frames, weaver->woven.items, walk->count * sizeof *walk->frames);
    return true;
}
