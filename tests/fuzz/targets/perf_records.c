/* Two rings, through the sampler's whole path to an encoded profile. No file can be opened. */
#include "agent/closer/convert.h"
#include "agent/sampler/intake.h"
#include "export/formats/pprof.h"
#include "tests/fuzz/stand_ins.h"

enum {
    HAS_NO_COPY = 1,
    HAS_NO_TRAILER = 2,
    WRAPS = 4,
    RING_SIZE = 4096,
    RING_COUNT = 2,
    /* Odd, so it exists. */
    PID = 5000001,
};

static void fill(struct ring *ring, struct cursor bytes)
{
    for (size_t i = 0; i < MIN(bytes.left & ~(size_t)7, RING_SIZE); i++)
        ((uint8_t *)ring->data)[ring->control->data_head++ % RING_SIZE] = bytes.at[i];
}

static size_t encode_window(struct intake *intake, const struct event_set *set)
{
    struct profile profile = {.time_ns = unix_ns(), .duration_ns = NS_PER_SECOND};
    file_list files = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    struct columns columns = set_value_types(&profile, set);
    intake_settle(intake, &(struct cut_order){0});
    convert_window(&intake->window, &intake->tracker.modules, &intake->runtimes.names, &columns,
                   &profile, &files);
    pprof_encode(&profile, &bytes);
    uint64_t count = 0;
    ARRAY_EACH (sample, profile.samples)
        count += (uint64_t)profile_values(&profile, sample)[0];
    REQUIRE(count == intake->window.tally.kept && count == intake->progress->held.samples);
    intake->progress->held.samples = 0;
    size_t locations = profile.locations.count;
    profile_free(&profile);
    ARRAY_FREE(files);
    intake_next_window(intake);
    return locations;
}

static bool run(uint8_t mode, struct cursor *input)
{
    static struct settings settings;
    static struct target target;
    static struct storage storage;
    struct progress progress = {0};
    struct event_set set = {.count = 1, .chosen = {{EVENT_CPU}, 1}};
    set.items[0] = (struct events){
        .is_first = true,
        .period_ns = NS_PER_MS,
        .ring_size = RING_SIZE,
        .attr = {.sample_period = NS_PER_MS,
                 .sample_type =
                     PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                     (mode & HAS_NO_COPY ? 0 : PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER),
                 .flags = ATTR_EXCLUDE_IDLE | (mode & HAS_NO_TRAILER ? 0 : ATTR_SAMPLE_ID_ALL),
                 .sample_regs_user = perf_register_mask}};
    struct intake *intake = intake_create(
        &(struct sampler_job){&settings, &storage, &target, &set, &progress}, refused_access());
    void *memories[RING_COUNT];
    for (size_t i = 0; i < RING_COUNT; i++) {
        struct perf_event_mmap_page *control = memories[i] =
            allocate(1, (size_t)getpagesize() + RING_SIZE);
        control->data_head = control->data_tail = mode & WRAPS ? RING_SIZE - 64 : 0;
        intake_add_ring(intake, set.items, (int)i, control);
    }
    size_t locations = 0;
    for (int window = 0; window < 2; window++) {
        ARRAY_EACH (ring, intake->rings.all)
            fill(ring, next_part(input));
        intake_drain(intake);
        locations += encode_window(intake, &set);
    }
    intake_destroy(intake);
    for (size_t i = 0; i < RING_COUNT; i++)
        free(memories[i]);
    return locations >= 3;
}

#define ADD_RECORD(out, type, misc, ...)                                                           \
    add_record(out, type, misc, (const uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static void add_record(struct buffer *out, uint32_t type, uint16_t misc, const uint64_t *body,
                       size_t size)
{
    struct perf_event_header header = {type, misc, (uint16_t)(sizeof header + size)};
    buffer_append(out, &header, sizeof header);
    buffer_append(out, body, size);
}

static void add_seeds(seed_list *seeds)
{
    const uint64_t task = (uint64_t)PID << 32 | PID, child = task + (UINT64_C(2) << 32 | 2);
    const uint64_t name = 0x622f612f; /* "/a/b" */
    AUTO_BUFFER struct buffer first = {0}, second = {0};
    ADD_RECORD(&first, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, task, name, task, 1);
    ADD_RECORD(&first, PERF_RECORD_MMAP2, 0, task, 0x1000, 0x1000, 0, 8, 7, 1, 5, name, task, 2);
    ADD_RECORD(&second, PERF_RECORD_MMAP, 0, task, 0x1800, 0x100, 0, name, task, 3);
    ADD_RECORD(&second, PERF_RECORD_FORK, 0, task + 2, task + 2, 4, task, 4);
    /* A chain, 17 registers, and a stack with one frame record. */
    ADD_RECORD(&first, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, 0xa1, child, 5, 6,
               PERF_CONTEXT_KERNEL, 0xa1, 0xa2, PERF_CONTEXT_USER, 0x1010, 0x1820,
               PERF_SAMPLE_REGS_ABI_64, 0, 0, 0, 0, 0, 0, 0x7000, 0x7000, 0x1010, 0, 0, 0, 0, 0, 0,
               0, 0, 16, 0x7020, 0x1820, 16);
    ADD_RECORD(&second, PERF_RECORD_LOST, 0, 0, 3, task, 6);
    ADD_RECORD(&second, PERF_RECORD_EXIT, 0, task + 2, task + 2, 7, child, 7);
    static const uint8_t modes[] = {0, HAS_NO_COPY, WRAPS};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        seed_begin(seeds, modes[i]);
        for (int window = 0; window < 2; window++) {
            seed_part(seeds, first.data, first.size);
            seed_part(seeds, second.data, second.size);
        }
    }
}

const struct fuzz_target perf_records_target = {"perf_records", add_seeds, run};
