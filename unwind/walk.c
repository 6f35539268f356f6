#include <dwarf.h>

#include "unwind/expression.h"
#include "unwind/infer.h"

enum {
    /* How far a leaf without CFI or a way out may be from its function's start. */
    MAX_LEAF_SIZE = 1024,
    /* How far the frame of start-up code without CFI is searched for the entry stub's call. */
    MAX_STARTUP_WORDS = 24,
    MAX_ALIGNMENT = 128,
};

/* A caller's frame lies above its callee's. Only an interrupted function may have none at all. */
static bool makes_progress(const struct walk_position *at, uint64_t next_sp)
{
    return next_sp > sp_of(at) || (next_sp == sp_of(at) && !at->is_return_address);
}

/* Leaves `at` as it was on failure, so that the walk can be taken up again. */
static inline bool step_simple(struct walker *walker, const struct rule *rule,
                               const struct memory *stack, struct walk_position *at)
{
    const struct machine *machine = at->machine;
    const int64_t word = machine->word_size;
    struct registers *registers = &at->registers;
    uint64_t cfa = registers->value[rule->cfa_register] + (uint64_t)rule->cfa_offset;
    if (!register_is_known(registers, rule->cfa_register) || !makes_progress(at, cfa))
        return walker_stop(walker, WALK_BAD_CFI);
    uint64_t pc = registers->value[machine->return_column];
    if (!rule->return_slot && !register_is_known(registers, machine->return_column))
        return walker_stop(walker, WALK_BAD_CFI);
    if (rule->return_slot &&
        !memory_read(stack, cfa + (uint64_t)(rule->return_slot * word), (size_t)word, &pc))
        return walker_stop(walker, WALK_COPY_ENDED);
    for (size_t i = 0; i < machine->tracked_count; i++) {
        uint64_t slot = cfa + (uint64_t)(rule->saved_slot[i] * word);
        uint64_t value;
        /* In an epilogue the slot may be below SP: popped, and so back in its register. */
        if (rule->saved_slot[i] && memory_read(stack, slot, (size_t)word, &value))
            register_set(registers, machine->tracked[i], value);
    }
    registers->known &= machine->tracked_mask;
    register_set(registers, machine->sp, cfa);
    registers->pc = pc & machine->code_address_mask;
    at->is_return_address = true;
    return true;
}

/* The kernel returns to a trampoline's first byte, and the byte before is not part of it. */
static void enter_interrupted_code(struct walker *walker, struct walk_position *at)
{
    walker->walk->frames[walker->walk->count - 1].address += at->is_return_address;
    at->is_return_address = false;
}

/* Whether the place to go back to is worked out from the pc, as for code that was jumped to. */
static bool is_computed(const struct general_rule *rule)
{
    const uint16_t *starts = &rule->starts[rule->return_column + 1];
    return starts[0] != starts[1] && rule->ops[starts[1] - 1].atom == DW_OP_stack_value;
}

/* With `known_cfa`, that stands in for the rule's own. */
static bool step_general(struct walker *walker, const struct memory *stack,
                         struct walk_position *at, const uint64_t *known_cfa)
{
    const struct machine *machine = at->machine;
    const struct general_rule *rule =
        walker->unwinder->rules.general.items[walker->rule.cfa_offset];
    /* The lock stubs of glibc 2.17 and older find where they return to from their own address. */
    if (!machine->has_link_register)
        register_set(&at->registers, machine->return_column, at->registers.pc);
    struct expression_inputs inputs = {machine, &at->registers, stack, known_cfa ? *known_cfa : 0};
    enum evaluation outcome =
        known_cfa ? EVALUATED
                  : expression_evaluate(rule->ops, rule->starts[1], false, &inputs, &inputs.cfa);
    if (outcome != EVALUATED)
        return walker_stop(walker, outcome == BEYOND_STACK ? WALK_COPY_ENDED : WALK_BAD_CFI);
    struct registers next = at->registers;
    next.known &= machine->tracked_mask;
    register_set(&next, machine->sp, inputs.cfa);
    for (unsigned number = 0; number < machine->register_count; number++) {
        const uint16_t *starts = &rule->starts[number + 1];
        uint64_t value;
        if (starts[0] == starts[1])
            continue;
        outcome = expression_evaluate(rule->ops + starts[0], starts[1] - starts[0], true, &inputs,
                                      &value);
        if (outcome == EVALUATED)
            register_set(&next, number, value);
        else if (outcome == BEYOND_STACK && number == rule->return_column)
            return walker_stop(walker, WALK_COPY_ENDED);
        else if (outcome != BELOW_STACK)
            next.known &= ~(1U << number);
    }
    /* A handler may run on a stack of its own, anywhere. */
    if (!register_is_known(&next, rule->return_column) || !register_is_known(&next, machine->sp) ||
        !(rule->is_signal_frame || makes_progress(at, next.value[machine->sp])))
        return walker_stop(walker, WALK_BAD_CFI);
    next.pc = next.value[rule->return_column] & machine->code_address_mask;
    at->registers = next;
    if (rule->is_signal_frame)
        enter_interrupted_code(walker, at);
    else
        at->is_return_address = !is_computed(rule);
    return true;
}

