#include "agent/sampler/outer_stack.h"

#include "compat/clock.h"

#define NEED_LIFETIME (30 * NS_PER_SECOND)
#define FIRST_PIECE (64 * KIB)
#define LARGEST_PIECE (512 * KIB)
/* Of a large frame only the top is read, where its return address and saved registers lie. */
#define FRAME_TOP (2 * KIB)

enum {
    /* Wake-ups begin once more than one sample in this many is cut short. */
    SAMPLES_PER_CUT = 400,
    /* A process that is cut short only as it starts is not worth a descriptor. */
    CUTS_BEFORE_READING = 3,
    MAX_PIECES = 16,
    /* A shorter chain of frame pointers has reached the C library, and deep.h knows the rest. */
    LONG_CHAIN = 120,
};

static void forget(struct deep_process *process)
{
    if (process->pid)
        memory_reader_close(&process->reader);
    *process = (struct deep_process){0};
}

void outer_stacks_free(struct outer_stacks *stacks)
{
    for (size_t i = 0; i < MAX_DEEP_PROCESSES; i++)
        forget(&stacks->processes[i]);
    release_uninherited(stacks->piece, LARGEST_PIECE);
}

bool outer_stacks_are_needed(const struct outer_stacks *stacks, int64_t now)
{
    return stacks->needed_at && now - stacks->needed_at < NEED_LIFETIME;
}

static struct deep_process *find_process(struct outer_stacks *stacks, struct tracker *tracker)
{
    const struct task *task = tracker->walked;
    struct deep_process *found = stacks->processes;
    for (size_t i = 0; i < MAX_DEEP_PROCESSES && found->pid != task->process->pid; i++)
        if (stacks->processes[i].pid == task->process->pid ||
            stacks->processes[i].used_at < found->used_at)
            found = &stacks->processes[i];
    if (found->pid != task->process->pid) {
        forget(found);
        found->pid = task->process->pid;
        found->reader = memory_reader_open(tracker->access, task->tid);
    }
    found->reader.tid = task->tid;
    found->used_at = tracker->now;
    return found;
}

static uint64_t sp_of(const struct walk_position *at)
{
    return at->registers.value[at->machine->sp];
}

/* Leaves in `rest` the frames from a position outwards, beginning with its own. */
static bool walk_pieces(struct outer_stacks *stacks, struct unwinder *unwinder,
                        const struct memory_reader *reader, struct walk_position at)
{
    struct walk *rest = &stacks->rest;
    struct walk *next = &stacks->next;
    rest->count = 1;
    rest->is_inferred = false;
    size_t size = FIRST_PIECE;
    for (int pieces = 0; pieces < MAX_PIECES; pieces++, size = MIN(2 * size, LARGEST_PIECE)) {
        uint64_t top = walk_frame_top(unwinder, &at);
        struct memory piece = {top > sp_of(&at) + FRAME_TOP ? top - FRAME_TOP : sp_of(&at),
                               stacks->piece};
        piece.size = memory_reader_read(reader, piece.address, stacks->piece, size);
        walk_stack(unwinder, &at, &piece, next);
        if (!next->count || rest->count + next->count > MAX_FRAMES)
            return false;
        memcpy(rest->frames + rest->count - 1, next->frames, next->count * sizeof *next->frames);
        rest->count += next->count - 1;
        rest->is_inferred |= next->is_inferred;
        rest->position = at = next->position;
        if (next->end != WALK_COPY_ENDED || piece.size < size)
            break;
    }
    return next->end == WALK_ROOT;
}

void outer_stacks_complete(struct outer_stacks *stacks, struct tracker *tracker,
                           const struct stillness *stillness, const struct memory *copy,
                           size_t walked, struct walk *walk)
{
    struct process *process = tracker->walked->process;
    bool is_chained = walk->count > walked && walk->count < LONG_CHAIN;
    if (walk->end != WALK_COPY_ENDED || !walked || is_chained) {
        stacks->pressure -= stacks->pressure > 0;
        return;
    }
    if (process->cut_samples < CUTS_BEFORE_READING) {
        process->cut_samples++;
        return;
    }
    stacks->pressure = MIN(stacks->pressure + SAMPLES_PER_CUT, 4 * SAMPLES_PER_CUT);
    if (stacks->pressure > 2 * SAMPLES_PER_CUT)
        stacks->needed_at = tracker->now;
    if (stillness->reason != STILL_HELD)
        return;
    if (!stacks->piece)
        stacks->piece = allocate_uninherited(LARGEST_PIECE);
    struct deep_process *known = find_process(stacks, tracker);
    const struct walk *rest = &stacks->rest;
    char byte;
    if (!walk_pieces(stacks, &tracker->unwinder, &known->reader, walk->position)) {
        /* The descriptor is tied to the memory of the program that was running then. */
        if (!memory_reader_read(&known->reader, copy->address, &byte, 1))
            forget(known);
        return;
    }
    if (walked + rest->count > MAX_FRAMES ||
        !stillness_shows_in_stack(stillness, &known->reader, copy))
        return;
    memcpy(walk->frames + walked - 1, rest->frames, rest->count * sizeof *rest->frames);
    walk->count = walked - 1 + rest->count;
    walk->position = rest->position;
    walk->is_inferred |= rest->is_inferred;
    walk->end = WALK_ROOT;
}
