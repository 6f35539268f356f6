#include "agent/sampler/user_side.h"

#define USUAL_LIVE_STACK (16 * KIB)

/* `pc` is 0 where the sample's is in doubt too, as all its registers then are. */
static bool take_live_stack(struct user_side *side, uint64_t pc, size_t most)
{
    struct intake *intake = side->intake;
    struct registers *registers = &side->start.registers;
    const struct syscall_stack *live =
        quirks_may_be_new_thread(side->sample)
            ? NULL
            : live_stacks_read(&intake->live_stacks, intake->tracker.access, &intake->stillness,
                               most);
    if (!live || (pc && live->pc != pc))
        return false;
    registers->known = pc ? registers->known : 0;
    registers->pc = live->pc;
    register_set(registers, side->start.machine->sp, live->sp);
    side->stack = (struct memory){live->sp, live->bytes, live->size};
    side->chain.count = 0;
    return side->has_live_stack = true;
}

static void walk_live_stack(struct user_side *side)
{
    struct unwinder *unwinder = &side->intake->tracker.unwinder;
    struct walk *walk = &side->intake->walk;
    walk_stack(unwinder, &side->start, &side->stack, walk);
    if (walk->end != WALK_COPY_ENDED || side->stack.size < USUAL_LIVE_STACK)
        return;
    if (take_live_stack(side, side->start.registers.pc, MAX_READ_SIZE))
        walk_stack(unwinder, &side->start, &side->stack, walk);
    else
        walk->end = WALK_NO_SP; /* the bytes that we had are gone */
}

/* A walk from a stale SP could reach the root, by way of an earlier call's frames. */
static void walk_copy(struct user_side *side)
{
    struct intake *intake = side->intake;
    struct unwinder *unwinder = &intake->tracker.unwinder;
    struct walk *walk = &intake->walk;
    const struct walk_position *start = &side->start;
    const struct memory *stack = &side->stack;
    const uint64_t pc = start->registers.pc;
    bool is_doubtful = side->sample->registers && intake->quirks.has_stale_sp;
    const struct code_range *code = is_doubtful ? unwinder->find_code(unwinder->context, pc) : NULL;
    if (is_doubtful && quirks_doubt_pc(&intake->quirks, side->sample)) {
        walk->end = WALK_NO_SP;
        if (side->has_live_stack && follows_syscall(code, pc))
            walk_live_stack(side);
    } else if (!is_doubtful || !quirks_doubt_sp(&intake->quirks, side->sample, code)) {
        walk_stack(unwinder, start, stack, walk);
    } else if (take_live_stack(side, pc, USUAL_LIVE_STACK)) {
        walk_live_stack(side);
    } else {
        walk_without_sp(unwinder, start, stack, walk);
        /* For the runtimes, which walk again. */
        if (walk->end != WALK_NO_SP)
            register_set(&side->start.registers, start->machine->sp, walk->first_sp);
    }
    side->walked = walk->count;
    if (walk->end != WALK_ROOT && unwinder->uses_frame_pointers)
        walk_join_chain(unwinder, start, stack, side->chain, walk);
}

static void note_depth(const struct user_side *side)
{
    struct intake *intake = side->intake;
    const struct walk *walk = &intake->walk;
    uint64_t reached = walk->position.registers.value[side->start.machine->sp];
    /* Elsewhere it has gone on to another stack, which no copy would hold. */
    uint64_t needed = reached - side->stack.address <= side->stack.size ? reached : 0;
    if (needed && walk->end == WALK_COPY_ENDED)
        needed = MAX(needed, walk_frame_top(&intake->tracker.unwinder, &walk->position));
    /* A leaf may keep no frame pointer, and then the chain lacks its caller. */
    depths_add(&intake->progress->depths, side->stack.size,
               needed ? needed - side->stack.address : 0,
               walk->count > 2 && side->chain.count + 1 >= walk->count);
}

void user_side_walk(void *argument)
{
    struct user_side *side = argument;
    struct unwinder *unwinder = &side->intake->tracker.unwinder;
    struct walk *walk = &side->intake->walk;
    const struct walk_position *start = &side->start;
    runtime_host_enter(&side->intake->runtimes, side->time);
    if (start->machine) {
        walk_copy(side);
    } else {
        walk_chain(unwinder, side->chain, walk);
    }
    if (walk->end == WALK_NO_SP)
        return;
    const struct runtime_sample sample = {start, side->stack, walk};
    struct window *window = &side->intake->window;
    struct thread_labels labels = {.count = 0};
    side->added = runtime_host_finish(&side->intake->runtimes, &sample);
    if (start->machine)
        note_depth(side);
    if (start->machine && side->added == ADDED_FROM_SAMPLE)
        outer_stacks_complete(&side->intake->outer_stacks, &side->intake->tracker,
                              &side->intake->stillness, &side->stack, side->walked, walk);
    if (!runtime_host_read_labels(&side->intake->runtimes, &sample, &labels))
        window->tally.missed_spans[SPAN_READ_LATE]++;
    side->label_set = spans_add_thread_labels(window, side->label_set, &labels);
}

uint64_t user_side_find(struct user_side *side)
{
    const struct perf_sample *sample = side->sample;
    side->chain = (struct pointer_chain){sample->user_chain.items, sample->user_chain.count};
    if (sample->registers)
        side->start.machine = machine_of_sample(sample->register_abi == PERF_SAMPLE_REGS_ABI_32,
                                                sample->registers, &side->start.registers);
    if (sample->registers && side->start.machine)
        quirks_apply(&side->intake->quirks, sample, &side->start.registers);
    if (side->start.machine) {
        side->stack = (struct memory){side->start.registers.value[side->start.machine->sp],
                                      sample->stack, sample->stack_size};
        if (sample->registers && quirks_doubt_pc(&side->intake->quirks, sample))
            take_live_stack(side, 0, USUAL_LIVE_STACK);
        return side->start.registers.pc;
    }
    if (side->chain.count == 0 && !sample->is_in_kernel)
        side->chain = (struct pointer_chain){&sample->ip, 1};
    return side->chain.count ? side->chain.addresses[0] : 0;
}