bool walker_step_by(struct walker *walker, const struct rule *rule, const struct memory *stack,
                    struct walk_position *at)
{
    return step_simple(walker, rule, stack, at);
}

bool walk_step_by(struct walk *walk, const struct rule *rule, const struct memory *stack)
{
    return step_simple(&(struct walker){.walk = walk}, rule, stack, &walk->position);
}

bool walker_step_from_cfa(struct walker *walker, uint64_t cfa, const struct memory *stack,
                          struct walk_position *at)
{
    const struct machine *machine = at->machine;
    if (walker->rule.kind == RULE_GENERAL)
        return step_general(walker, stack, at, &cfa);
    bool has_cfi = walker->rule.kind == RULE_SIMPLE;
    struct rule rule = has_cfi ? walker->rule : (struct rule){.return_slot = -1};
    rule.cfa_register = machine->sp;
    rule.cfa_offset = (int32_t)(cfa - sp_of(at));
    /* The step makes those known again that it finds saved. */
    for (size_t i = 0; i < machine->tracked_count; i++)
        if (!has_cfi || rule.saved_slot[i])
            at->registers.known &= ~(1U << machine->tracked[i]);
    return step_simple(walker, &rule, stack, at);
}

static enum call_kind call_before(const struct walker *walker, uint64_t pc, uint64_t *target)
{
    const struct code_range *range = walker->unwinder->find_code(walker->unwinder->context, pc - 1);
    if (!range)
        return NOT_A_CALL;
    /* We cannot see generated code, and Go's runtime makes up return addresses. */
    if (!range->image)
        return INDIRECT_CALL;
    enum call_kind kind = image_call_before(range->image, pc - range->bias, target);
    *target += range->bias;
    return kind == NOT_A_CALL && range->image->is_go ? INDIRECT_CALL : kind;
}

/* For a rule that no compiler vouches for: it counts only if it leads to just after a call. */
static bool step_checked(struct walker *walker, const struct rule *rule, const struct memory *stack,
                         struct walk_position *at)
{
    struct walk_position next = *at;
    uint64_t target = 0;
    if (!step_simple(walker, rule, stack, &next))
        return walker->walk->end != WALK_COPY_ENDED && walker_stop(walker, walker_lack(walker));
    if (call_before(walker, next.registers.pc, &target) == NOT_A_CALL)
        return walker_stop(walker, walker_lack(walker));
    *at = next;
    return true;
}

static struct rule return_at_word(const struct machine *machine, int position)
{
    return (struct rule){.cfa_register = machine->sp,
                         .cfa_offset = (position + 1) * machine->word_size,
                         .return_slot = -1};
}

/* Compilers give a leaf no frame even when told to keep frame pointers, and BP would then skip its
 * caller. It shows by a call to just before pc on top of the stack. */
static bool step_frameless_leaf(struct walker *walker, const struct memory *stack,
                                struct walk_position *at)
{
    uint64_t top;
    uint64_t target = 0;
    struct rule rule = return_at_word(at->machine, 0);
    return !at->is_return_address && !at->machine->has_link_register &&
           memory_read(stack, sp_of(at), at->machine->word_size, &top) &&
           call_before(walker, top, &target) == DIRECT_CALL &&
           at->registers.pc - target < MAX_LEAF_SIZE && step_simple(walker, &rule, stack, at);
}

/* A function that realigns its stack puts a copy of its return address above its frame pointer,
 * and the true CFA among the words below. */
static void undo_realignment(const struct memory *stack, uint64_t frame, struct walk_position *at)
{
    const uint8_t word = at->machine->word_size;
    for (uint64_t slot = 1; slot <= MAX_TRACKED; slot++) {
        uint64_t cfa;
        uint64_t pc;
        if (memory_read(stack, frame - slot * word, word, &cfa) &&
            cfa - sp_of(at) - 1 < MAX_ALIGNMENT && memory_read(stack, cfa - word, word, &pc) &&
            pc == at->registers.pc) {
            register_set(&at->registers, at->machine->sp, cfa);
            return;
        }
    }
}

/* With a link register, the end of a frame record is only a lower bound for the caller's SP. If the
 * caller's rule counts from SP, its own frame record must tell where that is. */
