/* switches SECONDS TURNS: two threads on one CPU hand a byte to and fro, and count to TURNS in
 * between. With "faults" for TURNS, one thread maps,
 * touches and frees instead. Prints the switches or the faults that it got through. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compat/clock.h"

static int there[2], back[2];
static long turns_between;

static void pass(int from, int to)
{
    char byte = 0;
    for (volatile long turn = 0; turn < turns_between; turn++)
        continue;
    if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
        _exit(1);
}

static void *answer(void *unused)
{
    char byte;
    if (read(there[0], &byte, 1) == 1)
        for (;;)
            pass(there[0], back[1]);
    return unused;
}

static long switch_a_while(void)
{
    for (int i = 0; i < 100; i++)
        pass(back[0], there[1]);
    return 200;
}

static long fault_a_while(void)
{
    const long pages = 256;
    volatile char *memory =
        mmap(NULL, pages * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long page = 0; page < pages; page++)
        memory[page * 4096] = 1;
    munmap((void *)memory, pages * 4096);
    return pages;
}

int main(int argc, char **argv)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(0, &one);
    pthread_t thread;
    if (argc != 3 || sched_setaffinity(0, sizeof one, &one) != 0 || pipe(there) != 0 ||
        pipe(back) != 0)
        return 2;
    turns_between = strtol(argv[2], NULL, 10);
    pthread_create(&thread, NULL, answer, NULL);
    long done = 0;
    for (int64_t end = monotonic_ns() + strtol(argv[1], NULL, 10) * NS_PER_SECOND;
         monotonic_ns() < end;)
        done += strcmp(argv[2], "faults") == 0 ? fault_a_while() : switch_a_while();
    printf("%ld\n", done);
    return 0;
}
