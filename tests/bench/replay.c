/* replay CPUS PROCESSES MAPPINGS STACKS SECONDS: a simulation. It fills rings as the kernel would
 * at 99 Hz with every CPU busy, and times the real pipeline on them, from the drain to the gzip
 * pprof. The stacks are of this program's own code, so that they unwind by real CFI. Naming is left
 * out: its cost follows distinct addresses, of which there are few here. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <ucontext.h>

#include "agent/capture/sizing.h"
#include "agent/closer/convert.h"
#include "agent/privilege/opener.h"
#include "agent/privilege/paths.h"
#include "agent/sampler/intake.h"
#include "compat/file.h"
#include "compat/libcurl.h"
#include "export/formats/pprof.h"

#if defined(__x86_64__) && !defined(SANITIZED)

enum {
    RATE = 99,
    /* Above pid_max, so that no real process is ever read. */
    FIRST_PID = 5000000,
    LEVELS = 20,
    OUTER_LEVELS = 10,
    MOST_STACK = 8192,
    MAPPINGS_EACH_DRAIN = 1024,
};

static struct {
    uint64_t registers[17];
    uint64_t stack_size, stack_end;
    uint8_t stack[MOST_STACK];
} taken;

static __attribute__((noinline)) void take_sample(void)
{
    static ucontext_t context;
    static const int order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI,
                                REG_RDI, REG_RBP, REG_RSP, REG_RIP};
    getcontext(&context);
    for (size_t i = 0; i < COUNT_OF(order); i++)
        taken.registers[i] = (uint64_t)context.uc_mcontext.gregs[order[i]];
    uint64_t sp = (uint64_t)context.uc_mcontext.gregs[REG_RSP];
    taken.stack_size = MIN(taken.stack_end - sp, MOST_STACK);
    memcpy(taken.stack, (const void *)sp, taken.stack_size);
    __asm__ volatile("");
}

/* Each bit of `path` picks one of two call sites. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void descend(int levels, uint64_t path)
{
    volatile char frame[100];
    frame[0] = 0;
    if (levels == 0) {
        take_sample();
    } else if (levels <= LEVELS && path >> (levels - 1) & 1) {
        descend(levels - 1, path);
        __asm__ volatile("nop");
    } else {
        descend(levels - 1, path);
    }
    frame[1] = frame[0];
}

struct replay {
    long cpus, processes, mappings, stacks, seconds;
    struct event_set events;
    struct intake *intake;
    uint64_t time, mappings_put;
    int64_t cpu_ns; /* the pipeline's alone */
    size_t distinct, windows;
    uint64_t whole;
};

static void put(struct ring *ring, uint64_t *at, const void *bytes, size_t size)
{
    size_t offset = *at & (ring->size - 1);
    size_t first = MIN(size, ring->size - offset);
    memcpy((uint8_t *)ring->data + offset, bytes, first);
    memcpy((uint8_t *)ring->data, (const uint8_t *)bytes + first, size - first);
    *at += size;
}

static uint64_t header(uint64_t type, uint64_t misc, uint64_t size)
{
    return type | misc << 32 | size << 48;
}

/* `fields`, then a name, then the trailer. */
static void put_side_band(struct replay *replay, uint64_t type, uint64_t misc,
                          const uint64_t *fields, size_t count, const char *name)
{
    struct ring *ring = replay->intake->rings.all.items;
    char padded[PATH_MAX + 8] = "";
    size_t name_size = ((size_t)snprintf(padded, PATH_MAX, "%s", name) + 8) & ~(size_t)7;
    uint64_t head = header(type, misc, 8 + count * 8 + name_size + 16);
    put(ring, &ring->control->data_head, &head, 8);
    put(ring, &ring->control->data_head, fields, count * 8);
    put(ring, &ring->control->data_head, padded, name_size);
    put(ring, &ring->control->data_head, (const uint64_t[]){fields[0], ++replay->time}, 16);
}

