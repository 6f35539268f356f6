/* A JVM: the tables in which it describes itself; or its code heap, methods and frames. The latter
 * have a compact layout of our own, so that a whole JVM fits in an input. */
#include <elf.h>

#include "runtimes/hotspot/layout.h"
#include "runtimes/hotspot/x86/exits.h"
#include "tests/fuzz/sampled_process.h"

enum {
    VERSION_MASK = 3,
    IS_TABLES = 4,
    IS_OLD_SAMPLE = 8,
    IS_RETURN_ADDRESS = 16,
    SEGMENT_SHIFT = 7,
};

struct symbol {
    uint16_t length;
    char body[6];
};

struct block {
    uint64_t is_used;
    struct header {
        uint64_t name, method, code, deopt_handler, scopes;
        uint32_t size, header_size, frame_complete, frame_words, compile_id, original_pc;
        uint32_t metadata, points, points_end;
    } header;
    uint64_t metadata;
    uint8_t scopes[8];
    struct point {
        uint32_t pc, scope;
    } points[3];
    uint8_t code[2 << SEGMENT_SHIFT];
} __attribute__((aligned(4 << SEGMENT_SHIFT)));

struct jvm_memory {
    struct block interpreter, compiled, stubs;
    uint8_t segment_map[3 * 4];
    uint64_t heap_at, queue_at, call_stub_return, counters_at, routine_at, can_redefine;
    struct heap {
        uint64_t low, high, segment_map, segment_shift;
    } heap;
    uint64_t queue[2];
    uint32_t prologue[8], counter[6];
    char counter_name[32], texts[3][24];
    struct symbol name, file;
    uint64_t klass[2];
    uint64_t pool[3], constants[3];
    uint64_t method[2];
    struct constant_part {
        uint64_t pool;
        uint32_t words;
        uint16_t flags, code_size, name_index;
    } constant_part;
    uint8_t bytecode[8], lines[8];
};

#define AT(member) (MEMORY_AT + offsetof(struct jvm_memory, member))
#define IN_HEADER(member) offsetof(struct header, member)
#define FROM_HEADER(member) (offsetof(struct block, member) - offsetof(struct block, header))

static const struct jvm_layout compact_layout = {
    .machine = &jvm_x86_64,
    .statics = {.heap = AT(heap_at),
                .interpreter = AT(queue_at),
                .call_stub_return = AT(call_stub_return),
                .counters = AT(counters_at),
                .can_redefine = AT(can_redefine)},
    .heap = {sizeof(struct heap), .segment_map = 16, .segment_shift = 24, .high = 8},
    .block = {8, 0},
    .blob = {IN_HEADER(name), IN_HEADER(size), IN_HEADER(header_size), IN_HEADER(code),
             IN_HEADER(frame_complete), IN_HEADER(frame_words)},
    .nmethod = {sizeof(struct header), IN_HEADER(method), IN_HEADER(compile_id),
                IN_HEADER(deopt_handler), IN_HEADER(deopt_handler), IN_HEADER(original_pc),
                IN_HEADER(metadata), IN_HEADER(scopes), IN_HEADER(points), IN_HEADER(points_end)},
    .pc_desc = {sizeof(struct point), 0, 4},
    .queue = {0, 8},
    .codelet = {0, 8},
    .method = {16, 0, 8},
    .const_method = {sizeof(struct constant_part), 0, 8, 12, 14, 16},
    .pool = {24, 0, 8, 16},
    .pool_cache = {8, 8, 0},
    .klass = {0, 8},
    .symbol = {0, 2},
};

static const uint8_t versions[] = {8, 11, 17, 21};
static uint8_t present_mode;

__typeof__(jvm_layout_read) __real_jvm_layout_read, __wrap_jvm_layout_read;
__typeof__(runtime_find_symbols) __wrap_runtime_find_symbols;

enum attach_result __wrap_jvm_layout_read(const struct runtime_process *remote,
                                          const struct runtime_file *file,
                                          struct jvm_layout *layout, routine_list *routines,
                                          struct error *error)
{
    if (present_mode & IS_TABLES)
        return __real_jvm_layout_read(remote, file, layout, routines, error);
    *layout = compact_layout;
    layout->version = versions[present_mode & VERSION_MASK];
    ARRAY_PUSH(*routines, (struct stub_routine){AT(routine_at), .name = "arraycopy"});
    return ATTACH_DONE;
}

