/* The writer of libspan/layout.h. It lives in other people's programs, so when anything fails
 * it goes without a log, and says nothing. */
#include "libspan/oldflame_span.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>

#include "compat/base.h"
#include "compat/clock.h"
#include "compat/log_file.h"
#include "libspan/layout.h"

/* A ring grows rather than lose a switch this young. The agent is at most 600 ms behind. */
#define KEPT_FOR (2 * NS_PER_SECOND)
#define IN_USE NEVER

enum {
    MAX_DEPTH = 64,
    FIRST_ORDER = 6,
    ORDER_STEP = 2,
    LAST_ORDER = 16,
    LEAST_PAGE_SIZE = 4096,
};

struct thread {
    struct span_slot *slot;
    int64_t next_claim; /* after one has failed */
    size_t depth;
    struct span_ids nest[MAX_DEPTH + 1]; /* by depth */
    struct robust_list_head empty_list;
};

static __thread struct thread this_thread;
static pthread_key_t exit_key;

static struct {
    struct span_log *log; /* NULL if there is none */
    struct log_file file;
    uint32_t used;                    /* bytes of the log that have been given out */
    int64_t freed_at[SPAN_MAX_SLOTS]; /* 0 if never used, or IN_USE */
} process;

/* Touching a page of a full /dev/shm raises SIGBUS, but a system call that does so merely fails. */
static bool take_page(void *spare_bytes)
{
    if (syscall(SYS_clock_getres, CLOCK_MONOTONIC, spare_bytes) != 0)
        return false;
    memset(spare_bytes, 0, sizeof(struct timespec));
    return true;
}

