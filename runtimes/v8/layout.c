#include "runtimes/v8/layout.h"

#include <elf.h>

#define OLDEST_MAJOR 9
#define NEWEST_MAJOR 14
#define OPERAND_SCALES 3

#define AT(field) offsetof(struct v8_layout, field)

/* Of those for one field, the last that a build has counts. */
static const struct {
    const char *name;
    size_t position;
} exports[] = {
    {"_ZN2v88internal7Version6major_E", AT(major)},
    {"_ZN2v88internal7Version6minor_E", AT(minor)},
    {"v8dbg_FirstNonstringType", AT(type.first_nonstring)},
    {"v8dbg_type_Oddball__ODDBALL_TYPE", AT(type.oddball)},
    {"v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE", AT(type.shared)},
    {"v8dbg_type_Script__SCRIPT_TYPE", AT(type.script)},
    {"v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE", AT(type.scope)},
    {"v8dbg_type_Code__CODE_TYPE", AT(type.code)},
    {"v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE", AT(type.stream)},
    {"v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE", AT(type.bytecode)},
    {"v8dbg_class_JSFunction__shared__SharedFunctionInfo", AT(function_shared)},
    {"v8dbg_class_SharedFunctionInfo__name_or_scope_info__Object", AT(shared_name)},
    {"v8dbg_class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_", AT(shared_name)},
    {"v8dbg_class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_",
     AT(shared_name)},
    {"v8dbg_class_SharedFunctionInfo__script_or_debug_info__HeapObject", AT(shared_script)},
    {"v8dbg_class_SharedFunctionInfo__script__Tagged_HeapObject_", AT(shared_script)},
    {"v8dbg_scopeinfo_idx_first_vars", AT(scope_first_variable)},
    {"v8dbg_class_BytecodeArray__data__uintptr_t", AT(bytecode_data)},
    {"v8dbg_class_Code__instruction_start__uintptr_t", AT(code_header)},
    {"v8dbg_DeoptimizationDataLiteralArrayIndex", AT(inlined_functions)},
    {"v8dbg_DeoptimizationDataSharedFunctionInfoIndex", AT(own_function)},
    {"v8dbg_DeoptimizationDataWrappedSharedFunctionInfoIndex", AT(own_function)},
    {"v8dbg_DeoptimizationDataInliningPositionsIndex", AT(inlining_positions)},
    {"_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE", AT(bytecode_sizes)},
};

static bool is_complete(const struct v8_layout *layout)
{
    return layout->type.shared && layout->type.script && layout->type.scope && layout->type.code &&
           layout->type.bytecode && layout->function_shared && layout->shared_name &&
           layout->shared_script && (layout->type.stream || layout->code_header);
}

enum attach_result v8_layout_read(const struct runtime_process *process,
                                  const struct runtime_file *file, struct v8_layout *layout,
                                  struct error *error)
{
    const char *names[COUNT_OF(exports)];
    struct runtime_symbol symbols[COUNT_OF(exports)];
    for (size_t i = 0; i < COUNT_OF(exports); i++)
        names[i] = exports[i].name;
    runtime_find_symbols(file, names, COUNT_OF(names), symbols);
    /* What the oldest do not export. */
    *layout = (struct v8_layout){
        .bytecode_data = 54, .inlined_functions = 2, .own_function = 6, .inlining_positions = 7};
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        if (symbols[i].address && exports[i].position == AT(bytecode_sizes)) {
            layout->bytecode_sizes = symbols[i].address - file->bias;
            layout->bytecode_count = symbols[i].size / OPERAND_SCALES;
        } else if (symbols[i].address &&
                   !remote_read(process, symbols[i].address, (char *)layout + exports[i].position,
                                sizeof(int32_t))) {
            return ATTACH_TOO_EARLY;
        }
    }
    if (!layout->type.first_nonstring)
        return ATTACH_NOT_MINE;
    const bool is_x86_64 = file->image->machine->elf_machine == EM_X86_64;
    /* From 12 on these objects are in a space of their own, and their fields are in another order.
     */
    const bool has_trusted_space = layout->major >= 12;
    layout->bytecode_positions = has_trusted_space ? 24 : 32;
    layout->code_deoptimization = has_trusted_space ? 8 : 16;
    layout->code_positions = has_trusted_space ? 16 : 24;
    if (is_x86_64 && layout->major >= OLDEST_MAJOR && layout->major <= NEWEST_MAJOR &&
        is_complete(layout))
        return ATTACH_DONE;
    error_set(error, "%s is V8 %d.%d%s, which is not supported", file->path, layout->major,
              layout->minor, is_x86_64 ? "" : " for another machine than x86-64");
    return ATTACH_UNSUPPORTED;
}