/* The exported variables are the first words of memory. */
void __wrap_runtime_find_symbols(const struct runtime_file *file, const char *const *names,
                                 size_t count, struct runtime_symbol *symbols)
{
    (void)file, (void)names;
    for (size_t i = 0; i < count; i++)
        symbols[i] = (struct runtime_symbol){MEMORY_AT + i * sizeof(uint64_t)};
}

static bool walk_jvm(void *jvm, struct sampled_process *process)
{
    struct walk *walk = process->walk;
    walk->position = process->start;
    walk->frames[0] = (struct frame){process->start.registers.pc, FILE_ANONYMOUS};
    walk->count = 1;
    enum generated_step taken = hotspot_runtime.step(jvm, &process->stack, walk);
    bool is_whole = sampled_process_count_named(process) >= 4 && taken == GENERATED_STEPPED;
    walk->frames[0] = (struct frame){process->start.registers.pc, FILE_ANONYMOUS};
    walk->count = 1;
    hotspot_runtime.finish(jvm, &(struct runtime_sample){&process->start, process->stack, walk});
    return sampled_process_count_named(process) && is_whole;
}

static bool run(uint8_t mode, struct cursor *input)
{
    struct sampled_process process;
    sampled_process_open(&process, input);
    struct image image = {.machine = process.start.machine};
    process.file_code.image = &image;
    process.start.is_return_address = mode & IS_RETURN_ADDRESS;
    process.remote.taken_at = mode & IS_OLD_SAMPLE ? 1 : process.remote.taken_at;
    present_mode = mode;
    void *shared = hotspot_runtime.create();
    void *jvm = NULL;
    struct error error = {""};
    hotspot_runtime.attach(shared, &process.remote, &(struct runtime_file){.image = &image}, &jvm,
                           &error);
    bool is_through = strstr(error.text, "JDK 17 does not describe");
    if (jvm) {
        is_through = walk_jvm(jvm, &process);
        sampled_process_run_on(&process, input);
        walk_jvm(jvm, &process);
        hotspot_runtime.detach(jvm);
    }
    hotspot_runtime.destroy(shared);
    sampled_process_close(&process);
    return is_through;
}

/* JDK 8 has offsets where the others have addresses. */
static struct block block_at(uint64_t address, unsigned version, uint64_t name)
{
    uint64_t base = version == 8 ? 0 : address + offsetof(struct block, header);
    return (struct block){true,
                          {name, .code = base + FROM_HEADER(code),
                           .scopes = base + FROM_HEADER(scopes),
                           .size = sizeof(struct block) - offsetof(struct block, header),
                           .metadata = FROM_HEADER(metadata), .points = FROM_HEADER(points),
                           .points_end = FROM_HEADER(code)}};
}

#define SET_CODE(block, offset, text) memcpy((block).code + (offset), text, sizeof(text) - 1)
#define CALL "\xe8\0\0\0\0"

static void fill_code_heap(struct jvm_memory *memory, unsigned version)
{
    memory->interpreter = block_at(AT(interpreter), version, AT(texts[0]));
    const uint64_t codelet[] = {48, AT(texts[1])};
    memcpy(memory->interpreter.code, codelet, sizeof codelet);
    SET_CODE(memory->interpreter, 16, "\x58\x4c\x8d\x74\xcc\xf8\x50\x55\x48\x8b\xec\x41\x55");
    SET_CODE(memory->interpreter, 48, CALL "\x90\xc9\x41\x5d\x48\x8b\xe3\x41\xff\xe5");

    struct block *compiled = &memory->compiled;
    *compiled = block_at(AT(compiled), version, AT(texts[2]));
    compiled->header.header_size = sizeof(struct header);
    compiled->header.method = compiled->metadata = AT(method);
    compiled->header.frame_words = 4;
    const uint8_t zero = version >= 20;
    memcpy(compiled->scopes + 1, (uint8_t[]){zero, zero + 1, zero + 2}, 3);
    memcpy(compiled->points, (struct point[]){{0}, {10, 1}, {64}}, sizeof compiled->points);
    SET_CODE(*compiled, 0, "\x55\x48\x83\xec\x10" CALL "\x74\xf9\x48\x83\xc4\x10\x5d\xc3");

    memory->stubs = block_at(AT(stubs), version, AT(texts[2]));
    SET_CODE(memory->stubs, 0, "\x5d\xc3" CALL);
    for (size_t i = 0; i < sizeof memory->segment_map; i++)
        memory->segment_map[i] = i % 4;
}