static struct span_log *map_log(int fd)
{
    void *log = mmap(NULL, SPAN_LOG_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (log == MAP_FAILED)
        return NULL;
    if (take_page(log))
        return log;
    munmap(log, SPAN_LOG_SIZE);
    return NULL;
}

static void create_log(void)
{
    process.log = log_file_create(&process.file, SPAN_LOG_NAME, SPAN_LOG_SIZE)
                      ? map_log(process.file.fd)
                      : NULL;
    if (!process.log) {
        close_fd(&process.file.fd);
        return;
    }
    process.used = sizeof *process.log;
    struct span_header *header = &process.log->header;
    *header = (struct span_header){.pid = getpid(),
                                   .pid_namespace = own_namespace("/proc/self/ns/pid"),
                                   .clock_offset = own_clock_offset(),
                                   .created_at = monotonic_ns()};
    memcpy(header->magic, SPAN_LOG_MAGIC, sizeof header->magic);
    __atomic_store_n(&header->version, SPAN_LOG_VERSION, __ATOMIC_RELEASE);
}

static struct span_switch *switch_at(uint32_t ring, uint64_t number)
{
    return (struct span_switch *)((char *)process.log + span_switch_offset(ring, number));
}

/* Returns 0 if there is no room. Rings are never given back; they pass on with their slots. */
static uint32_t new_ring(uint32_t order)
{
    uint32_t size = sizeof(struct span_switch) << order;
    uint32_t start = __atomic_load_n(&process.used, __ATOMIC_RELAXED);
    do {
        if (size > SPAN_LOG_SIZE - start)
            return 0;
    } while (!__atomic_compare_exchange_n(&process.used, &start, start + size, false,
                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    int saved_errno = errno;
    uint32_t at = start;
    while (at < start + size && take_page((char *)process.log + at))
        at += LEAST_PAGE_SIZE - at % LEAST_PAGE_SIZE;
    errno = saved_errno;
    return at < start + size ? 0 : start + order;
}

static void grow(struct span_slot *slot)
{
    uint32_t old = slot->ring;
    uint32_t ring = new_ring((old & SPAN_ORDER_MASK) + ORDER_STEP);
    if (!ring)
        return;
    for (uint64_t number = slot->count - span_ring_capacity(old); number < slot->count; number++)
        *switch_at(ring, number) = *switch_at(old, number);
    __atomic_store_n(&slot->ring, ring, __ATOMIC_RELEASE);
}

static void append(struct span_slot *slot, int64_t now, const struct span_ids *ids)
{
    uint64_t count = slot->count;
    if ((slot->ring & SPAN_ORDER_MASK) < LAST_ORDER && count >= span_ring_capacity(slot->ring)) {
        int64_t oldest = switch_at(slot->ring, count)->time;
        if (oldest && now - oldest < KEPT_FOR)
            grow(slot);
    }
    /* The reader knows from the last count which entry may be torn, so that count goes first. */
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *switch_at(slot->ring, count) = (struct span_switch){now, *ids};
    __atomic_store_n(&slot->count, count + 1, __ATOMIC_RELEASE);
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static void raise_to(int64_t *field, int64_t value)
{
    int64_t seen = __atomic_load_n(field, __ATOMIC_RELAXED);
    while (seen < value && !__atomic_compare_exchange_n(field, &seen, value, false,
                                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
}

/* The first slot that the agent is done with, or else the one that has been free for longest. */
static struct span_slot *reserve_slot(int64_t now)
{
    for (;;) {
        uint32_t best = 0;
        int64_t freed_at = IN_USE;
        for (uint32_t i = 0; i < SPAN_MAX_SLOTS && freed_at && freed_at > now - KEPT_FOR; i++) {
            int64_t time = __atomic_load_n(&process.freed_at[i], __ATOMIC_RELAXED);
            best = time < freed_at ? i : best;
            freed_at = MIN(time, freed_at);
        }
        if (freed_at == IN_USE)
            return NULL;
        if (__atomic_compare_exchange_n(&process.freed_at[best], &freed_at, IN_USE, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            raise_to(&process.log->header.forgotten_until, freed_at);
            return &process.log->slots[best];
        }
    }
}

static void free_slot(const struct span_slot *slot, int64_t time)
{
    __atomic_store_n(&process.freed_at[slot - process.log->slots], time, __ATOMIC_RELEASE);
}

/* glibc gives each thread a list. musl waits for a robust mutex, and then replaces ours. */
static uint64_t robust_list_of(struct thread *thread)
{
    struct robust_list_head *head = NULL;
    size_t size;
    if (syscall(SYS_get_robust_list, 0, &head, &size) == 0 && !head) {
        head = &thread->empty_list;
        head->list.next = &head->list;
        syscall(SYS_set_robust_list, head, sizeof *head);
    }
    return (uintptr_t)head;
}

static void claim_slot(struct thread *thread, int64_t now)
{
    struct span_slot *slot = reserve_slot(now);
    thread->next_claim = now + KEPT_FOR;
    if (!slot)
        return;
    if (!take_page(slot->unused) || (!slot->ring && !(slot->ring = new_ring(FIRST_ORDER)))) {
        free_slot(slot, 0);
        return;
    }
    __atomic_store_n(&slot->claimed_at, 0, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    slot->count = 0;
    slot->tid = (int32_t)syscall(SYS_gettid);
    slot->robust_list = robust_list_of(thread);
    __atomic_store_n(&slot->claimed_at, now, __ATOMIC_RELEASE);
    struct span_header *header = &process.log->header;
    raise_to(&header->slots_used, slot - process.log->slots + 1);
    __atomic_fetch_add(&header->claims, 1, __ATOMIC_RELEASE);
    thread->slot = slot;
    pthread_setspecific(exit_key, thread);
}

static void log_switch(struct thread *thread)
{
    if (!process.log)
        return;
    int64_t now = monotonic_ns();
    if (!thread->slot && now >= thread->next_claim) {
        int saved_errno = errno;
        claim_slot(thread, now);
        errno = saved_errno;
    }
    if (thread->slot)
        append(thread->slot, now, &thread->nest[thread->depth]);
    else
        raise_to(&process.log->header.forgotten_until, thread->next_claim);
}

void oldflame_span_enter(const uint8_t trace_id[16], const uint8_t span_id[8])
{
    struct thread *thread = &this_thread;
    if (++thread->depth > MAX_DEPTH)
        return;
    struct span_ids *ids = &thread->nest[thread->depth];
    if (trace_id && span_id) {
        memcpy(ids->trace, trace_id, sizeof ids->trace);
        memcpy(ids->span, span_id, sizeof ids->span);
    } else {
        memset(ids, 0, sizeof *ids);
    }
    log_switch(thread);
}

void oldflame_span_exit(void)
{
    struct thread *thread = &this_thread;
    if (thread->depth && thread->depth-- <= MAX_DEPTH)
        log_switch(thread);
}

static void end_thread(void *value)
{
    struct thread *thread = value;
    if (!thread->slot)
        return;
    int64_t now = monotonic_ns();
    append(thread->slot, now, &thread->nest[0]);
    free_slot(thread->slot, now);
    thread->slot = NULL;
    thread->next_claim = 0;
}

/* The child gets a log of its own, and starts outside any span. It keeps its depth, so that the
 * exits that it has yet to make still match. */
static void start_child(void)
{
    if (!process.log)
        return;
    int saved_errno = errno;
    log_file_close(&process.file);
    memset(process.freed_at, 0, sizeof process.freed_at);
    munmap(process.log, SPAN_LOG_SIZE);
    this_thread.slot = NULL;
    this_thread.next_claim = 0;
    memset(this_thread.nest, 0, sizeof this_thread.nest);
    create_log();
    errno = saved_errno;
}

__attribute__((constructor)) static void start(void)
{
    int saved_errno = errno;
    if (pthread_key_create(&exit_key, end_thread) == 0 &&
        pthread_atfork(NULL, NULL, start_child) == 0)
        create_log();
    errno = saved_errno;
}
