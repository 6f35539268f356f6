#include "runtimes/cpython/build.h"

enum python_symbol {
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
    const char *path = file->path;
    if (!version)
        return FAIL(error, "%s is a CPython older than 2.7 or 3.6, which is not supported", path);
    const char *oddity = file->image->machine->word_size != 8 ? " for 32 bits"
                         : symbols[TRACES_REFERENCES].address ? " built to trace references"
                         : symbols[FREE_THREADED].address     ? " without the GIL"
                                                              : "";
    build->layout = *oddity ? NULL : cpython_layout_of(major, minor);
    return build->layout ||
           FAIL(error, "%s is CPython %u.%u%s, which is not supported", path, major, minor, oddity);
}

static enum attach_result identify(const struct runtime_process *process,
                                   const struct runtime_file *file, struct cpython_build *build,
                                   struct error *error)
{
    struct runtime_symbol symbols[SYMBOL_COUNT];
    runtime_find_symbols(file, symbol_names, SYMBOL_COUNT, symbols);
    struct runtime_symbol evaluator =
        symbols[symbols[EVALUATOR].address ? EVALUATOR : OLD_EVALUATOR];
    if (!evaluator.address)
        return ATTACH_NOT_MINE;
    uint32_t hex = 0;
    if (symbols[VERSION_NUMBER].address &&
        !remote_read(process, symbols[VERSION_NUMBER].address, &hex, sizeof hex))
        return ATTACH_TOO_EARLY;
    if (!choose_layout(file, symbols, hex ? hex >> 16 : version_by_exports(symbols), build, error))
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
    if (slot->layout && slot->image_id == file->image->id) {
        *build = *slot;
        return ATTACH_DONE;
    }
    enum attach_result result = identify(process, file, build, error);
    if (result == ATTACH_DONE)
        *slot = *build;
    return result;
}
