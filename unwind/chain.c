/* Walking by the frame-pointer chain that the kernel took with the sample. The kernel follows BP
 * blindly, so an entry counts only while the function before it is known to keep a frame pointer.
 */
#include "unwind/infer.h"

static bool keeps_frame_pointer(const struct walker *walker)
{
    const struct rule *rule = &walker->rule;
    if (rule->kind == RULE_NONE || rule->kind == RULE_NEVER_RETURNS)
        return true; /* nothing says otherwise, and nothing else leads on */
    bool has_frame_record = rule->saved_slot[0] && rule->return_slot == rule->saved_slot[0] + 1;
    if (rule->kind == RULE_SCANNED)
        return has_frame_record;
    const struct machine *machine = walker->code.image->machine;
    /* On aarch64, gcc describes a frame by SP even where it keeps a frame pointer. */
    return rule->kind == RULE_SIMPLE && has_frame_record &&
           (machine->has_link_register ||
            (rule->cfa_register == machine->tracked[0] &&
             rule->cfa_offset + rule->saved_slot[0] * machine->word_size == 0));
}

/* Adds the chain from `next` on. False once the walk has a reason for its end. */
static bool follow(struct walker *walker, struct pointer_chain chain, size_t next)
{
    for (; next < chain.count; next++) {
        const bool is_sure = infer_is_possible(walker) && walker->rule.kind == RULE_SIMPLE &&
                             keeps_frame_pointer(walker);
        if (!walker_enter(walker, chain.addresses[next], true))
            return is_sure && walker->walk->end == WALK_NOT_IN_CODE &&
                   infer_is_planted(walker, chain.addresses[next]) &&
                   walker_stop(walker, WALK_ROOT);
        if (walker->rule.kind == RULE_ROOT)
            return walker_stop(walker, WALK_ROOT);
        if (!keeps_frame_pointer(walker))
            return true;
    }
    /* Go ends every chain with a zero. Kernels cut one no sooner than this. */
    const size_t surely_uncut = 64;
    return !(walker_is_in_go(walker) && chain.count < surely_uncut) ||
           walker_stop(walker, WALK_ROOT);
}

void walk_join_chain(struct unwinder *unwinder, const struct walk_position *start,
                     const struct memory *stack, struct pointer_chain chain, struct walk *walk)
{
    const enum walk_end end = walk->end;
    /* With another end, the walk may never have begun, and then it has no position. */
    if (end != WALK_COPY_ENDED && end != WALK_NO_CFI && end != WALK_NO_FILE)
        return;
    const struct walk_position *at = &walk->position;
    const uint8_t fp = at->machine->tracked[0];
    if (!register_is_known(&at->registers, fp))
        return;
    /* Retrace the kernel's steps inside the copy, up to the frame where our walk stands. */
    size_t next = 1;
    for (uint64_t frame = start->registers.value[fp]; frame != at->registers.value[fp]; next++)
        if (next >= chain.count || !memory_read(stack, frame, at->machine->word_size, &frame))
            return;
    struct walker walker = {.unwinder = unwinder, .walk = walk};
    walk->count--;
    /* Short of the copy's end, only Go's switches of stack explain a frame out of our reach. */
    if (walker_enter(&walker, at->registers.pc, at->is_return_address) &&
        keeps_frame_pointer(&walker) && (end == WALK_COPY_ENDED || walker_is_in_go(&walker)) &&
        next < chain.count && !follow(&walker, chain, next) && walk->end == WALK_ROOT)
        return;
    walk->end = end;
}

/* A C library without frame pointers ends the chain where it calls main or a thread's function. */
static bool is_in_startup_code(const struct walker *walker)
{
    const struct image *image = walker->code.image;
    const struct walk *walk = walker->walk;
    return walk->count > 1 && image && image->is_c_library &&
           rule_from_code(image, walk->frames[walk->count - 1].address, true).kind ==
               RULE_NEVER_RETURNS;
}

void walk_chain(struct unwinder *unwinder, struct pointer_chain chain, struct walk *walk)
{
    struct walker walker = {.unwinder = unwinder, .walk = walk};
    walk->count = 0;
    walk->end = WALK_NOT_IN_CODE;
    /* A leaf that keeps no frame pointer hides its caller. Without the stack nothing helps that. */
    if (chain.count && walker_enter(&walker, chain.addresses[0], false) &&
        follow(&walker, chain, 1))
        walk->end = is_in_startup_code(&walker) ? WALK_ROOT : walker_lack(&walker);
}
