/* spans MODE [MS]: works in spans whose ids tell which function must be running. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"
#include "libspan/oldflame_span.h"

enum {
    THREADS = 3,
    BRIEF_THREADS = 200
};

static long total_ms, steps_in_half_ms;

/* The trace id starts with the worker's number, and both ids end in `kind`. */
static void enter(int worker, int kind)
{
    const uint8_t trace[16] = {(uint8_t)worker, [15] = (uint8_t)kind};
    const uint8_t span[8] = {[7] = (uint8_t)kind};
    oldflame_span_enter(trace, span);
}

/* They differ, or the compiler would make one function of them. */
OWN_FRAME static void in_a(long halves)
{
    count_down(halves * steps_in_half_ms);
}

OWN_FRAME static void in_b(long halves)
{
    count_down(halves * steps_in_half_ms + 1);
}

OWN_FRAME static void in_none(long halves)
{
    count_down(halves * steps_in_half_ms + 2);
}

static void *alternate(void *number)
{
    int worker = (int)(long)number;
    char name[16];
    snprintf(name, sizeof name, "worker-%d", worker);
    pthread_setname_np(pthread_self(), name);
    for (long i = 0; i < total_ms; i++) {
        enter(worker, 0xa);
        in_a(1);
        oldflame_span_exit();
        enter(worker, 0xb);
        in_b(1);
        oldflame_span_exit();
    }
    return NULL;
}

static void *threads(void *unused)
{
    pthread_t all[THREADS];
    for (long i = 0; i < THREADS; i++)
        pthread_create(&all[i], NULL, alternate, (void *)(i + 1));
    alternate(unused);
    for (int i = 0; i < THREADS; i++)
        pthread_join(all[i], NULL);
    return NULL;
}

/* It ends inside its span. */
static void *briefly(void *number)
{
    enter(0, (long)number % 2 ? 0xa : 0xb);
    ((long)number % 2 ? in_a : in_b)(4);
    return NULL;
}

static void brief_threads(void)
{
    for (long i = 0; i < BRIEF_THREADS; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, briefly, (void *)i);
        pthread_join(thread, NULL);
    }
}

static void nest(void)
{
    oldflame_span_exit();
    for (long i = 0; i < total_ms / 3; i++) {
        enter(0, 0xa);
        in_a(1);
        for (int depth = 0; depth < 100; depth++)
            enter(0, 0xb);
        in_b(2);
        for (int depth = 0; depth < 100; depth++)
            oldflame_span_exit();
        oldflame_span_enter(NULL, NULL);
        in_none(1);
        oldflame_span_exit();
        in_a(1);
        oldflame_span_exit();
        in_none(1);
    }
}

static void forks(void)
{
    enter(0, 0xa);
    if (fork() == 0) {
        in_none(total_ms);
        oldflame_span_exit();
        enter(0, 0xb);
        in_b(total_ms);
        execl("/proc/self/exe", "spans", "none", "100", NULL);
    }
    in_a(2 * total_ms);
    wait(NULL);
}

/* Far more switches than a ring holds come between a sample and the agent's look at it. */
static void floods(void)
{
    for (long i = 0; i < total_ms / 5; i++) {
        enter(0, 0xa);
        in_a(10);
        oldflame_span_exit();
        for (int j = 0; j < 20000; j++) {
            enter(0, 0xb);
            oldflame_span_exit();
        }
    }
}

/* The log is the only descriptor beyond the standard three. */
static void cuts_the_log(void)
{
    enter(0, 0xa);
    in_a(total_ms);
    usleep(500000);
    if (ftruncate(3, 0) == 0)
        in_none(total_ms);
    _exit(0);
}

static void closes_descriptors(void)
{
    for (int fd = 3; fd < 100; fd++)
        close(fd);
    alternate(NULL);
    usleep(500000);
}

/* Over several ticks, since a kernel that distrusts the TSC counts CPU time in them. */
static long measure_steps_in_half_ms(void)
{
    const long batch = 500000;
    long steps = 0, spent_us = 0;
    for (long began = thread_cpu_us(); spent_us < 5000; spent_us = thread_cpu_us() - began) {
        count_down(batch);
        steps += batch;
    }
    return steps * 500 / spent_us;
}

int main(int argc, char **argv)
{
    /* The fastest of a few, since a virtual CPU can stand still for a while. */
    for (int round = 0; round < 4; round++) {
        long pace = measure_steps_in_half_ms();
        steps_in_half_ms = pace > steps_in_half_ms ? pace : steps_in_half_ms;
    }
    total_ms = number_argument(argc, argv, 2, 300);
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "threads") == 0)
        threads(NULL);
    else if (strcmp(mode, "brief") == 0)
        brief_threads();
    else if (strcmp(mode, "nest") == 0)
        nest();
    else if (strcmp(mode, "fork") == 0)
        forks();
    else if (strcmp(mode, "flood") == 0)
        floods();
    else if (strcmp(mode, "cut") == 0)
        cuts_the_log();
    else if (strcmp(mode, "close") == 0)
        closes_descriptors();
    else
        in_none(2 * total_ms);
    return 0;
}
