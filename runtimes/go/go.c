/* The pprof labels of the goroutine that a thread runs. Go's frames are native, and need nothing.
 * Names are those of runtime/runtime2.go, runtime/map.go and runtime/pprof/label.go. */
#include <gelf.h>

#include "compat/text.h"
#include "runtimes/runtime.h"

/* The linker drops this from a program that never sets a label. */
#define SET_LABELS "runtime/pprof.runtime_setProfLabel"
#define BUILD_INFO ".go.buildinfo"

enum {
    G_REGISTER = 14, /* from Go 1.17 on */
    G_STACK_LO = 0,
    G_STACK_HI = 8,
    G_M = 48,
    M_G0 = 0,
    /* m.curg moves from version to version, within these bounds. */
    M_CURG_LEAST = 96,
    M_CURG_END = 256,

    STRING_SIZE = 16,
    HMAP_B = 9,
    HMAP_BUCKETS = 16,
    HMAP_OLDBUCKETS = 24,
    BUCKET_SLOTS = 8,
    BUCKET_KEYS = 8,
    BUCKET_VALUES = BUCKET_KEYS + BUCKET_SLOTS * STRING_SIZE,
    BUCKET_OVERFLOW = BUCKET_VALUES + BUCKET_SLOTS * STRING_SIZE,
    MIN_TOP_HASH = 5,

    MOST_LABELS_READ = 64,
    MOST_BUCKETS_READ = 32,
    MOST_SYSTEM_FRAMES = 128,
    REMEMBERED_THREADS = 64,
    REMEMBERED_BUILDS = 16,
};

struct go_build {
    uint32_t image_id;
    uint32_t g_labels; /* 0 if it sets none */
    bool has_list;     /* a map held the labels until Go 1.24 */
};

struct go_shared {
    struct go_build builds[REMEMBERED_BUILDS];
};

struct go {
    struct runtime_process *process;
    struct go_build build;
    uint32_t m_curg;                     /* 0 until a sample has shown it */
    uint64_t last_m[REMEMBERED_THREADS]; /* by tid, for code that has other uses for the register */
};

/* The function does little but one `mov %reg, disp32(%reg)`. */
static uint32_t find_labels_offset(const struct runtime_file *file)
{
    struct function_span setter = file->find_go_function(file->image, SET_LABELS);
    const struct memory code = image_code(file->image, setter.start);
    for (uint64_t at = setter.start; at < MIN(setter.end, setter.start + 256); at++) {
        uint64_t bytes = memory_value(&code, at, 7);
        uint64_t displacement = bytes >> 24;
        if ((bytes & 0xc0fff8) == 0x808948 && displacement >= 0x100 &&
            displacement < MAX_REMOTE_OBJECT_SIZE)
            return (uint32_t)displacement;
    }
    return 0;
}

/* From 1.18 on the version follows the header, after a byte for its length. */
static bool is_before_1_24(const struct runtime_file *file)
{
    const size_t start = 33;
    const struct memory info = runtime_find_section(file, BUILD_INFO);
    char version[32] = "";
    if (info.bytes && info.size >= start + sizeof version)
        memcpy(version, info.bytes + start, sizeof version - 1);
    const char *found = strstr(version, "go1.");
    return !found || strtoul(found + strlen("go1."), NULL, 10) < 24;
}

static void *create(void)
{
    return NEW(struct go_shared);
}

static enum attach_result attach(void *shared, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    (void)error;
    GElf_Ehdr header;
    if (!gelf_getehdr(file->image->elf, &header) || header.e_machine != EM_X86_64)
        return ATTACH_NOT_MINE;
    const uint32_t id = file->image->id;
    struct go_build *build = &((struct go_shared *)shared)->builds[id % REMEMBERED_BUILDS];
    if (build->image_id != id || !build->g_labels)
        *build = (struct go_build){id, find_labels_offset(file), !is_before_1_24(file)};
    if (!build->g_labels)
        return ATTACH_NOT_MINE;
    struct go *go = *state = NEW(struct go);
    *go = (struct go){process, *build};
    return ATTACH_DONE;
}

static void describe(void *state, struct buffer *out)
{
    (void)state;
    buffer_printf(out, "Go: the pprof labels of its goroutines");
}

static bool holds(const struct remote_object *g, uint64_t sp)
{
    return sp >= field_u64(g, G_STACK_LO) && sp < field_u64(g, G_STACK_HI);
}

static bool read_g(const struct go *go, uint64_t address, struct remote_object *g)
{
    g->size = 0;
    return is_pointer(address) &&
           remote_object_read(go->process, address, go->build.g_labels + WORD_SIZE, g);
}

/* False unless this is the thread's m, which it is if the thread is on one of its stacks. */
static bool read_curg(const struct go *go, uint64_t address, uint64_t sp,
                      struct remote_object *curg)
{
    struct remote_object m;
    struct remote_object g0;
    if (!is_pointer(address) || !remote_object_read(go->process, address, M_CURG_END, &m))
        return false;
    return (read_g(go, field_u64(&m, go->m_curg), curg) && holds(curg, sp)) ||
           (read_g(go, field_u64(&m, M_G0), &g0) && holds(&g0, sp));
}

static uint32_t find_curg_offset(const struct go *go, uint64_t m_address, uint64_t g)
{
    struct remote_object m;
    if (remote_object_read(go->process, m_address, M_CURG_END, &m) && field_u64(&m, M_G0) != g)
        for (uint32_t at = M_CURG_LEAST; at < M_CURG_END; at += WORD_SIZE)
            if (field_u64(&m, at) == g)
                return at;
    return 0;
}

