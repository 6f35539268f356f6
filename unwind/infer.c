#include "unwind/infer.h"

#include "unwind/functions.h"

enum {
    SEARCHED_WORDS = 2048,
    /* As many as the largest copy of a stack has. */
    MOST_WORDS = 8192,
    BARE_ENTRY_WORDS = 128,
    MAX_TRIAL_DEPTH = 3,
    MAX_TRIAL_STEPS = 4096,
    /* No code is mapped below this (vm.mmap_min_addr). */
    LOWEST_CODE = 4096,
};

/* A bit for each word at the start of the stack's bytes. */
struct word_set {
    uint64_t bits[MOST_WORDS / 64];
    uint64_t last; /* that was added, though it may have no bit */
};

static struct analysis_cache *analyses_of(const struct walker *walker)
{
    return &walker->unwinder->rules.analyses;
}

static const struct code_range *code_at(const struct walker *walker, uint64_t address)
{
    return walker->unwinder->find_code(walker->unwinder->context, address);
}

static struct call_analysis call_to(const struct walker *walker, uint64_t return_address,
                                    struct code_place callee)
{
    const struct code_range *code = code_at(walker, return_address - 1);
    if (!code)
        return (struct call_analysis){CALL_ELSEWHERE};
    if (!code->image || code->image->is_go || !callee.image)
        return (struct call_analysis){CALL_POSSIBLE};
    struct code_place caller = {code->image, return_address - code->bias, true};
    return analyse_call(analyses_of(walker), caller, callee);
}

bool infer_rules_out(struct walker *walker, uint64_t return_address)
{
    return call_to(walker, return_address, walker_place(walker)).link == CALL_ELSEWHERE;
}

static bool has_steps_left(const struct walker *walker)
{
    return walker->trial_depth < MAX_TRIAL_DEPTH && walker->walk->trial_steps < MAX_TRIAL_STEPS;
}

static bool word_set_has(const struct word_set *set, uint64_t word)
{
    return word < MOST_WORDS && set->bits[word / 64] >> word % 64 & 1;
}

/* The words that a walk from a search's find returns by. */
struct searched_walk {
    struct word_set slots;
    bool is_complete; /* then later walks add nothing, and end where they join this one */
};

/* Returns false if the frame is one of the complete walk's. */
static bool add_return_slot(struct searched_walk *searched, const struct memory *stack,
                            const struct walk_position *at)
{
    uint64_t word = (sp_of(at) - stack->address) / at->machine->word_size - 1;
    if (searched->is_complete)
        return !word_set_has(&searched->slots, word);
    if (word < MOST_WORDS)
        searched->slots.bits[word / 64] |= UINT64_C(1) << word % 64;
    searched->slots.last = word;
    return true;
}

/* A frame that is over has no frame pointer of its own any more, and the live one would lead from
 * it straight to the root. */
static bool has_its_size(const struct walker *walker, struct code_place place,
                         const struct rule *rule, uint64_t size)
{
    const uint8_t sp = walker->walk->position.machine->sp;
    if (rule->kind != RULE_SIMPLE || rule->cfa_register == sp)
        return true;
    struct frame_layout layout = analyse_frame(analyses_of(walker), place).by_prologue;
    return layout.rule.kind != RULE_SCANNED || layout.rule.cfa_register != sp ||
           layout.is_indirect || (uint64_t)layout.rule.cfa_offset == size;
}

/* Says how a walk from a supposed caller ends, and leaves the walk as it was. In a search each
 * call must fit its callee, since the frames of calls that are over still lie there, and join the
 * live ones further up. */