static bool recover_sp(struct walker *walker, struct walk_position *at)
{
    const struct machine *machine = at->machine;
    const uint64_t address = at->registers.pc - 1;
    const struct code_range *code = walker->unwinder->find_code(walker->unwinder->context, address);
    if (!code || !code->image)
        return true;
    const struct rule *rule =
        rule_for(&walker->unwinder->rules, code->image, address - code->bias, true);
    if (rule->kind != RULE_SIMPLE && rule->kind != RULE_SCANNED)
        return rule->kind != RULE_GENERAL && rule->kind != RULE_SIGNAL_CONTEXT;
    if (rule->cfa_register != machine->sp)
        return true;
    int64_t record = rule->cfa_offset + (int64_t)rule->saved_slot[0] * machine->word_size;
    uint64_t sp = at->registers.value[machine->tracked[0]] - (uint64_t)record;
    if (!rule->saved_slot[0] || rule->return_slot != rule->saved_slot[0] + 1 ||
        sp - sp_of(at) > MAX_FRAME_SIZE)
        return false;
    register_set(&at->registers, machine->sp, sp);
    return true;
}

static bool step_frame_pointer(struct walker *walker, const struct memory *stack,
                               struct walk_position *at)
{
    const struct machine *machine = at->machine;
    const uint8_t fp = machine->tracked[0];
    uint64_t frame = at->registers.value[fp];
    if (!walker->unwinder->uses_frame_pointers || !register_is_known(&at->registers, fp))
        return walker_stop(walker, walker_lack(walker));
    if (frame == 0 && walker_is_in_go(walker))
        return walker_stop(walker, WALK_ROOT);
    if (frame % machine->word_size != 0 || frame - sp_of(at) > MAX_FRAME_SIZE)
        return walker_stop(walker, walker_lack(walker));
    struct rule rule = {.cfa_register = fp,
                        .cfa_offset = 2 * machine->word_size,
                        .return_slot = -1,
                        .saved_slot = {-2}};
    struct walk_position next = *at;
    if (!step_checked(walker, &rule, stack, &next))
        return false;
    /* Code that keeps no frame pointer leaves its caller's, which leads to the one before that. */
    if (infer_is_possible(walker) && infer_rules_out(walker, next.registers.pc))
        return walker_stop(walker, WALK_NO_CFI);
    next.registers.known &= 1U << fp | 1U << machine->sp;
    if (!machine->has_link_register)
        undo_realignment(stack, frame, &next);
    else if (!recover_sp(walker, &next))
        return walker_stop(walker, walker_lack(walker));
    *at = next;
    return true;
}

/* musl's start-up functions have no CFI, no frame pointer and no return. Their caller is the first
 * return address above them, and we take it only if it is a root. */
static bool step_startup_code(struct walker *walker, const struct memory *stack,
                              struct walk_position *at)
{
    const uint8_t word = at->machine->word_size;
    uint64_t pc;
    uint64_t target = 0;
    for (int i = 0; i < MAX_STARTUP_WORDS && memory_read(stack, sp_of(at) + i * word, word, &pc);
         i++) {
        const struct code_range *code = walker->unwinder->find_code(walker->unwinder->context, pc);
        if (!code || !code->image)
            continue;
        struct code_range range = *code;
        if (call_before(walker, pc, &target) == NOT_A_CALL)
            continue;
        struct rule rule = return_at_word(at->machine, i);
        return rule_for(&walker->unwinder->rules, range.image, pc - 1 - range.bias, true)->kind ==
                   RULE_ROOT &&
               step_simple(walker, &rule, stack, at);
    }
    return false;
}

static bool step_without_cfi(struct walker *walker, const struct memory *stack,
                             struct walk_position *at)
{
    const struct generated_code *generated = walker->unwinder->generated;
    if (generated && (!walker->code.image || walker->code.image->has_generated_code)) {
        enum generated_step taken = generated->step(generated->context, stack, walker->walk);
        if (taken != GENERATED_UNKNOWN)
            return taken == GENERATED_STEPPED;
    }
    if (walker->rule.kind == RULE_SCANNED) {
        if (step_checked(walker, &walker->rule, stack, at))
            return true;
        if (walker->walk->end == WALK_COPY_ENDED)
            return false;
    }
    if (infer_is_possible(walker)) {
        if (infer_from_code(walker, stack))
            return true;
        if (walker->walk->end == WALK_COPY_ENDED)
            return false;
    }
    return step_frameless_leaf(walker, stack, at) || step_frame_pointer(walker, stack, at) ||
           (walker->walk->end == WALK_NO_CFI && step_startup_code(walker, stack, at));
}