/* On the system's stack a thread works for its m.curg, if it has one. */
static bool find_goroutine(struct go *go, const struct walk_position *start,
                           struct remote_object *g)
{
    const uint64_t sp = start->registers.value[start->machine->sp];
    const uint64_t address = start->registers.value[G_REGISTER];
    uint64_t *last_m = &go->last_m[go->process->tid % REMEMBERED_THREADS];
    const uint64_t m = read_g(go, address, g) ? field_u64(g, G_M) : 0;
    if (!go->m_curg && holds(g, sp))
        go->m_curg = find_curg_offset(go, m, address);
    if (!go->m_curg)
        return false;
    if (!read_curg(go, m, sp, g))
        return read_curg(go, *last_m, sp, g);
    *last_m = m;
    return true;
}

/* The scheduler's frames may still lead to the goroutine that called it, when m.curg is already the
 * next one. */
static bool leads_to_another(const struct runtime_sample *sample, const struct remote_object *g)
{
    const struct walk_position *last = &sample->walk->position;
    const uint8_t fp = last->machine->tracked[0];
    if (sample->walk->end != WALK_ROOT || !register_is_known(&last->registers, fp))
        return false;
    uint64_t frame = last->registers.value[fp];
    for (int count = 0; frame && !holds(g, frame); count++)
        if (count == MOST_SYSTEM_FRAMES || !memory_read(&sample->stack, frame, WORD_SIZE, &frame))
            return true;
    return false;
}

static void read_string(const struct go *go, const struct remote_object *holder, uint64_t offset,
                        char *out, size_t size)
{
    size_t length = MIN(field_u64(holder, offset + WORD_SIZE), size - 1);
    out[length && remote_read(go->process, field_u64(holder, offset), out, length) ? length : 0] =
        0;
}

static void add_label(const struct go *go, const struct remote_object *holder, uint64_t key_offset,
                      uint64_t value_offset, struct thread_labels *labels)
{
    char key[64];
    char value[128];
    read_string(go, holder, key_offset, key, sizeof key);
    read_string(go, holder, value_offset, value, sizeof value);
    thread_labels_add(labels, key, value);
}

static void read_list(const struct go *go, uint64_t address, struct thread_labels *labels)
{
    const uint64_t label_size = 2 * (uint64_t)STRING_SIZE;
    const uint64_t batch = MAX_REMOTE_OBJECT_SIZE / label_size;
    struct remote_object slice;
    struct remote_object list;
    remote_object_read(go->process, address, 2 * WORD_SIZE, &slice);
    const uint64_t count = MIN(field_u64(&slice, WORD_SIZE), MOST_LABELS_READ);
    for (uint64_t i = 0; i < count; i++) {
        if (i % batch == 0 &&
            !remote_object_read(go->process, field_u64(&slice, 0) + i * label_size,
                                MIN(count - i, batch) * label_size, &list))
            return;
        add_label(go, &list, i % batch * label_size, i % batch * label_size + STRING_SIZE, labels);
    }
}

static void read_buckets(const struct go *go, uint64_t first, uint64_t count,
                         struct thread_labels *labels)
{
    const uint64_t size = BUCKET_OVERFLOW + WORD_SIZE;
    unsigned reads = 0;
    struct remote_object bucket;
    for (uint64_t i = 0; first && i < count; i++) {
        for (uint64_t at = first + i * size; at && reads++ < MOST_BUCKETS_READ &&
                                             remote_object_read(go->process, at, size, &bucket);
             at = field_u64(&bucket, BUCKET_OVERFLOW))
            for (uint64_t slot = 0; slot < BUCKET_SLOTS; slot++)
                if (field_u8(&bucket, slot) >= MIN_TOP_HASH)
                    add_label(go, &bucket, BUCKET_KEYS + slot * STRING_SIZE,
                              BUCKET_VALUES + slot * STRING_SIZE, labels);
    }
}

/* A map that has grown may still have entries in its old buckets, which are half as many. */
static void read_map(const struct go *go, uint64_t address, struct thread_labels *labels)
{
    struct remote_object map;
    remote_object_read(go->process, remote_word(go->process, address), 4 * WORD_SIZE, &map);
    const uint64_t count = UINT64_C(1) << MIN(field_u8(&map, HMAP_B), 5);
    read_buckets(go, field_u64(&map, HMAP_BUCKETS), count, labels);
    read_buckets(go, field_u64(&map, HMAP_OLDBUCKETS), count / 2, labels);
}

static bool read_labels(void *state, const struct runtime_sample *sample,
                        struct thread_labels *labels)
{
    struct go *go = state;
    struct remote_object g;
    if (!sample->start->machine || !find_goroutine(go, sample->start, &g))
        return false;
    const uint64_t address = field_u64(&g, go->build.g_labels);
    if (address && !leads_to_another(sample, &g))
        (go->build.has_list ? read_list : read_map)(go, address, labels);
    return true;
}

const struct runtime go_runtime = {
    .needs_stopped_thread = true,
    .create = create,
    .destroy = free,
    .marks = (const char *const[]){BUILD_INFO, NULL},
    .attach = attach,
    .detach = free,
    .describe = describe,
    .read_labels = read_labels,
};