static enum walk_end try_caller(const struct walker *walker, const struct memory *stack,
                                const struct walk_position *caller, struct searched_walk *searched)
{
    struct walk *walk = walker->walk;
    const struct walk_position callee = walk->position;
    const size_t count = walk->count;
    const bool was_inferred = walk->is_inferred;
    struct walker trial = *walker;
    trial.trial_depth++;
    trial.is_searching |= searched != NULL;
    walk->position = *caller;
    for (bool goes_on = walker_enter_position(&trial); goes_on;) {
        const struct code_place place = walker_place(&trial);
        const struct rule rule = trial.rule;
        const uint64_t sp = sp_of(&walk->position);
        goes_on = searched && !add_return_slot(searched, stack, &walk->position)
                      ? walker_stop(&trial, WALK_ROOT)
                  : ++walk->trial_steps < MAX_TRIAL_STEPS ? walker_advance(&trial, stack)
                                                          : walker_stop(&trial, WALK_TOO_DEEP);
        if (goes_on && searched && walk->position.is_return_address &&
            (call_to(&trial, walk->position.registers.pc, place).link < CALL_POSSIBLE ||
             !has_its_size(&trial, place, &rule, sp_of(&walk->position) - sp)))
            goes_on = walker_stop(&trial, WALK_NOT_IN_CODE);
    }
    walk->position = callee;
    walk->count = count;
    walk->is_inferred = was_inferred;
    return walk->end;
}

static bool frame_pointer_agrees(const struct walker *walker, const struct walk_position *caller)
{
    const struct walk_position *at = &walker->walk->position;
    const uint8_t fp = at->machine->tracked[0];
    return walker->unwinder->uses_frame_pointers && register_is_known(&at->registers, fp) &&
           at->registers.value[fp] + 2 * (uint64_t)at->machine->word_size == sp_of(caller);
}

static bool accept(struct walker *walker, const struct walk_position *caller)
{
    walker->walk->is_inferred |= !frame_pointer_agrees(walker, caller);
    walker->walk->position = *caller;
    return true;
}

static bool step_by_layout(struct walker *walker, const struct memory *stack,
                           struct frame_layout layout, struct walk_position *caller)
{
    struct rule *rule = &layout.rule;
    *caller = walker->walk->position;
    /* Assembly may keep its frame in a scratch register that its own helpers leave alone. A saved
     * register that we have lost is another matter: it may point at some other frame. */
    uint32_t lost = caller->machine->tracked_mask & ~caller->registers.known;
    if (rule->kind != RULE_SCANNED || rule->cfa_register >= caller->machine->register_count ||
        lost >> rule->cfa_register & 1)
        return walker_stop(walker, WALK_NO_CFI);
    uint64_t cfa = caller->registers.value[rule->cfa_register] + (uint64_t)rule->cfa_offset;
    if (layout.is_indirect && !memory_read(stack, cfa, caller->machine->word_size, &cfa))
        return walker_stop(walker, WALK_NO_CFI);
    uint64_t size = cfa + (uint64_t)layout.addend - sp_of(caller);
    if (size > MAX_FRAME_SIZE)
        return walker_stop(walker, WALK_NO_CFI);
    rule->cfa_register = caller->machine->sp;
    rule->cfa_offset = (int32_t)size;
    return walker_step_by(walker, rule, stack, caller);
}

/* The code has said where the return address is, so the walk need only find no fault with it. */
static bool try_layout(struct walker *walker, const struct memory *stack,
                       struct frame_layout layout)
{
    struct walk_position caller;
    if (!step_by_layout(walker, stack, layout, &caller))
        return false;
    if (infer_rules_out(walker, caller.registers.pc))
        return walker_stop(walker, WALK_NO_CFI);
    if (frame_pointer_agrees(walker, &caller))
        return accept(walker, &caller);
    enum walk_end end = try_caller(walker, stack, &caller, NULL);
    return end == WALK_ROOT || end == WALK_COPY_ENDED || end == WALK_NO_FILE
               ? accept(walker, &caller)
               : walker_stop(walker, WALK_NO_CFI);
}

bool infer_from_code(struct walker *walker, const struct memory *stack)
{
    if (!has_steps_left(walker))
        return walker_stop(walker, WALK_NO_CFI);
    struct frame_analysis frame = analyse_frame(analyses_of(walker), walker_place(walker));
    if (try_layout(walker, stack, frame.by_epilogue))
        return true;
    bool is_beyond_copy = walker->walk->end == WALK_COPY_ENDED;
    return try_layout(walker, stack, frame.by_prologue) ||
           walker_stop(walker, is_beyond_copy || walker->walk->end == WALK_COPY_ENDED
                                   ? WALK_COPY_ENDED
                                   : WALK_NO_CFI);
}

