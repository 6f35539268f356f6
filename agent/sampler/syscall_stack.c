#include "agent/sampler/syscall_stack.h"

#include "compat/clock.h"

#define NEED_LIFETIME (30 * NS_PER_SECOND)

void live_stacks_free(struct live_stacks *stacks)
{
    release_uninherited(stacks->read, sizeof *stacks->read);
}

bool live_stacks_are_needed(const struct live_stacks *stacks, int64_t now)
{
    return stacks->needed_at && now - stacks->needed_at < NEED_LIFETIME;
}

const struct syscall_stack *live_stacks_read(struct live_stacks *stacks, struct access *access,
                                             const struct stillness *stillness, size_t most)
{
    stacks->needed_at = monotonic_ns();
    if (stillness->reason != STILL_HELD)
        return NULL;
    if (!stacks->read)
        stacks->read = allocate_uninherited(sizeof *stacks->read);
    return access_syscall_stack(access, stillness->tid, most, stacks->read) &&
                   stillness_lasts(stillness)
               ? stacks->read
               : NULL;
}
