#include "runtimes/cpython/build.h"

#include "unwind/functions.h"

#define OPCODE_COUNT 256
#define LEAST_HANDLERS 64
#define LEAST_EVALUATOR_SIZE (16 * KIB)
#define MAX_SEARCHED_SECTION (16 * MIB)

enum python_symbol {
    EVALUATOR,
    OLD_EVALUATOR,
    RUNTIME,
    VERSION_NUMBER,
    TRACES_REFERENCES,
    PYTHON_2,
    SINCE_2_6,
    SINCE_2_7,
    SINCE_3_7,
    SINCE_3_8,
    SINCE_3_9,
    SINCE_3_10,
    SYMBOL_COUNT,
};

static const char *const symbol_names[SYMBOL_COUNT] = {
    [EVALUATOR] = "_PyEval_EvalFrameDefault",
    [OLD_EVALUATOR] = "PyEval_EvalFrameEx",
    [RUNTIME] = "_PyRuntime",
    [VERSION_NUMBER] = "Py_Version",
    [TRACES_REFERENCES] = "_Py_PrintReferences",
    [PYTHON_2] = "PyString_Type",
    [SINCE_2_6] = "PyByteArray_Type",
    [SINCE_2_7] = "PyCapsule_Type",
    [SINCE_3_7] = "PyContext_Type",
    [SINCE_3_8] = "PyConfig_Clear",
    [SINCE_3_9] = "PyFrame_GetBack",
    [SINCE_3_10] = "Py_NewRef",
};

/* Before 3.11 no symbol holds the version, and a file's name may say just "python". */
static unsigned version_by_exports(const struct runtime_symbol *symbols)
{
    if (symbols[PYTHON_2].address)
        return symbols[SINCE_2_7].address ? 0x207 : symbols[SINCE_2_6].address ? 0x206 : 0;
    if (!symbols[EVALUATOR].address)
        return 0;
    unsigned version = 0x306;
    for (int newer = SINCE_3_7; newer <= SINCE_3_10 && symbols[newer].address; newer++)
        version++;
    return version;
}

/* From the suffix of its extension modules. */
static unsigned version_by_text(const struct runtime_file *file)
{
    const char *minor = runtime_find_text(file, ".cpython-3");
    return minor ? 0x300 | (uint8_t)strtol(minor, NULL, 10) : 0;
}

struct table_owner {
    struct function_span function;
    size_t handlers; /* entries that lead into it, and differ from the one before */
};

static void consider_table(const struct runtime_file *file, const uint64_t *table,
                           struct table_owner *best)
{
    for (size_t tried = 1; tried < OPCODE_COUNT; tried += OPCODE_COUNT / 8) {
        struct table_owner owner = {function_with_cfi(file->image, table[tried] - file->bias)};
        const uint64_t size = owner.function.end - owner.function.start;
        for (size_t i = 1; size >= LEAST_EVALUATOR_SIZE && i < OPCODE_COUNT; i++)
            owner.handlers +=
                table[i] != table[i - 1] && table[i] - file->bias - owner.function.start < size;
        *best = owner.handlers > best->handlers ? owner : *best;
    }
}

/* A program that exports nothing and is stripped still has opcode_targets, in Python/ceval.c. */
static struct runtime_symbol evaluator_by_opcode_targets(const struct runtime_process *process,
                                                         const struct runtime_file *file)
{
    static const char *const sections[] = {".data.rel.ro", ".data", ".rodata"};
    const struct memory text = runtime_find_section(file, ".text");
    struct table_owner best = {.handlers = LEAST_HANDLERS};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct memory section = runtime_find_section(file, sections[i]);
        size_t size = MIN(section.size, MAX_SEARCHED_SECTION);
        uint64_t *words = allocate_uninherited(size + WORD_SIZE);
        size_t count = remote_read_some(process, section.address, words, size) / WORD_SIZE;
        for (size_t at = 0, run = 0; at < count; at++) {
            run = words[at] - text.address < text.size ? run + 1 : 0;
            if (run >= OPCODE_COUNT && run % (OPCODE_COUNT / 8) == 0)
                consider_table(file, words + at + 1 - OPCODE_COUNT, &best);
        }
        release_uninherited(words, size + WORD_SIZE);
    }
    const struct function_span found = best.function;
    return (struct runtime_symbol){found.end ? found.start + file->bias : 0,
                                   found.end - found.start};
}

static bool read_debug_offsets(const struct runtime_process *process, uint64_t runtime,
                               struct cpython_layout *layout)
{
    uint64_t words[DEBUG_OFFSETS_WORDS];
    return runtime && remote_read(process, runtime, words, sizeof words) &&
           cpython_layout_from_debug_offsets(words, layout);
}

static enum attach_result identify(const struct runtime_process *process,
                                   const struct runtime_file *file, struct cpython_build *build,
                                   struct error *error)
{
    struct runtime_symbol symbols[SYMBOL_COUNT];
    runtime_find_symbols(file, symbol_names, SYMBOL_COUNT, symbols);
    struct runtime_symbol evaluator =
        symbols[symbols[EVALUATOR].address ? EVALUATOR : OLD_EVALUATOR];
    uint64_t runtime = symbols[RUNTIME].address ?: runtime_find_section(file, ".PyRuntime").address;
    if (!evaluator.address && !runtime)
        return ATTACH_NOT_MINE;
    uint32_t hex = 0;
    if (symbols[VERSION_NUMBER].address &&
        !remote_read(process, symbols[VERSION_NUMBER].address, &hex, sizeof hex))
        return ATTACH_TOO_EARLY;
    unsigned version = hex                 ? hex >> 16
                       : evaluator.address ? version_by_exports(symbols)
                                           : version_by_text(file);
    if (!evaluator.address)
        evaluator = evaluator_by_opcode_targets(process, file);
    const char *oddity = file->image->machine->word_size != 8 ? " for 32 bits"
                         : symbols[TRACES_REFERENCES].address ? " built to trace references"
                         : !evaluator.address                 ? " without symbols"
                                                              : "";
    const struct cpython_layout *known = cpython_layout_of(version >> 8, version & 0xff);
    if (known)
        build->layout = *known;
    if (!version)
        error_set(error, "%s is a CPython older than 2.6 or 3.6, which is not supported",
                  file->path);
    else
        error_set(error, "%s is CPython %u.%u%s, which is not supported", file->path, version >> 8,
                  version & 0xff, oddity);
    if (*oddity || !(known || read_debug_offsets(process, runtime, &build->layout)))
        return ATTACH_UNSUPPORTED;
    build->image_id = file->image->id;
    build->evaluator = evaluator_locate(file, evaluator);
    return ATTACH_DONE;
}

enum attach_result cpython_identify(struct known_builds *known,
                                    const struct runtime_process *process,
                                    const struct runtime_file *file, struct cpython_build *build,
                                    struct error *error)
{
    struct cpython_build *slot = &known->by_image_id[file->image->id % REMEMBERED_BUILDS];
    if (slot->layout.major && slot->image_id == file->image->id) {
        *build = *slot;
        return ATTACH_DONE;
    }
    enum attach_result result = identify(process, file, build, error);
    if (result == ATTACH_DONE)
        *slot = *build;
    return result;
}
