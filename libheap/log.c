#include "libheap/log.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "compat/clock.h"
#include "compat/hash.h"
#include "compat/log_file.h"
#include "libheap/layout.h"

#define LEAST_STRATUM (128 * KIB)
#define MOST_STRATUM (UINT64_C(1) << 40)
/* A stratum is this part of what was allocated lately: so about 500 samples a second, and a burst
 * of any size is known to within 5%. */
#define STRATA_IN_RECENT 128
#define RECENT_TIME (250 * NS_PER_MS)
/* It is also at least this part of what is in use, so that the slots do not run out. */
#define STRATA_IN_USE 2048
/* A sample that takes more room than this counts as several, so that the ring lasts. */
#define USUAL_SAMPLE_SIZE (4 * KIB)
#define SLOTS_IN_BUCKET 8
#define LEAST_PAGE_SIZE 4096

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)
#define ADD(field, amount) __atomic_fetch_add(&(field), amount, __ATOMIC_RELAXED)

extern void *__libc_stack_end;

__thread struct strata strata;
uint8_t sampled_filter[1 << FILTER_BITS];

static const void *sampled_addresses[HEAP_SLOTS] __attribute__((aligned(64)));

static struct {
    struct heap_log *log; /* NULL if there is none */
    struct log_file file;
    pid_t pid;
    /* Threads may race for the first two, which only steer the rate. */
    uint64_t recent_bytes;
    int64_t recent_at;
    uint64_t bytes_in_use;
} process;

/* A child that was made without fork() has had no word of it, and has no log. */
static struct heap_log *own_log(void)
{
    return process.log && syscall(SYS_getpid) == process.pid ? process.log : NULL;
}

static uint64_t draw_below(uint64_t limit)
{
    strata.random += UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)((__uint128_t)hash_pair(strata.random, 0) * limit >> 64);
}

static uint64_t choose_stratum(int64_t now, uint64_t more_bytes)
{
    int64_t passed = MAX(now - LOAD(process.recent_at), 0);
    uint64_t recent = (uint64_t)((double)LOAD(process.recent_bytes) * RECENT_TIME /
                                 (double)(RECENT_TIME + passed));
    STORE(process.recent_bytes, recent + more_bytes);
    STORE(process.recent_at, now);
    uint64_t length = MAX(recent / STRATA_IN_RECENT, LOAD(process.bytes_in_use) / STRATA_IN_USE);
    return MIN(MAX(length, LEAST_STRATUM), MOST_STRATUM);
}

/* Returns the bytes that the drawn ones among these stand for. */
static uint64_t pass_strata(uint64_t size, int64_t now)
{
    uint64_t bytes = 0;
    while (size >= strata.left) {
        size -= strata.left;
        bytes += strata.length;
        strata.length = choose_stratum(now, 0);
        uint64_t whole = size > strata.rest ? (size - strata.rest) / strata.length : 0;
        size -= whole * strata.length;
        bytes += whole * strata.length;
        uint64_t drawn = 1 + draw_below(strata.length);
        strata.left = strata.rest + drawn;
        strata.rest = strata.length - drawn;
    }
    strata.left -= size;
    return bytes;
}

static const void **bucket_of(const void *memory)
{
    const uint32_t hashes_in_bucket = (1 << FILTER_BITS) / (HEAP_SLOTS / SLOTS_IN_BUCKET);
    return &sampled_addresses[filter_hash(memory) / hashes_in_bucket * SLOTS_IN_BUCKET];
}

static uint32_t claim_slot(const void *memory)
{
    const void **bucket = bucket_of(memory);
    for (const void **slot = bucket; slot < bucket + SLOTS_IN_BUCKET; slot++) {
        const void *none = NULL;
        if (__atomic_compare_exchange_n(slot, &none, memory, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED)) {
            ADD(sampled_filter[filter_hash(memory)], 1);
            return (uint32_t)(slot - sampled_addresses);
        }
    }
    return HEAP_NO_SLOT;
}

void forget_if_sampled(const void *memory)
{
    const void **bucket = bucket_of(memory);
    for (const void **slot = bucket; memory && slot < bucket + SLOTS_IN_BUCKET; slot++) {
        if (LOAD(*slot) != memory)
            continue;
        struct heap_log *log = own_log();
        struct heap_slot *logged = log ? &log->slots[slot - sampled_addresses] : NULL;
        if (logged && logged->position) {
            ADD(process.bytes_in_use, -logged->bytes);
            STORE(logged->position, 0);
        }
        ADD(sampled_filter[filter_hash(memory)], UINT8_MAX);
        __atomic_store_n(slot, NULL, __ATOMIC_RELEASE);
    }
}

/* A thread's own record lies above its stack. A coroutine's stack may end anywhere. */
static uint32_t stack_above(uintptr_t sp)
{
    uintptr_t to_main = (uintptr_t)__libc_stack_end + 2 * sizeof(void *) - sp;
    uintptr_t to_thread = (uintptr_t)pthread_self() - sp;
    return (uint32_t)MIN(MIN(to_main, to_thread), HEAP_MAX_STACK);
}

/* The kernel stops where the stack does. The page that we stand on is always safe. */
static uint32_t copy_stack(void *out, uintptr_t sp, uint32_t size)
{
    uint32_t in_page = LEAST_PAGE_SIZE - sp % LEAST_PAGE_SIZE;
    ssize_t copied = size > in_page ? sys_process_vm_read(process.pid, sp, out, size) : -1;
    if (copied > 0)
        return (uint32_t)copied;
    memcpy(out, (const void *)sp, MIN(size, in_page));
    return MIN(size, in_page);
}

