/* Waits in known ways, and prints how long each way took in all, as NAME NANOSECONDS. */
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "modes.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];
static volatile int is_over;

static long wall_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* The main thread's. CLOCK_THREAD_CPUTIME_ID would add a microsecond or so of each wake-up, from
 * before the thread is on a CPU. */
static long on_cpu_ns(void)
{
    static struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                          .size = PERF_ATTR_SIZE_VER0,
                                          .config = PERF_COUNT_SW_TASK_CLOCK};
    static int fd = -1;
    long count;
    if (fd < 0)
        fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    if (read(fd, &count, sizeof count) != sizeof count)
        _exit(1);
    return count;
}

/* The time that a call takes, less the CPU time that it uses. */
#define REPORTING_WAIT(name, call)                                                                 \
    do {                                                                                           \
        long began = -on_cpu_ns();                                                                 \
        began += wall_ns();                                                                        \
        call;                                                                                      \
        printf("%s %ld\n", name, wall_ns() - on_cpu_ns() - began);                                 \
    } while (0)

static OWN_FRAME void pass_byte(int from, int to)
{
    char byte = 0;
    if ((to >= 0 && write(to, &byte, 1) != 1) || (from >= 0 && read(from, &byte, 1) != 1))
        _exit(1);
}

static OWN_FRAME void sleeps(long ms)
{
    for (int i = 0; i < 10; i++)
        usleep((useconds_t)ms * 100);
}

static OWN_FRAME void locks(void)
{
    pthread_mutex_lock(&mutex);
}

static OWN_FRAME void reads(void)
{
    pass_byte(back[0], -1);
}

static OWN_FRAME void *holds_up(void *ms)
{
    pthread_mutex_lock(&mutex);
    pass_byte(there[0], back[1]);
    usleep((useconds_t)(long)ms * 2000);
    pthread_mutex_unlock(&mutex);
    usleep((useconds_t)(long)ms * 3000);
    pass_byte(-1, back[1]);
    return NULL;
}

static void start_with_pipes(void *(*work)(void *), long ms)
{
    pthread_t thread;
    if (pipe(there) != 0 || pipe(back) != 0 || pthread_create(&thread, NULL, work, (void *)ms) != 0)
        _exit(1);
}

static OWN_FRAME void blocks(long ms)
{
    REPORTING_WAIT("sleeps", sleeps(ms));
    start_with_pipes(holds_up, ms);
    pass_byte(back[0], there[1]);
    REPORTING_WAIT("locks", locks());
    REPORTING_WAIT("reads", reads());
}

static OWN_FRAME void *competes(void *unused)
{
    while (!is_over)
        continue;
    return unused;
}

static OWN_FRAME void shares_a_cpu(long ms)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    start_with_pipes(competes, 0);
    REPORTING_WAIT("spin", spin(ms));
    is_over = 1;
}

static OWN_FRAME void *answers(void *unused)
{
    for (;;) {
        pass_byte(there[0], -1);
        /* Clocks disagree by 2 us about where a switch ends, so a wait must be far longer. */
        for (long end = wall_ns() + 100000; wall_ns() < end;)
            continue;
        pass_byte(-1, back[1]);
    }
    return unused;
}

static OWN_FRAME void asks(long times)
{
    while (times--)
        pass_byte(back[0], there[1]);
}

/* Switches thousands of times a second, and now and then sleeps. */
static OWN_FRAME void storms(long rounds)
{
    start_with_pipes(answers, 0);
    while (rounds--) {
        REPORTING_WAIT("asks", asks(20000));
        REPORTING_WAIT("sleeps", sleeps(200));
    }
}

static OWN_FRAME void touches(long pages)
{
    long size = sysconf(_SC_PAGESIZE);
    for (long done = 0; done < pages; done += 100) {
        volatile char *memory =
            mmap(NULL, 100 * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (long page = 0; page < 100; page++)
            memory[page * size] = 1;
        munmap((void *)memory, 100 * size);
    }
}

static OWN_FRAME void faults_often(long pages)
{
    touches(3 * pages);
}

static OWN_FRAME void faults(long pages)
{
    faults_often(pages);
    touches(pages);
}

static OWN_FRAME void large_burst(void)
{
    touches(9000);
}

static OWN_FRAME void small_burst(void)
{
    touches(1000);
}

static OWN_FRAME void faults_in_bursts(long rounds)
{
    while (rounds--) {
        large_burst();
        usleep(20000);
        small_burst();
        usleep(20000);
    }
}

static void *ends_at_once(void *unused)
{
    return unused;
}

/* Threads and children that end at once; the children stay zombies. */
static OWN_FRAME void outlives_others(long ms)
{
    for (int i = 0; i < 20; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, ends_at_once, NULL);
        pthread_join(thread, NULL);
        if (fork() == 0)
            _exit(0);
    }
    usleep(ms * 1000);
}

MAIN_OF_MODES(MODE(blocks), MODE(shares_a_cpu), MODE(storms), MODE(faults), MODE(faults_in_bursts),
              MODE(outlives_others))
