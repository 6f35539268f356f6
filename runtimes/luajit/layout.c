/* LuaJIT has no releases, and exports nothing of its VM. But that is written in assembly
 * (vm_x64.dasc), so its instructions are the same in every build, and show the offsets. */
#include "runtimes/luajit/layout.h"

#include <elf.h>

#define LEAST_VM_SIZE (8 * KIB)
#define MAX_VM_SIZE (64 * KIB)
#define MAX_GG_STATE_SIZE (64 * KIB)

/* lua_call ends in a call of the VM, or a jump to it. */
static struct function_span find_vm(const struct runtime_file *file, struct runtime_symbol lua_call)
{
    const uint64_t start = lua_call.address - file->bias;
    const struct memory code = image_code(file->image, start);
    for (uint64_t at = start, bytes;
         at < start + MIN(lua_call.size, KIB) && memory_read(&code, at, 5, &bytes); at++) {
        if ((bytes & 0xfe) != 0xe8)
            continue;
        struct function_span span =
            function_with_cfi(file->image, at + 5 + (uint64_t)(int32_t)(bytes >> 8));
        if (span.end > span.start + LEAST_VM_SIZE && span.end < span.start + MAX_VM_SIZE)
            return span;
    }
    return (struct function_span){0};
}

struct pattern {
    const char *before, *after; /* the bytes around a 32-bit operand */
};

static bool find_operand(struct cursor code, struct pattern pattern, int32_t *operand)
{
    const size_t before = strlen(pattern.before), after = strlen(pattern.after);
    for (; code.left >= before + sizeof *operand + after; cursor_take(&code, 1)) {
        if (memcmp(code.at, pattern.before, before) == 0 &&
            memcmp(code.at + before + sizeof *operand, pattern.after, after) == 0) {
            memcpy(operand, code.at + before, sizeof *operand);
            return true;
        }
    }
    return false;
}

static bool read_offsets(struct cursor vm, uint64_t *offsets)
{
    /* mov r14, [rbp + glref]; add r14, GG_G2DISP */
    static const struct pattern to_dispatch = {"\x4c\x8b\x75\x10\x49\x81\xc6", ""};
    static const struct pattern fields[] = {
        /* mov dword [r14 + vmstate], ~LJ_VMST_INTERP */
        [LUA_VMSTATE] = {"\x41\xc7\x86", "\xff\xff\xff\xff"},
        /* BC_JLOOP: mov rax, [rax + mcode]; mov rbp, SAVE_L; mov [r14 + jit_base], rdx */
        [LUA_JIT_BASE] = {"\x48\x8b\x40\x58\x48\x8b\x6c\x24\x10\x49\x89\x96", ""},
        /* mov rcx, [r14 + J.trace]; mov rax, [rcx + rax * 8] */
        [LUA_TRACES] = {"\x49\x8b\x8e", "\x48\x8b\x04\xc1"},
    };
    int32_t dispatch, field;
    if (!find_operand(vm, to_dispatch, &dispatch))
        return false;
    /* A build without the compiler lacks the last two. */
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        uint64_t offset =
            find_operand(vm, fields[i], &field) ? (uint64_t)dispatch + (uint64_t)field : 0;
        offsets[i] = offset < MAX_GG_STATE_SIZE ? offset : 0;
    }
    return offsets[LUA_VMSTATE];
}

enum attach_result luajit_identify(const struct runtime_process *process,
                                   const struct runtime_file *file, struct language_build *build,
                                   struct error *error)
{
    (void)process;
    static const char *const names[] = {"lua_call", "luaJIT_setmode"};
    struct runtime_symbol symbols[COUNT_OF(names)];
    runtime_find_symbols(file, names, COUNT_OF(names), symbols);
    if (!symbols[0].address || !symbols[1].address)
        return ATTACH_NOT_MINE;
    const struct function_span vm = file->image->machine->elf_machine == EM_X86_64
                                        ? find_vm(file, symbols[0])
                                        : (struct function_span){0};
    const struct memory code = image_code(file->image, vm.start);
    struct cursor instructions = cursor_at(&code, vm.start);
    instructions.left = MIN(instructions.left, vm.end - vm.start);
    if (instructions.failed || !read_offsets(instructions, build->data)) {
        error_set(error, "%s is LuaJIT other than 2.1 for x86-64 with GC64, which is not supported",
                  file->path);
        return ATTACH_UNSUPPORTED;
    }
    build->layout = "2.1";
    build->evaluator.hot = (struct code_span){vm.start, vm.end};
    return ATTACH_DONE;
}
