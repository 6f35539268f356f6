/* Prints the layout that oldflame has for the CPython whose headers this is built against, and
 * below it the one that those headers give. */
#if __has_include(<Python.h>)
#include <patchlevel.h>
#if PY_VERSION_HEX >= 0x030b0000
#define Py_BUILD_CORE
#endif
#include <Python.h>
#if PY_VERSION_HEX >= 0x030b0000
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
    layout.frame.position = offsetof(PyFrameObject, f_lasti);
    layout.code.name = offsetof(PyCodeObject, co_name);
    layout.code.bytecode = offsetof(PyCodeObject, co_code);
#endif
#if SINCE(12)
    _Static_assert(FRAME_OWNED_BY_CSTACK == OWNED_BY_C_STACK, "the owner of a shim");
    layout.frame.entry = offsetof(_PyInterpreterFrame, owner);
#elif SINCE(11)
    layout.frame.entry = offsetof(_PyInterpreterFrame, is_entry);
#endif
#if SINCE(11)
    layout.frame.previous = offsetof(_PyInterpreterFrame, previous);
    layout.code.name = offsetof(PyCodeObject, co_qualname);
    layout.code.bytecode = offsetof(PyCodeObject, co_code_adaptive);
#endif
#if SINCE(10)
    layout.code.lines = offsetof(PyCodeObject, co_linetable);
#else
    layout.code.lines = offsetof(PyCodeObject, co_lnotab);
#endif
#if SINCE(0)
    _Static_assert(offsetof(PyASCIIObject, length) == OBJECT_SIZE, "a string's length");
    _Static_assert(offsetof(PyASCIIObject, state) == UNICODE_STATE, "a string's state");
    layout.ascii_data = sizeof(PyASCIIObject);
    layout.compact_data = sizeof(PyCompactUnicodeObject);
#endif
    _Static_assert(offsetof(PyObject, ob_type) == OBJECT_TYPE, "an object's type");
    _Static_assert(offsetof(PyVarObject, ob_size) == OBJECT_SIZE, "an object's size");
    _Static_assert(offsetof(PyTypeObject, tp_name) == TYPE_NAME, "a type's name");
    return layout;
}

static void print(const struct cpython_layout *it)
{
    printf(".thread = {%d, %d, %d, %d}, .frame = {%d, %d, %d, %d}, "
           ".code = {%d, %d, %d, %d, %d, %d}, %d, %d, %d\n",
           it->thread.next, it->thread.interpreter, it->thread.c_frame, it->thread.frame,
           it->frame.previous, it->frame.code, it->frame.position, it->frame.entry, it->code.name,
           it->code.file, it->code.first_line, it->code.lines, it->code.constants,
           it->code.bytecode, it->bytes_data, it->ascii_data, it->compact_data);
}

int main(void)
{
    const struct cpython_layout *ours = cpython_layout_of(PY_MAJOR_VERSION, PY_MINOR_VERSION);
    struct cpython_layout theirs = from_headers();
    print(ours ? ours : &(struct cpython_layout){0});
    print(&theirs);
    return 0;
}
#endif