/* A word of the stack that may be the frame's return address. */
struct stack_search {
    struct walker *walker;
    const struct memory *stack;
    size_t word, word_count;
    uint64_t cfa;
    struct call_analysis call;
};

static struct memory bytes_from_sp(const struct walker *walker, const struct memory *stack)
{
    struct cursor rest = cursor_at(stack, sp_of(&walker->walk->position));
    return (struct memory){sp_of(&walker->walk->position), rest.at, rest.failed ? 0 : rest.left};
}

static struct stack_search begin_search(struct walker *walker, const struct memory *stack,
                                        size_t most_words)
{
    size_t words = stack->size / walker->walk->position.machine->word_size;
    return (struct stack_search){walker, stack, SIZE_MAX, MIN(words, most_words)};
}

static bool find_next_call(struct stack_search *search, enum call_link least)
{
    const struct memory *stack = search->stack;
    const uint8_t size = search->walker->walk->position.machine->word_size;
    while (++search->word < search->word_count) {
        uint64_t word = 0;
        search->cfa = stack->address + (search->word + 1) * size;
        memory_read(stack, search->cfa - size, size, &word);
        if (word < LOWEST_CODE || word - stack->address < stack->size ||
            !code_at(search->walker, word - 1))
            continue;
        search->call = call_to(search->walker, word, walker_place(search->walker));
        if (search->call.link >= least)
            return true;
    }
    return false;
}

static bool leads_to_root(const struct stack_search *search, struct walk_position *caller,
                          struct searched_walk *searched)
{
    *caller = search->walker->walk->position;
    return walker_step_from_cfa(search->walker, search->cfa, search->stack, caller) &&
           try_caller(search->walker, search->stack, caller, searched) == WALK_ROOT;
}

/* Whether some other call joins the walk. Then one of the two is over. */
static bool has_rival(struct walker *walker, const struct memory *stack,
                      struct searched_walk *searched, enum call_link least)
{
    struct stack_search search = begin_search(walker, stack, searched->slots.last);
    struct walk_position caller;
    searched->is_complete = true;
    if (searched->slots.last >= MOST_WORDS)
        return true;
    while (find_next_call(&search, least))
        if (!word_set_has(&searched->slots, search.word) &&
            leads_to_root(&search, &caller, searched))
            return true;
    return !has_steps_left(walker) || analysis_cache_is_spent(analyses_of(walker));
}

/* Takes the innermost call that provably leads to this function, and from there to the root. */
static bool search_stack(struct walker *walker, const struct memory *stack, bool has_sp)
{
    const struct walk_position *at = &walker->walk->position;
    /* With a link register, where a return address is kept says nothing of the caller's SP. */
    if (at->machine->has_link_register || walker->is_searching || !has_steps_left(walker))
        return false;
    const struct memory frames = bytes_from_sp(walker, stack);
    struct stack_search search =
        begin_search(walker, &frames, has_sp ? SEARCHED_WORDS : MOST_WORDS);
    struct walk_position caller;
    while (find_next_call(&search, CALL_PROVEN)) {
        /* The call shows where the function starts, and the prologue then where its frame does. */
        if (has_sp && try_layout(walker, &frames, search.call.layout))
            return true;
        struct searched_walk searched = {.is_complete = false};
        /* Without SP the live frames may go on below our bytes, so any call at all is a rival. */
        if (leads_to_root(&search, &caller, &searched))
            return !has_rival(walker, &frames, &searched,
                              has_sp ? CALL_POSSIBLE : CALL_ELSEWHERE) &&
                   accept(walker, &caller);
    }
    return false;
}

bool infer_without_sp(struct walker *walker, const struct memory *stack)
{
    return search_stack(walker, stack, false);
}

static struct frame_layout epilogue_of(const struct walker *walker, struct code_place place)
{
    return place.image && !place.image->is_go
               ? analyse_frame(analyses_of(walker), place).by_epilogue
               : (struct frame_layout){{.kind = RULE_NONE}};
}

bool infer_is_planted(const struct walker *walker, uint64_t return_address)
{
    const struct code_range *code = return_address ? code_at(walker, return_address) : NULL;
    if (!code || !code->image)
        return !return_address;
    struct frame_analysis frame = analyse_frame(
        analyses_of(walker), (struct code_place){code->image, return_address - code->bias});
    return frame.is_at_entry || frame.by_epilogue.ends_at_once;
}

