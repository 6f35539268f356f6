/* Small things that C lacks and every layer uses. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h> /* first, so that its MIN and MAX can be replaced */
#include <unistd.h>

/* glibc's evaluate an argument twice, and what is read of a running process may differ by then. */
#undef MIN
#undef MAX
#define MIN(a, b) PICK(a, <, b, __COUNTER__)
#define MAX(a, b) PICK(a, >, b, __COUNTER__)
#define PICK(a, wins, b, number) PICK_NUMBERED(a, wins, b, number)
#define PICK_NUMBERED(a, wins, b, number)                                                          \
    ({                                                                                             \
        __typeof__(1 ? (a) : (b)) left_##number = (a), right_##number = (b);                       \
        left_##number wins right_##number ? left_##number : right_##number;                        \
    })

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
/* -1, 0 or 1, for qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))
#define NORETURN __attribute__((noreturn))

/* Release a local when its scope ends. */
#define AUTO_FREE __attribute__((cleanup(free_pointer_at)))
#define AUTO_CLOSE __attribute__((cleanup(close_fd)))

static inline void free_pointer_at(void *address)
{
    free(*(void **)address);
}

/* Closes *fd if it is open, and leaves -1. */
static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