#if defined(__x86_64__)
#define KNOWN_REGISTERS 0xf0c8 /* rbx, rbp, rsp, and r12 to r15 */
#define SP_REGISTER 7
#define SAVE_REGISTERS(registers, pc)                                                              \
    __asm__ volatile("mov %%rbx, 24(%1); mov %%rbp, 48(%1); mov %%rsp, 56(%1); mov %%r12, 96(%1);" \
                     "mov %%r13, 104(%1); mov %%r14, 112(%1); mov %%r15, 120(%1);"                 \
                     "lea 0(%%rip), %0"                                                            \
                     : "=a"(pc)                                                                    \
                     : "D"(registers)                                                              \
                     : "memory")
#else
#define KNOWN_REGISTERS 0xfff80000 /* x19 to x30, and sp */
#define SP_REGISTER 31
#define SAVE_REGISTERS(registers, pc)                                                              \
    __asm__ volatile("stp x19, x20, [%1, 152]; stp x21, x22, [%1, 168]; stp x23, x24, [%1, 184];"  \
                     "stp x25, x26, [%1, 200]; stp x27, x28, [%1, 216]; stp x29, x30, [%1, 232];"  \
                     "mov %0, sp; str %0, [%1, 248]; adr %0, ."                                    \
                     : "=&r"(pc)                                                                   \
                     : "r"(registers)                                                              \
                     : "memory")
#endif

/* Returns the room that it took. */
static uint32_t write_sample(struct heap_log *log, struct heap_sample *sample)
{
    SAVE_REGISTERS(sample->registers, sample->pc);
    sample->known_registers = KNOWN_REGISTERS;
    uintptr_t sp = __atomic_load_n(&sample->registers[SP_REGISTER], __ATOMIC_RELAXED);
    uint32_t wanted = stack_above(sp);
    sample->size = (uint32_t)(sizeof *sample + wanted + HEAP_SAMPLE_ALIGNMENT - 1) /
                   HEAP_SAMPLE_ALIGNMENT * HEAP_SAMPLE_ALIGNMENT;
    uint64_t position = __atomic_fetch_add(&log->header.head, sample->size, __ATOMIC_ACQ_REL);
    struct heap_sample *place = (struct heap_sample *)&log->ring[position % HEAP_RING_SIZE];
    sample->stack_size = copy_stack(place + 1, sp, wanted);
    *place = *sample;
    if (sample->slot != HEAP_NO_SLOT) {
        log->slots[sample->slot] = (struct heap_slot){position, sample->bytes, sample->objects};
        ADD(process.bytes_in_use, sample->bytes);
    }
    ADD(log->header.total_bytes, sample->bytes);
    ADD(log->header.total_objects, sample->objects);
    __atomic_store_n(&place->position, position, __ATOMIC_RELEASE);
    return sample->size;
}

static void take_sample(const void *memory, uint64_t size, uint64_t bytes, int64_t now)
{
    struct heap_log *log = own_log();
    if (!log)
        return;
    /* It may have been freed by a call that we do not see, such as jemalloc's sdallocx. */
    note_free(memory);
    struct heap_sample sample = {.time = now,
                                 .bytes = bytes,
                                 .objects = (bytes + draw_below(size)) / size,
                                 .tid = (int32_t)syscall(SYS_gettid),
                                 .slot = claim_slot(memory)};
    choose_stratum(now, bytes * MAX(write_sample(log, &sample) / USUAL_SAMPLE_SIZE, 1));
}

void *note_allocation(void *memory, size_t size)
{
    if (!memory)
        return NULL;
    int saved_errno = errno;
    int64_t now = monotonic_ns();
    if (!strata.random)
        strata.random = (uint64_t)now ^ (uintptr_t)&strata;
    const uint64_t stratum = strata.length;
    uint64_t bytes = pass_strata(size, now);
    /* One that holds a whole stratum is drawn for sure, and so needs no estimate. */
    if (bytes && size / 2 >= MAX(stratum, strata.length))
        bytes = size;
    if (bytes)
        take_sample(memory, size, bytes, now);
    errno = saved_errno;
    return memory;
}

static struct heap_log *map_log(const struct log_file *file)
{
    /* Touching a page of a full /dev/shm would raise SIGBUS. */
    if (file->is_in_dev_shm && posix_fallocate(file->fd, 0, sizeof(struct heap_log)) != 0)
        return NULL;
    void *log =
        mmap(NULL, sizeof(struct heap_log), PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);
    if (log == MAP_FAILED)
        return NULL;
    madvise(log, sizeof(struct heap_log), MADV_DONTFORK);
    return log;
}

static void create_log(void)
{
    struct heap_log *log =
        log_file_create(&process.file, HEAP_LOG_NAME, sizeof *log) ? map_log(&process.file) : NULL;
    if (!log) {
        close_fd(&process.file.fd);
        return;
    }
    process.pid = (pid_t)syscall(SYS_getpid);
    log->header = (struct heap_header){.pid = process.pid,
                                       .clock_offset = own_clock_offset(),
                                       .created_at = monotonic_ns(),
                                       .head = HEAP_RING_SIZE};
    memcpy(log->header.magic, HEAP_LOG_MAGIC, sizeof log->header.magic);
    __atomic_store_n(&log->header.version, HEAP_LOG_VERSION, __ATOMIC_RELEASE);
    __atomic_store_n(&process.log, log, __ATOMIC_RELEASE);
}

/* What the child has inherited is its parent's to account for. It draws its own bytes. */
static void start_child(void)
{
    int saved_errno = errno;
    process.log = NULL;
    process.bytes_in_use = process.recent_bytes = 0;
    strata = (struct strata){0};
    log_file_close(&process.file);
    create_log();
    errno = saved_errno;
}

__attribute__((constructor)) static void start(void)
{
    int saved_errno = errno;
    if (pthread_atfork(NULL, NULL, start_child) == 0)
        create_log();
    errno = saved_errno;
}