static void add_jvm(seed_list *seeds, uint8_t mode)
{
    struct jvm_memory memory = {
        .heap_at = AT(heap),
        .queue_at = AT(queue),
        .call_stub_return = AT(stubs.code[7]),
        .counters_at = AT(prologue),
        .routine_at = AT(stubs.code),
        .heap = {MEMORY_AT, AT(segment_map), AT(segment_map), SEGMENT_SHIFT},
        .queue = {AT(interpreter.code), 48},
        .prologue = {[2] = AT(texts) - AT(prologue), [6] = sizeof memory.prologue, [7] = 1},
        .counter = {56, sizeof memory.counter, [4] = 20},
        .counter_name = "java.cls.unloadedClasses",
        .texts = {"Interpreter", "method entry point", "StubRoutines"},
        .name = {5, "a/Bcd"},
        .file = {6, {'B', '.', 'j', 'a', 'v', 'a'}},
        .klass = {AT(name), 2},
        .pool = {AT(klass), AT(pool), COUNT_OF(memory.constants)},
        .constants = {0, AT(name), AT(file)},
        .method = {AT(constant_part)},
        .constant_part = {AT(pool), 5, 1, sizeof memory.bytecode, 1},
        .bytecode = {0, 184, 1},
        .lines = {0x01, 0xff, 0x02, 0x14},
    };
    fill_code_heap(&memory, versions[mode]);
    /* A stub under a compiled frame, an interpreted one, the call stub and a file's code. */
    const uint64_t stack[20] = {
        [1] = AT(compiled.code[10]), [4] = STACK_AT + 14 * 8,  [5] = AT(interpreter.code[53]),
        [6] = AT(bytecode[1]),       [7] = AT(bytecode[1]),    [11] = AT(method),
        [13] = STACK_AT + 16 * 8,    [14] = STACK_AT + 18 * 8, [15] = AT(stubs.code[7]),
        [19] = FILE_CODE_AT};
    const struct registers registers = {AT(stubs.code), UINT16_MAX, {[RBX] = AT(method)}};
    seed_begin(seeds, mode);
    seed_part(seeds, &memory, AT(lines) + sizeof memory.lines - MEMORY_AT);
    seed_part(seeds, stack, sizeof stack);
    seed_part(seeds, &registers, sizeof registers);
}

static void add_tables(seed_list *seeds)
{
#define IN_TABLES(member) (MEMORY_AT + offsetof(struct tables, member))
    struct tables {
        uint64_t exports[10], fields[4][4], types[2][2], version;
        char texts[6][24];
    } tables = {
        {IN_TABLES(fields), 32, 0, 8, 16, 24, IN_TABLES(types), 16, 0, 8},
        {{IN_TABLES(texts[0]), IN_TABLES(texts[1]), 0, IN_TABLES(version)},
         {IN_TABLES(texts[2]), IN_TABLES(texts[3]), 8},
         {IN_TABLES(texts[4]), IN_TABLES(texts[5]), 0, MEMORY_AT}},
        {{IN_TABLES(texts[2]), 88}},
        17,
        {"Abstract_VM_Version", "_vm_major_version", "Method", "_constMethod", "StubRoutines",
         "_jbyte_arraycopy"},
    };
    seed_begin(seeds, IS_TABLES);
    seed_part(seeds, &tables, sizeof tables);
}

static void add_seeds(seed_list *seeds)
{
    for (unsigned mode = 0; mode < COUNT_OF(versions); mode++)
        add_jvm(seeds, (uint8_t)mode);
    add_tables(seeds);
}

const struct fuzz_target hotspot_target = {"hotspot", add_seeds, run};
