/* Preloaded, counts what the kernel writes to the rings, apart from oldflame's own reader: a thread
 * in the supervisor follows each ring's head. */
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "preload.h"

#define MAX_RINGS 1024

static struct {
    uint64_t samples, lost, overruns;
} * seen;

static struct ring {
    struct perf_event_mmap_page *control;
    uint64_t size, position;
} rings[MAX_RINGS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t supervisor;

static const void *at(const struct ring *ring, uint64_t offset)
{
    return (char *)ring->control + getpagesize() + (ring->position + offset) % ring->size;
}

static void follow(struct ring *ring)
{
    uint64_t start = ring->position;
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    while (ring->position < head) {
        struct perf_event_header header = *(const struct perf_event_header *)at(ring, 0);
        seen->samples += header.type == PERF_RECORD_SAMPLE;
        seen->lost += header.type == PERF_RECORD_LOST ? *(const uint64_t *)at(ring, 16) : 0;
        ring->position += header.size ?: ring->size;
    }
    seen->overruns +=
        __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) - start > ring->size ||
        ring->position != head;
    ring->position = head;
}

static void *watch(void *unused)
{
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){1});
    while (usleep(10000) == 0) {
        pthread_mutex_lock(&lock);
        for (struct ring *ring = rings; ring < rings + MAX_RINGS; ring++)
            if (ring->control)
                follow(ring);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    seen = shared_with_test("RING_WITNESS");
    supervisor = getpid();
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&(pthread_t){0}, NULL, watch, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void replace(const void *old, struct ring new)
{
    pthread_mutex_lock(&lock);
    struct ring *ring = rings;
    while (ring < rings + MAX_RINGS && ring->control != old)
        ring++;
    if (ring < rings + MAX_RINGS) {
        if (old)
            follow(ring);
        *ring = new;
    }
    pthread_mutex_unlock(&lock);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    void *memory = REAL(mmap64)(address, size, protection, flags, fd, offset);
    char path[32], target[32] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    /* A ring of one page is a probe of the kernel's. */
    if (getpid() == supervisor && memory != MAP_FAILED && size > 2 * (size_t)getpagesize() &&
        readlink(path, target, sizeof target - 1) > 0 && strstr(target, "[perf_event]"))
        replace(NULL, (struct ring){memory, size - getpagesize()});
    return memory;
}

int munmap(void *address, size_t size)
{
    if (getpid() == supervisor)
        replace(address, (struct ring){0});
    return (int)syscall(SYS_munmap, address, size);
}
