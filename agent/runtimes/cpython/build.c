#include "agent/runtimes/cpython/build.h"

#include <elf.h>

#define MAX_EVALUATOR_SIZE MIB
#define MAX_COLD_GAP (4 * KIB)

enum {
    LEAST_COLD_JUMPS = 8,
    REMEMBERED_BUILDS = 16,
};

enum symbol {
    EVALUATOR,
    OLD_EVALUATOR,
    VERSION_NUMBER,
    TRACES_REFERENCES,
    FREE_THREADED,
    PYTHON_2,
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
    [VERSION_NUMBER] = "Py_Version",
    [TRACES_REFERENCES] = "_Py_PrintReferences",
    [FREE_THREADED] = "_Py_DecRefShared",
    [PYTHON_2] = "PyString_Type",
    [SINCE_2_7] = "PyCapsule_Type",
    [SINCE_3_7] = "PyContext_Type",
    [SINCE_3_8] = "PyConfig_Clear",
    [SINCE_3_9] = "PyFrame_GetBack",
    [SINCE_3_10] = "Py_NewRef",
};

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static struct code_span cfi_row_at(struct image *image, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *frame = image_frame(image, address);
    Dwarf_Addr start = address;
    Dwarf_Addr end = address;
    if (frame)
        dwarf_frame_info(frame, &start, &end, NULL);
    return (struct code_span){start, end};
}

/* No exported symbol covers the cold part, but the hot part's conditional jumps crowd into it. */
static struct code_span find_cold_part(struct image *image, struct code_span hot)
{
    enum {
        JUMP_SIZE = 6
    };
    struct memory code = image_code(image, hot.start);
    ARRAY(uint64_t) targets = {0};
    uint64_t bytes;
    for (uint64_t at = hot.start; at < hot.end && memory_read(&code, at, JUMP_SIZE, &bytes); at++) {
        uint64_t target = at + JUMP_SIZE + (uint64_t)(int32_t)(bytes >> 16);
        if ((bytes & 0xf0ff) == 0x800f && target - code.address < code.size &&
            (target < hot.start || target >= hot.end))
            ARRAY_PUSH(targets, target);
    }
    ARRAY_SORT(targets, compare_addresses);
    struct code_span crowd = {0};
    size_t most = LEAST_COLD_JUMPS - 1;
    for (size_t first = 0, last = 0; last < targets.count; last++) {
        if (last > 0 && targets.items[last] - targets.items[last - 1] > MAX_COLD_GAP)
            first = last;
        if (last - first + 1 > most) {
            most = last - first + 1;
            crowd = (struct code_span){targets.items[first], targets.items[last]};
        }
    }
    ARRAY_FREE(targets);
    if (!crowd.start)
        return crowd;
    return (struct code_span){cfi_row_at(image, crowd.start).start,
                              cfi_row_at(image, crowd.end).end};
}

/* Before 3.11 no symbol holds the version, and a file's name may say just "python". */
static unsigned version_by_exports(const struct runtime_symbol *symbols)
{
    if (symbols[PYTHON_2].address)
        return symbols[SINCE_2_7].address ? 0x207 : 0;
    if (!symbols[EVALUATOR].address)
        return 0;
    unsigned version = 0x306;
    for (int newer = SINCE_3_7; newer <= SINCE_3_10 && symbols[newer].address; newer++)
        version++;
    return version;
}

static bool choose_layout(const struct runtime_file *file, const struct runtime_symbol *symbols,
                          unsigned version, struct cpython_build *build, struct error *error)
{
    unsigned major = version >> 8;
    unsigned minor = version & 0xff;
    const char *path = file->module->path;
    if (!version)
        return FAIL(error, "%s is a CPython older than 2.7 or 3.6, which is not supported", path);
    const char *oddity = file->module->image.machine->word_size != 8 ? " for 32 bits"
                         : symbols[TRACES_REFERENCES].address        ? " built to trace references"
                         : symbols[FREE_THREADED].address            ? " without the GIL"
                                                                     : "";
    build->layout = *oddity ? NULL : cpython_layout_of(major, minor);
    return build->layout ||
           FAIL(error, "%s is CPython %u.%u%s, which is not supported", path, major, minor, oddity);
}

static enum attach_result identify(const struct host_process *host, const struct runtime_file *file,
                                   struct cpython_build *build, struct error *error)
{
    struct runtime_symbol symbols[SYMBOL_COUNT];
    runtime_find_symbols(file, symbol_names, SYMBOL_COUNT, symbols);
    struct runtime_symbol evaluator =
        symbols[symbols[EVALUATOR].address ? EVALUATOR : OLD_EVALUATOR];
    if (!evaluator.address)
        return ATTACH_NOT_MINE;
    uint32_t hex = 0;
    if (symbols[VERSION_NUMBER].address &&
        !host_read(host, symbols[VERSION_NUMBER].address, &hex, sizeof hex))
        return ATTACH_TOO_EARLY;
    if (!choose_layout(file, symbols, hex ? hex >> 16 : version_by_exports(symbols), build, error))
        return ATTACH_UNSUPPORTED;
    uint64_t start = evaluator.address - file->bias;
    build->evaluator =
        (struct code_span){start, start + LESSER(evaluator.size, MAX_EVALUATOR_SIZE)};
    build->cold_evaluator = file->module->image.machine->elf_machine == EM_X86_64
                                ? find_cold_part(&file->module->image, build->evaluator)
                                : (struct code_span){0};
    return ATTACH_DONE;
}

/* A host may start many short scripts a second, nearly all with the same few binaries. */
enum attach_result cpython_identify(const struct host_process *host,
                                    const struct runtime_file *file, struct cpython_build *build,
                                    struct error *error)
{
    static struct {
        uint32_t image;
        struct cpython_build build;
    } remembered[REMEMBERED_BUILDS];
    uint32_t image = file->module->image.id;
    size_t slot = image % REMEMBERED_BUILDS;
    if (remembered[slot].image == image) {
        *build = remembered[slot].build;
        return ATTACH_DONE;
    }
    enum attach_result result = identify(host, file, build, error);
    if (result == ATTACH_DONE) {
        remembered[slot].image = image;
        remembered[slot].build = *build;
    }
    return result;
}
