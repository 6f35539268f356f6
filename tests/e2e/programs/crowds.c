/* Processes that have a great many of something, and then spin. */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"

static void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

static void *brief_worker(void *unused)
{
    count_down(100000);
    pause();
    return unused;
}

static OWN_FRAME void threads(long ms)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    for (int i = 0; i < 10000; i++)
        if (pthread_create(&(pthread_t){0}, &small, brief_worker, NULL) != 0)
            _exit(1);
    say_ready();
    spin(ms);
}

/* Shared ones never merge. The pauses keep the rings from overflowing, so that all are seen. */
static OWN_FRAME void mappings(long ms)
{
    for (int i = 0; i < 60000; i++) {
        if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
            _exit(1);
        if (i % 1000 == 0)
            usleep(10000);
    }
    say_ready();
    spin(ms);
}

static OWN_FRAME void forks(long ms)
{
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 300; i++)
            if (fork() == 0)
                _exit(0);
        while (wait(NULL) > 0)
            continue;
    }
    say_ready();
    spin(ms);
}

MAIN_OF_MODES(MODE(threads), MODE(mappings), MODE(forks))
