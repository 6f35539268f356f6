#include "agent/sampler/readers.h"

#include <errno.h>
#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "compat/clock.h"
#include "compat/syscalls.h"

#define READER_STACK_SIZE (2 * MIB)
#define NS_PER_US 1000

/* An ordinary thread gets the CPU as it wakes, or else at a tick that is far further off. A
 * real-time one waits only for the kernel, or for a thread of its own kind. */
#define LATEST_WAKE (60 * NS_PER_US)
#define LATEST_REALTIME_WAKE (2 * NS_PER_MS)
/* How long a reader keeps its CPU while another thread has the lock. Where readers call the opener,
 * it is three usual turns, within these bounds. */
#define LEAST_QUEUING (400 * NS_PER_US)
#define MOST_QUEUING (5 * NS_PER_MS)
/* How long the holder of the lock waits for another CPU's reader to wake, and then to answer. CPUs
 * whose timers fire together would otherwise take each other's samples early, every time. A
 * real-time one may have yielded to another of its kind, which keeps the sampled thread off too. */
#define LONGEST_REALTIME_ANSWER (250 * NS_PER_US)
#define LONGEST_ANSWER (20 * NS_PER_US)

/* A reader takes at most this part of its CPU's time, of which so much can be saved up. */
#define SHARE_OF_CPU 4
#define MOST_ALLOWANCE (20 * NS_PER_MS)
#define LONGEST_REST NS_PER_SECOND
/* One that runs for this long on end must pause. If it fails to, the kernel ends the sampler. */
#define LONGEST_REALTIME_RUN_US 10000
#define PAUSE_AFTER_LONG_RUN (5 * NS_PER_MS)
#define FATAL_REALTIME_RUN_US 2000000

struct thread_usage {
    long voluntary, involuntary;
    int64_t cpu_time;
};

struct reader {
    struct readers *readers;
    int cpu;
    pthread_t thread;
    pid_t tid;
    void *stack;
    sem_t has_started;
    int64_t allowance;
    bool is_resting;

    /* Others read these only while `woke_at` is not 0, which it is unless it holds its CPU. */
    bool is_realtime;
    int64_t slept_at, woke_at;
    struct thread_usage before_sleep;
    uint64_t checks; /* rises each time that it has found itself holding on */
};

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)

static void limit_realtime_runs(void)
{
    setrlimit(LIMIT_OF_REALTIME_RUN,
              &(struct rlimit){LONGEST_REALTIME_RUN_US, FATAL_REALTIME_RUN_US});
}

/* Going back to SCHED_OTHER is no way out. For a thread that was asleep when it left that class,
 * RHEL 6 adds the CPU's min_vruntime a second time, and it then starves while it has the lock. */
static void on_long_run(int number)
{
    (void)number;
    const int interrupted_errno = errno;
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_AFTER_LONG_RUN}, NULL);
    /* The kernel raises the limit by a second with each signal. */
    syscall(SYS_setrlimit, LIMIT_OF_REALTIME_RUN,
            (uint64_t[]){LONGEST_REALTIME_RUN_US, FATAL_REALTIME_RUN_US});
    errno = interrupted_errno;
}

