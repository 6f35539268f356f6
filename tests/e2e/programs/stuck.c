/* Has threads that block for good in different ways, then prints "ready" and waits for a line.
 * After that one thread wakes and spins. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "modes.h"

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, pool = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static volatile long sink;

static OWN_FRAME void *on_a_pipe(void *unused)
{
    int ends[2];
    char byte;
    sink = pipe(ends) == 0 && read(ends[0], &byte, 1);
    return unused;
}

static OWN_FRAME void *on_a_lock(void *unused)
{
    sink = pthread_mutex_lock(&held);
    return unused;
}

static OWN_FRAME void *in_a_pool(void *unused)
{
    pthread_mutex_lock(&pool);
    sink = pthread_cond_wait(&work, &pool);
    return unused;
}

static OWN_FRAME void *in_poll(void *unused)
{
    sink = poll(NULL, 0, -1);
    return unused;
}

/* Its frame is found only through rbp, which /proc does not give, and is larger than a sample's
 * copy. */
static OWN_FRAME void *under_a_large_frame(void *size)
{
    volatile char *bytes = __builtin_alloca((size_t)size);
    memset((char *)bytes, 0, (size_t)size);
    sink = sleep(1000) + bytes[0];
    return NULL;
}

static OWN_FRAME void *naps_and_spins(void *unused)
{
    for (;;) {
        spin(5);
        usleep(15000);
    }
    return unused;
}

static OWN_FRAME void awaits_a_line(void)
{
    printf("ready\n");
    fflush(stdout);
    sink = getchar();
}

static OWN_FRAME void blocks(long pool_size)
{
    void *(*const jobs[])(void *) = {on_a_pipe, on_a_lock, in_poll, under_a_large_frame,
                                     naps_and_spins};
    pthread_t thread;
    pthread_mutex_lock(&held);
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        pthread_create(&thread, NULL, jobs[i], (void *)100000);
    while (pool_size--)
        pthread_create(&thread, NULL, in_a_pool, NULL);
    usleep(100000);
    awaits_a_line();
    sink = sleep(1000);
}

MAIN_OF_MODES(MODE(blocks))