/* Nothing beyond a call that never returns is needed again, so it may hold anything. greenlet puts
 * another coroutine's frames there. */
static bool is_abandoned(const struct walker *walker)
{
    for (size_t i = 0; i < OUTERMOST_FRAMES; i++)
        if (walker->passed[i].is_return_address &&
            epilogue_of(walker, walker->passed[i]).rule.kind == RULE_NEVER_RETURNS)
            return true;
    return false;
}

/* In a search, a frame that is over and partly written over would pass for a root. */
static bool stop_at_inferred_root(struct walker *walker)
{
    walker->walk->is_inferred |= !walker->is_searching;
    return walker_stop(walker, walker->is_searching ? WALK_NOT_IN_CODE : WALK_ROOT);
}

/* For a frame whose return address, as `caller` has it, is surely where it should be, but follows
 * no call. */
static bool end_without_caller(struct walker *walker, const struct memory *stack,
                               struct walk_position *caller)
{
    if (!walker->is_searching && infer_is_planted(walker, caller->registers.pc))
        return walker_stop(walker, WALK_ROOT);
    if (is_abandoned(walker))
        return stop_at_inferred_root(walker);
    /* Assembly may push where to go on, and jump. */
    caller->is_return_address = false;
    const struct code_range *code = code_at(walker, caller->registers.pc);
    return (code && code->image && has_steps_left(walker) &&
            try_caller(walker, stack, caller, NULL) == WALK_ROOT && accept(walker, caller)) ||
           walker_stop(walker, WALK_NOT_IN_CODE);
}

/* Whether the code shows where the return address is, and it follows no call. With `by_cfi`, that
 * must be the same place. */
static bool lacks_caller(struct walker *walker, const struct memory *stack,
                         const struct walk_position *by_cfi, struct walk_position *caller)
{
    struct frame_analysis frame = analyse_frame(analyses_of(walker), walker_place(walker));
    const struct frame_layout layouts[] = {frame.by_epilogue, frame.by_prologue};
    uint64_t target;
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (!step_by_layout(walker, stack, layouts[i], caller) ||
            (by_cfi && sp_of(caller) != sp_of(by_cfi)))
            continue;
        const uint64_t pc = caller->registers.pc;
        const struct code_range *code = code_at(walker, pc - 1);
        return !code || (code->image &&
                         image_call_before(code->image, pc - code->bias, &target) == NOT_A_CALL);
    }
    return false;
}

/* A few instructions that make a call and then trap, with no frame of their own and no caller. */
static bool is_bare_entry(struct walker *walker, const struct memory *stack)
{
    if (walker->rule.kind != RULE_NEVER_RETURNS || !walker->walk->position.is_return_address ||
        !epilogue_of(walker, walker_place(walker)).ends_at_once)
        return false;
    const struct memory frame = bytes_from_sp(walker, stack);
    struct stack_search search = begin_search(walker, &frame, BARE_ENTRY_WORDS);
    return !find_next_call(&search, CALL_UNLIKELY);
}

bool infer_after_failure(struct walker *walker, const struct memory *stack,
                         const struct walk_position *failed)
{
    const enum walk_end end = walker->walk->end;
    struct walk_position caller;
    if (end == WALK_NOT_IN_CODE && lacks_caller(walker, stack, failed, &caller))
        return end_without_caller(walker, stack, &caller);
    if (end != WALK_NO_CFI) {
        if (infer_from_code(walker, stack))
            return true;
        if (walker->walk->end == WALK_COPY_ENDED)
            return false;
    }
    if (search_stack(walker, stack, true))
        return true;
    /* The code alone is less sure than code and CFI together, so a mere zero will not do. */
    if (end == WALK_NO_CFI && lacks_caller(walker, stack, NULL, &caller)
            ? is_abandoned(walker) ||
                  (caller.registers.pc && infer_is_planted(walker, caller.registers.pc))
            : is_bare_entry(walker, stack))
        return stop_at_inferred_root(walker);
    return walker_stop(walker, end);
}
