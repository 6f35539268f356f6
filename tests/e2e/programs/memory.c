/* Takes memory in known amounts. Each mode's number is in MB. */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"

#define MB 1000000L
#define HUGE_PAGE (2L << 20)

static void *volatile kept;

static char *map(long size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static OWN_FRAME void leaks(long bytes)
{
    for (long done = 0; done < bytes; done += 4000)
        kept = memset(malloc(4000), 1, 4000);
}

static OWN_FRAME void churns(long bytes)
{
    for (long done = 0; done < bytes; done += 500) {
        kept = malloc(500);
        free(kept);
    }
}

static OWN_FRAME void maps_and_frees(long bytes)
{
    munmap(memset(map(bytes), 1, bytes), bytes);
}

static OWN_FRAME void maps_and_keeps(long bytes)
{
    kept = memset(map(bytes), 1, bytes);
}

/* The kept mappings take over the addresses of the freed ones. */
static OWN_FRAME void mixes(long mb)
{
    for (long i = 0; i < mb; i++) {
        leaks(MB / 2);
        maps_and_frees(2 * MB);
        maps_and_keeps(MB / 2);
        churns(4 * MB);
        usleep(3000);
    }
}

/* The same with no rest, at a million faults a second. */
static OWN_FRAME void storms(long mb)
{
    for (long i = 0; i < mb / 5; i++) {
        leaks(5 * MB);
        for (int round = 0; round < 200; round++)
            maps_and_frees(MB);
    }
}

static OWN_FRAME void faults_forever(long mb)
{
    for (;;)
        maps_and_frees(mb * MB);
}

static OWN_FRAME void leaks_huge_pages(long mb)
{
    char *memory = map(mb * MB + 2 * HUGE_PAGE);
    memory += HUGE_PAGE - (long)memory % HUGE_PAGE;
    madvise(memory, mb * MB, MADV_HUGEPAGE);
    for (long at = 0; at < mb * MB; at += 4096)
        memory[at] = 1;
    usleep(300000);
}

static OWN_FRAME void only_reads(long mb)
{
    volatile char *memory = map(mb * MB);
    for (long at = 0; at < mb * MB; at += 4096)
        kept = (char *)kept + memory[at];
    usleep(300000);
}

static void await_release(void)
{
    printf("ready\n");
    fflush(stdout);
    getchar();
}

/* Each page faults again once a fork has made it read-only. */
static OWN_FRAME void rewrites_after_a_fork(long mb)
{
    char *memory = memset(map(mb * MB), 1, mb * MB);
    await_release();
    if (fork() == 0)
        _exit(0);
    wait(NULL);
    kept = memset(memory, 2, mb * MB);
    await_release();
}

static OWN_FRAME void leaks_early(long bytes)
{
    leaks(bytes);
}

static OWN_FRAME void serves(long mb)
{
    leaks_early(mb * MB);
    await_release();
    leaks(2 * mb * MB);
    await_release();
}

static OWN_FRAME void *leaks_in_a_thread(void *mb)
{
    leaks((long)mb * MB);
    return NULL;
}

static OWN_FRAME void leaks_in_a_child(long mb)
{
    leaks(mb * MB);
}

static OWN_FRAME void spreads(long mb)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, leaks_in_a_thread, (void *)(mb / 4));
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    if (fork() == 0) {
        usleep(300000);
        leaks_in_a_child(mb);
        char size[32];
        snprintf(size, sizeof size, "%ld", mb);
        execl("/proc/self/exe", "memory", "mixes", size, NULL);
    }
    wait(NULL);
}

static OWN_FRAME void grows_a_buffer(long bytes)
{
    void *buffer = NULL;
    for (long size = MB; size <= bytes; size += MB)
        kept = buffer = realloc(buffer, size);
}

static OWN_FRAME void aligns(long bytes)
{
    void *memory;
    for (long done = 0; done < bytes && posix_memalign(&memory, 64, 1000) == 0; done += 4000) {
        kept = aligned_alloc(8, 1000);
        kept = calloc(10, 200);
    }
}

static OWN_FRAME void calls_each(long mb)
{
    usleep(300000);
    aligns(mb * MB);
    grows_a_buffer(mb * MB);
}

MAIN_OF_MODES(MODE(mixes), MODE(storms), MODE(faults_forever), MODE(leaks_huge_pages),
              MODE(only_reads), MODE(rewrites_after_a_fork), MODE(serves), MODE(spreads),
              MODE(calls_each))