static uint64_t task_word(uint64_t process)
{
    return (FIRST_PID + process) << 32 | (FIRST_PID + process);
}

static void put_sample(struct replay *replay, struct ring *ring, uint64_t number)
{
    uint64_t stack = number % (uint64_t)replay->stacks;
    descend(LEVELS + OUTER_LEVELS, stack);
    const uint64_t user_mode = 2;
    uint64_t room = replay->events.items[0].attr.sample_stack_user;
    uint64_t fields[] = {0,
                         taken.registers[8],
                         task_word(hash_mix(0, stack) % (uint64_t)replay->processes),
                         ++replay->time,
                         0,
                         PERF_SAMPLE_REGS_ABI_64};
    fields[0] =
        header(PERF_RECORD_SAMPLE, user_mode, sizeof fields + sizeof taken.registers + room + 16);
    uint64_t *at = &ring->control->data_head;
    put(ring, at, fields, sizeof fields);
    put(ring, at, taken.registers, sizeof taken.registers);
    put(ring, at, &room, 8);
    put(ring, at, taken.stack, taken.stack_size);
    *at += room - taken.stack_size;
    put(ring, at, &taken.stack_size, 8);
}

static void drain(struct replay *replay)
{
    int64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    replay->intake->next_census = NEVER; /* it would find that our processes do not exist */
    intake_drain(replay->intake);
    replay->cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
}

static void put_mapping(struct replay *replay, uint64_t task, const struct mmap_event *note)
{
    put_side_band(replay, PERF_RECORD_MMAP2, 0,
                  (const uint64_t[]){task, note->start, note->end - note->start, note->offset,
                                     (uint64_t)minor(note->device) << 32 | major(note->device),
                                     note->inode, 0, 0},
                  8, note->path);
    if (++replay->mappings_put % MAPPINGS_EACH_DRAIN == 0)
        drain(replay);
}

/* A library that no sample falls in. They lie below ours, downward as the kernel places them. */
static void put_library(struct replay *replay, uint64_t task, uint64_t number)
{
    char path[64];
    snprintf(path, sizeof path, "/usr/lib64/libunsampled%lu.so", (unsigned long)number);
    uint64_t start = (UINT64_C(7) << 44) - number * MIB;
    put_mapping(replay, task,
                &(struct mmap_event){
                    .start = start, .end = start + MIB / 2, .inode = number, .path = path});
}

static void start_processes(struct replay *replay)
{
    AUTO_BUFFER struct buffer maps = {0};
    ARRAY(struct mmap_event) code = {0};
    /* With its libraries, it has nearly forty mappings of code, as a server does. */
    libcurl_preload();
    read_file(AT_FDCWD, "/proc/self/maps", MAX_MAPS_SIZE, &maps);
    struct maps_line line;
    for (char *text = maps.data; proc_next_mapping(&text, &line);) {
        if (line.is_executable)
            ARRAY_PUSH(code, line.mapping);
        if (strcmp(line.mapping.path, "[stack]") == 0)
            taken.stack_end = line.mapping.end;
    }
    for (uint64_t process = 0; process < (uint64_t)replay->processes; process++) {
        uint64_t task = task_word(process);
        put_side_band(replay, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, &task, 1, "replay");
        ARRAY_EACH (note, code)
            put_mapping(replay, task, note);
        for (uint64_t number = code.count; number < (uint64_t)replay->mappings; number++)
            put_library(replay, task, number);
    }
    drain(replay);
    ARRAY_FREE(code);
}

static void close_window(struct replay *replay)
{
    struct intake *intake = replay->intake;
    int64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct profile profile = {.time_ns = unix_ns(), .duration_ns = replay->seconds * NS_PER_SECOND};
    struct columns columns = set_value_types(&profile, &replay->events);
    file_list files = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    replay->whole += intake->window.tally.whole;
    replay->windows++;
    window_free_indexes(&intake->window);
    convert_window(&intake->window, &intake->tracker.modules, &intake->runtimes.names, &columns,
                   &profile, &files);
    pprof_encode(&profile, &bytes);
    replay->distinct += profile.samples.count;
    profile_free(&profile);
    ARRAY_FREE(files);
    intake_next_window(intake);
    replay->cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
}

