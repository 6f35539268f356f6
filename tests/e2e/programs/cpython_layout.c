/* Prints the layout that oldflame has for the CPython whose headers this is built against, and
 * below it the one that those headers give. */
#if __has_include(<Python.h>)
#include <patchlevel.h>
#if PY_VERSION_HEX >= 0x030b0000
#define Py_BUILD_CORE
#endif
#include <Python.h>
#undef NDEBUG
#include <assert.h>
#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_interpframe_structs.h>
#elif PY_VERSION_HEX >= 0x030b0000
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

#include "runtimes/cpython/layout.h"

#define SINCE(minor) (PY_MAJOR_VERSION == 3 && PY_MINOR_VERSION >= (minor))

static struct cpython_layout from_headers(void)
{
    struct cpython_layout layout = {
        .thread = {offsetof(PyThreadState, next), offsetof(PyThreadState, interp)},
        .code = {.file = offsetof(PyCodeObject, co_filename),
                 .first_line = offsetof(PyCodeObject, co_firstlineno),
                 .constants = offsetof(PyCodeObject, co_consts)},
        .object_head = sizeof(PyObject),
        .bytes_data = offsetof(PyBytesObject, ob_sval),
    };
#if SINCE(13)
    layout.thread.frame = offsetof(PyThreadState, current_frame);
    layout.frame.code = offsetof(_PyInterpreterFrame, f_executable);
    layout.frame.position = offsetof(_PyInterpreterFrame, instr_ptr);
#elif SINCE(11)
    layout.thread.c_frame = offsetof(PyThreadState, cframe);
    layout.thread.frame = offsetof(_PyCFrame, current_frame);
    layout.frame.code = offsetof(_PyInterpreterFrame, f_code);
    layout.frame.position = offsetof(_PyInterpreterFrame, prev_instr);
#else
    layout.thread.frame = offsetof(PyThreadState, frame);
    layout.frame.previous = offsetof(PyFrameObject, f_back);
    layout.frame.code = offsetof(PyFrameObject, f_code);
    layout.frame.globals = offsetof(PyFrameObject, f_globals);
    layout.frame.position = offsetof(PyFrameObject, f_lasti);
    layout.code.name = offsetof(PyCodeObject, co_name);
    layout.code.bytecode = offsetof(PyCodeObject, co_code);
#endif
#if SINCE(14)
    _Static_assert(FRAME_OWNED_BY_INTERPRETER == OWNED_BY_C_STACK, "the owner of a shim");
#elif SINCE(12)
    _Static_assert(FRAME_OWNED_BY_CSTACK == OWNED_BY_C_STACK, "the owner of a shim");
#endif
#if SINCE(14) && defined(Py_GIL_DISABLED)
    layout.frame.tlbc_index = offsetof(_PyInterpreterFrame, tlbc_index);
    layout.code.tlbc = offsetof(PyCodeObject, co_tlbc);
#endif
#if SINCE(12)
    layout.frame.entry = offsetof(_PyInterpreterFrame, owner);
#elif SINCE(11)
    layout.frame.entry = offsetof(_PyInterpreterFrame, is_entry);
#endif
#if SINCE(11)
    layout.frame.previous = offsetof(_PyInterpreterFrame, previous);
    layout.frame.globals = offsetof(_PyInterpreterFrame, f_globals);
    layout.code.name = offsetof(PyCodeObject, co_qualname);
    layout.code.bytecode = offsetof(PyCodeObject, co_code_adaptive);
#endif
#if SINCE(10)
    layout.code.lines = offsetof(PyCodeObject, co_linetable);
#else
    layout.code.lines = offsetof(PyCodeObject, co_lnotab);
#endif
#if SINCE(0)
    assert(offsetof(PyASCIIObject, length) == OBJECT_SIZE(&layout));
    assert(offsetof(PyASCIIObject, state) == UNICODE_STATE(&layout));
    layout.ascii_data = sizeof(PyASCIIObject);
    layout.compact_data = sizeof(PyCompactUnicodeObject);
#endif
    assert(offsetof(PyObject, ob_type) == OBJECT_TYPE(&layout));
    assert(offsetof(PyVarObject, ob_size) == OBJECT_SIZE(&layout));
    assert(offsetof(PyTypeObject, tp_name) == TYPE_NAME(&layout));
    return layout;
}

static void print(const struct cpython_layout *it)
{
    printf("{%d, %d, %d, %d}, {%d, %d, %d, %d, %d, %d}, {%d, %d, %d, %d, %d, %d, %d}, "
           "%d, %d, %d, %d\n",
           it->thread.next, it->thread.interpreter, it->thread.c_frame, it->thread.frame,
           it->frame.previous, it->frame.code, it->frame.position, it->frame.entry,
           it->frame.globals, it->frame.tlbc_index, it->code.name, it->code.file,
           it->code.first_line, it->code.lines, it->code.constants, it->code.bytecode,
           it->code.tlbc, it->bytes_data, it->ascii_data, it->compact_data, it->object_head);
}

/* From 3.13 on, the interpreter's _Py_DebugOffsets come on standard input. */
int main(void)
{
    const struct cpython_layout *known = cpython_layout_of(PY_MAJOR_VERSION, PY_MINOR_VERSION);
    struct cpython_layout ours = known ? *known : (struct cpython_layout){0};
    uint64_t words[DEBUG_OFFSETS_WORDS];
    if (!known && fread(words, sizeof words, 1, stdin))
        cpython_layout_from_debug_offsets(words, &ours);
    struct cpython_layout theirs = from_headers();
    print(&ours);
    print(&theirs);
    return 0;
}
#endif
