/* Small things that C lacks and every layer uses. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN and MAX */
#include <unistd.h>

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