static inline bool step(struct walker *walker, const struct memory *stack, struct walk_position *at)
{
    if (walker->rule.kind == RULE_SIMPLE)
        return step_simple(walker, &walker->rule, stack, at);
    switch (walker->rule.kind) {
    case RULE_ROOT:
        return walker_stop(walker, WALK_ROOT);
    case RULE_GENERAL:
        return step_general(walker, stack, at, NULL);
    case RULE_SIGNAL_CONTEXT:
        if (!at->machine->restore_signal_context(stack, &at->registers))
            return walker_stop(walker, WALK_COPY_ENDED);
        enter_interrupted_code(walker, at);
        return true;
    default:
        return step_without_cfi(walker, stack, at);
    }
}

static bool enter(struct walker *walker, const struct walk_position *at)
{
    if (!walker_enter(walker, at->registers.pc, at->is_return_address))
        return false;
    /* A 64-bit process can map a 32-bit file, whose register numbers mean something else. */
    if (walker->code.image && walker->code.image->machine != at->machine)
        return walker_stop(walker, WALK_BAD_CFI);
    return true;
}

bool walker_enter_position(struct walker *walker)
{
    return enter(walker, &walker->walk->position);
}

static bool may_be_mended(enum walk_end end)
{
    return end == WALK_NO_CFI || end == WALK_BAD_CFI || end == WALK_NOT_IN_CODE;
}

bool walker_advance(struct walker *walker, const struct memory *stack)
{
    struct walk *walk = walker->walk;
    memmove(walker->passed + 1, walker->passed, sizeof walker->passed - sizeof *walker->passed);
    walker->passed[0] = walker_place(walker);
    const struct walker before = *walker;
    const struct walk_position callee = walk->position;
    const size_t count = walk->count;
    if (step(walker, stack, &walk->position) && enter(walker, &walk->position))
        return true;
    if (!may_be_mended(walk->end) || !infer_is_possible(&before))
        return false;
    const struct walk_position failed = walk->position;
    *walker = before;
    walk->position = callee;
    walk->count = count;
    return infer_after_failure(walker, stack, &failed) && enter(walker, &walk->position);
}

static bool begin(struct walker *walker, const struct walk_position *start)
{
    struct walk *walk = walker->walk;
    walk->position = *start;
    walk->count = walk->trial_steps = 0;
    walk->is_inferred = false;
    return enter(walker, start);
}

void walk_retrace(struct unwinder *unwinder, const struct walk_position *start,
                  const struct memory *stack, struct walk *scratch, position_visitor *visit,
                  void *context)
{
    struct walker walker = {.unwinder = unwinder, .walk = scratch};
    bool goes_on = begin(&walker, start);
    while (goes_on && (!visit || visit(context, scratch)))
        goes_on = walker_advance(&walker, stack);
}

void walk_by_rules(struct unwinder *unwinder, const struct walk_position *start,
                   const struct memory *stack, struct walk *walk)
{
    struct walker walker = {.unwinder = unwinder, .walk = walk};
    analysis_cache_earn(&unwinder->rules.analyses);
    if (!begin(&walker, start))
        return;
    while (step(&walker, stack, &walk->position) && enter(&walker, &walk->position))
        continue;
}

void walk_stack(struct unwinder *unwinder, const struct walk_position *start,
                const struct memory *stack, struct walk *walk)
{
    walk_by_rules(unwinder, start, stack, walk);
    /* Mending a step takes the position before it, which most walks need not keep. */
    if (may_be_mended(walk->end))
        walk_retrace(unwinder, start, stack, walk, NULL, NULL);
}

uint64_t walk_frame_top(struct unwinder *unwinder, const struct walk_position *at)
{
    uint64_t address = at->registers.pc - at->is_return_address;
    const struct code_range *code = unwinder->find_code(unwinder->context, address);
    const struct rule *rule =
        code && code->image
            ? rule_for(&unwinder->rules, code->image, address - code->bias, at->is_return_address)
            : NULL;
    return rule && (rule->kind == RULE_SIMPLE || rule->kind == RULE_SCANNED) &&
                   register_is_known(&at->registers, rule->cfa_register)
               ? at->registers.value[rule->cfa_register] + (uint64_t)rule->cfa_offset
               : 0;
}

void walk_without_sp(struct unwinder *unwinder, const struct walk_position *start,
                     const struct memory *stack, struct walk *walk)
{
    struct walker walker = {.unwinder = unwinder, .walk = walk};
    analysis_cache_earn(&unwinder->rules.analyses);
    if (!begin(&walker, start))
        return;
    const struct rule leaf = walker.rule;
    if (!infer_is_possible(&walker) || leaf.kind != RULE_SIMPLE ||
        leaf.cfa_register != start->machine->sp || !infer_without_sp(&walker, stack) ||
        !enter(&walker, &walk->position)) {
        walk->end = WALK_NO_SP;
        return;
    }
    walk->first_sp = sp_of(&walk->position) - (uint64_t)leaf.cfa_offset;
    while (walker_advance(&walker, stack))
        continue;
}