static struct thread_usage own_usage(void)
{
    struct rusage usage = {.ru_nvcsw = 0};
    getrusage(RUSAGE_THREAD, &usage);
    return (struct thread_usage){usage.ru_nvcsw, usage.ru_nivcsw,
                                 (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SECOND +
                                     (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * NS_PER_US};
}

/* Whether the caller has slept just once, and then kept its CPU. No ordinary thread can take that
 * from a real-time one. */
static bool has_kept_cpu(const struct reader *self)
{
    struct thread_usage now = own_usage();
    return now.voluntary == self->before_sleep.voluntary + 1 &&
           (now.involuntary == self->before_sleep.involuntary || self->is_realtime);
}

static void pin(const struct reader *self)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(self->cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

/* While it waits here, whoever has the lock may read its sample for it. */
static bool queue_for_lock(struct reader *self)
{
    struct readers *readers = self->readers;
    const int64_t turns = readers->call_opener ? 3 * LOAD(readers->usual_turn) : 0;
    const int64_t limit = monotonic_ns() + MIN(MAX(turns, LEAST_QUEUING), MOST_QUEUING);
    while (pthread_mutex_trylock(&readers->lock) != 0) {
        if (!has_kept_cpu(self) || LOAD(readers->locking_cpu) == self->cpu ||
            monotonic_ns() > limit)
            return false;
        STORE(self->checks, self->checks + 1);
        /* The holder may be waiting for the opener, and that for this CPU. */
        if (self->is_realtime)
            sched_yield();
    }
    return true;
}

static void take_turn(struct reader *self, int64_t woke_at)
{
    struct readers *readers = self->readers;
    /* A CPU that went offline has sent its threads elsewhere. */
    if (sched_getcpu() == self->cpu)
        STORE(self->woke_at, woke_at);
    else
        pin(self);
    bool has_lock = queue_for_lock(self);
    if (has_lock && !readers->is_stopping) {
        STORE(readers->locking_cpu, self->cpu);
        readers->draining = self;
        int64_t began = monotonic_ns();
        readers->drain(readers->context, self->is_realtime);
        int64_t turn = MIN(monotonic_ns() - began, MOST_QUEUING);
        STORE(readers->usual_turn, readers->usual_turn + (turn - readers->usual_turn) / 32);
        readers->draining = NULL;
        STORE(readers->locking_cpu, -1);
    }
    STORE(self->woke_at, 0);
    if (has_lock)
        pthread_mutex_unlock(&readers->lock);
}

static void keep_to_share(struct reader *self, int64_t woke_at)
{
    int64_t now = monotonic_ns();
    int64_t used = now - woke_at;
    /* Much of a long turn may have been spent waiting. */
    if (used > MOST_ALLOWANCE)
        used = own_usage().cpu_time - self->before_sleep.cpu_time;
    self->allowance =
        MIN(self->allowance + (now - self->slept_at) / SHARE_OF_CPU, MOST_ALLOWANCE) - used;
    if (self->allowance >= 0)
        return;
    STORE(self->is_resting, true);
    usleep((useconds_t)(MIN(-self->allowance * SHARE_OF_CPU, LONGEST_REST) / NS_PER_US));
    STORE(self->is_resting, false);
    self->allowance = 0;
}

static sigset_t set_of(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

static void *run_reader(void *argument)
{
    struct reader *self = argument;
    struct readers *readers = self->readers;
    const sigset_t sample = set_of(SIGIO);
    const sigset_t long_run = set_of(SIGXCPU);
    self->tid = (pid_t)syscall(SYS_gettid);
    sem_post(&self->has_started);
    pthread_sigmask(SIG_UNBLOCK, &long_run, NULL);
    pin(self);
    ask_for_short_slice(true);
    readers->ask_for_priority(readers->context, self->tid);
    while (!LOAD(readers->is_stopping)) {
        self->before_sleep = own_usage();
        self->slept_at = monotonic_ns();
        sigwaitinfo(&sample, NULL);
        int64_t woke_at = monotonic_ns();
        self->is_realtime = self->is_realtime || sched_getscheduler(0) == SCHED_FIFO;
        take_turn(self, woke_at);
        keep_to_share(self, woke_at);
    }
    return NULL;
}

void readers_init(struct readers *readers)
{
    sigset_t signals = set_of(SIGIO);
    sigaddset(&signals, SIGXCPU);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    sigaction(SIGXCPU, &(struct sigaction){.sa_handler = on_long_run, .sa_flags = SA_RESTART},
              NULL);
    limit_realtime_runs();
    /* Only one thread allocates at a time. */
    mallopt(M_ARENA_MAX, 1);
    sched_getaffinity(0, sizeof readers->allowed, &readers->allowed);
    readers->owner = getpid();
    pthread_mutex_init(&readers->lock, NULL);
    readers_lock(readers);
}

void readers_lock(struct readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    STORE(readers->locking_cpu, sched_getcpu());
}

void readers_unlock(struct readers *readers)
{
    STORE(readers->locking_cpu, -1);
    pthread_mutex_unlock(&readers->lock);
}

static struct reader *start_reader(struct readers *readers, int cpu)
{
    void *stack = mmap(NULL, READER_STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return NULL;
    mprotect(stack, (size_t)getpagesize(), PROT_NONE);
    struct reader *reader = NEW(struct reader);
    *reader = (struct reader){readers, cpu, .stack = stack, .allowance = MOST_ALLOWANCE};
    sem_init(&reader->has_started, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, READER_STACK_SIZE);
    bool has_started = pthread_create(&reader->thread, &attributes, run_reader, reader) == 0;
    pthread_attr_destroy(&attributes);
    if (has_started) {
        TEMP_FAILURE_RETRY(sem_wait(&reader->has_started));
        return reader;
    }
    munmap(stack, READER_STACK_SIZE);
    free(reader);
    return NULL;
}

static const struct reader *reader_of(const struct readers *readers, int cpu)
{
    return (size_t)cpu < readers->by_cpu.count ? readers->by_cpu.items[cpu] : NULL;
}

pid_t readers_thread_for(struct readers *readers, int cpu)
{
    for (int i = 0; i < CPU_SETSIZE; i++) {
        int nearest = (cpu + i) % CPU_SETSIZE;
        if (!CPU_ISSET(nearest, &readers->allowed))
            continue;
        while (readers->by_cpu.count <= (size_t)nearest)
            ARRAY_PUSH(readers->by_cpu, NULL);
        struct reader **reader = &readers->by_cpu.items[nearest];
        if (*reader || (*reader = start_reader(readers, nearest)))
            return (*reader)->tid;
        CPU_CLR(nearest, &readers->allowed);
    }
    return 0;
}

void readers_close(struct readers *readers)
{
    bool has_threads = readers->owner == getpid();
    STORE(readers->is_stopping, true);
    ARRAY_EACH (reader, readers->by_cpu)
        if (*reader && has_threads)
            pthread_kill((*reader)->thread, SIGIO);
    ARRAY_EACH (reader, readers->by_cpu) {
        if (*reader && has_threads)
            pthread_join((*reader)->thread, NULL);
        if (*reader)
            munmap((*reader)->stack, READER_STACK_SIZE);
        free(*reader);
    }
    ARRAY_FREE(readers->by_cpu);
}

static int64_t patience_for(const struct reader *reader)
{
    return LOAD(reader->is_realtime) ? LONGEST_REALTIME_ANSWER : LONGEST_ANSWER;
}

bool readers_were_woken_by(const struct readers *readers, int cpu, int64_t taken_at)
{
    const struct reader *reader = reader_of(readers, cpu);
    if (!reader)
        return false;
    int64_t woke_at = LOAD(reader->woke_at);
    /* We may have seen the sample before its own reader has. */
    while (!woke_at && reader != readers->draining && cpu != readers->locking_cpu &&
           !LOAD(reader->is_resting) && monotonic_ns() - taken_at < patience_for(reader))
        woke_at = LOAD(reader->woke_at);
    if (!woke_at || !taken_at)
        return woke_at && reader->is_realtime;
    return taken_at > reader->slept_at &&
           woke_at - taken_at < (reader->is_realtime ? LATEST_REALTIME_WAKE : LATEST_WAKE);
}

int64_t readers_woke_at(const struct readers *readers, int cpu)
{
    const struct reader *reader = reader_of(readers, cpu);
    return reader ? LOAD(reader->woke_at) : 0;
}

bool readers_still_hold(const struct readers *readers, int cpu, int64_t taken_at)
{
    const struct reader *reader = reader_of(readers, cpu);
    if (!reader)
        return false;
    if (reader == readers->draining)
        return has_kept_cpu(reader);
    /* A check that was under way may have looked too early. */
    const uint64_t wanted = LOAD(reader->checks) + 2;
    const int64_t limit = monotonic_ns() + patience_for(reader);
    while (LOAD(reader->checks) < wanted)
        if (!LOAD(reader->woke_at) || monotonic_ns() > limit)
            return false;
    return readers_were_woken_by(readers, cpu, taken_at);
}