static void play(struct replay *replay)
{
    start_processes(replay);
    /* As often as the sampler drains. */
    long batch = (long)(events_time_to_fill(replay->events.items) / 3 * RATE / NS_PER_SECOND);
    uint64_t number = 0;
    for (long tick = 1; tick <= replay->seconds * RATE; tick++) {
        ARRAY_EACH (ring, replay->intake->rings.all)
            put_sample(replay, ring, number++);
        if (tick % batch == 0)
            drain(replay);
        if (window_is_large(&replay->intake->window))
            close_window(replay);
    }
    drain(replay);
    close_window(replay);
    if (replay->whole != number) {
        fprintf(stderr, "only %lu stacks were whole\n", (unsigned long)replay->whole);
        exit(1);
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("| %ld | %ld | %ld | %ld | %lu | %zu | %zu | %.2f | %.1f | %ld |\n", replay->cpus,
           replay->processes, replay->mappings, replay->stacks, (unsigned long)number,
           replay->windows, replay->distinct, (double)replay->cpu_ns / 1e3 / (double)number,
           (double)replay->cpu_ns / 1e7 / (double)replay->seconds,
           usage.ru_maxrss * 1024 / 1000000);
}

static bool start_opener(void *rights, int channel)
{
    return opener_start(channel, rights) > 0;
}

int main(int argc, char **argv)
{
    static struct replay replay;
    static struct settings settings = {.capture.skips_runtimes = true};
    static struct state state = {.fd = -1};
    static struct storage storage;
    static struct progress progress;
    static struct target target;
    long *const numbers[] = {&replay.cpus, &replay.processes, &replay.mappings, &replay.stacks,
                             &replay.seconds};
    if (argc != 1 + COUNT_OF(numbers))
        return 2;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = strtol(argv[i + 1], NULL, 10);
    replay.events = (struct event_set){{{.is_first = true}}, 1, {{EVENT_CPU}, 1}};
    struct events *events = replay.events.items;
    events->ring_size =
        choose_ring_size(RATE, PERF_MAX_STACK_COPY, 128 * MIB / (size_t)replay.cpus);
    events->period_ns = NS_PER_SECOND / RATE;
    events->attr = (struct perf_event_attr){
        .sample_period = NS_PER_SECOND / RATE,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .flags = ATTR_SAMPLE_ID_ALL | ATTR_EXCLUDE_IDLE,
        .sample_regs_user = perf_register_mask,
        /* The kernel likewise shortens the copy to fit a record. */
        .sample_stack_user =
            (uint32_t)choose_stack_copy(RATE, events->ring_size, PERF_MAX_STACK_COPY - 200)};
    struct error error;
    struct opener_rights rights = {open_proc(&error), &settings.symbolizer.debug_folders};
    struct access access;
    access_init(&access, start_opener, &rights);
    access_connect(&access);
    storage.symbolizer = symbolizer_open(&settings.symbolizer, &state, NULL);
    replay.intake = intake_create(
        &(struct sampler_job){&settings, &storage, &target, &replay.events, &progress}, &access);
    size_t size = (size_t)getpagesize() + events->ring_size;
    for (long cpu = 0; cpu < replay.cpus; cpu++) {
        /* Touched throughout, as the kernel's rings are resident throughout. */
        uint8_t *memory = memset(reallocate(NULL, 1, size), 1, size);
        intake_add_ring(replay.intake, events, (int)cpu, memset(memory, 0, (size_t)getpagesize()));
    }
    play(&replay);
    return 0;
}

#else
int main(void)
{
    puts("skipped: the simulation reads x86-64's registers, and frames that ASan has not changed");
    return 0;
}
#endif
