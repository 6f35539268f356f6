#include "agent/privilege/capabilities.h"

#include "compat/syscalls.h"

struct sets {
    struct __user_cap_data_struct halves[2];
};

static bool call(long number, struct sets *sets)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    return syscall(number, &header, sets->halves) == 0;
}

bool has_capability(int number)
{
    struct sets sets = {{{0}}};
    return call(SYS_capget, &sets) && sets.halves[number / 32].effective >> number % 32 & 1;
}

bool capabilities_drop(void)
{
    return call(SYS_capset, &(struct sets){{{0}}});
}

bool capabilities_suspend(bool is_suspended)
{
    struct sets sets = {{{0}}};
    if (!call(SYS_capget, &sets))
        return false;
    for (size_t i = 0; i < COUNT_OF(sets.halves); i++)
        sets.halves[i].effective = is_suspended ? 0 : sets.halves[i].permitted;
    return call(SYS_capset, &sets);
}
