#include "agent/runtimes/hotspot/activation.h"

/* An interpreted frame, in words below RBP. JDK 8 lacks one slot between these two. */
enum {
    METHOD_SLOT = 3,
    BYTECODE_SLOT = 8,
};

static void add_exit(struct activation *activation, struct exit exit)
{
    activation->exits[activation->exit_count++] = exit;
}

/* R13 may have been lost or reused, but only a compiled caller needs its exact SP. */
static void add_exit_with_r13(struct activation *activation, struct exit exit)
{
    add_exit(activation, exit);
    if (exit.has_sp_register) {
        exit.has_sp_register = false;
        add_exit(activation, exit);
    }
}

static const struct method *method_in_rbx(struct jvm *jvm, const struct walk_position *at)
{
    return at->is_return_address ? NULL : methods_get(&jvm->methods, at->registers.value[RBX]);
}

static void name_method(const struct jvm *jvm, const struct method *method, uint32_t bci,
                        struct activation *activation)
{
    if (!method_is_sure(&jvm->methods, method)) {
        activation->frame = java_frame(NO_FUNCTION, 0);
        return;
    }
    activation->frame = java_frame(method->function, method_line(method, bci));
    activation->call = (struct scope){method->address, bci};
}

/* The bytecode pointer lives in R13, and is written to the frame only for calls. That it lies in
 * the method's code shows that the two belong together. */
static void read_interpreted_frame(struct jvm *jvm, const struct memory *stack,
                                   const struct walk_position *at, struct activation *activation)
{
    const struct registers *registers = &at->registers;
    uint64_t rbp = registers->value[RBP];
    uint64_t bytecode_slot = rbp - (BYTECODE_SLOT - (jvm->layout.version == 8)) * WORD;
    if (!at->is_return_address && registers->value[RSP] > bytecode_slot) {
        const struct method *method = method_in_rbx(jvm, at);
        if (method)
            name_method(jvm, method, 0, activation);
        if (registers->value[RSP] == rbp)
            activation->exits[0] = with_sp_in(R13, exit_by_rbp());
        return;
    }
    uint64_t address;
    if (!memory_read(stack, rbp - METHOD_SLOT * WORD, WORD, &address))
        return;
    const struct method *method = methods_get(&jvm->methods, address);
    uint64_t bci = 0;
    if (method && !method->is_native) {
        bci = registers->value[R13] - method->code_address;
        if (!register_is_known(registers, R13) || bci >= method->code_size)
            bci = memory_value(stack, bytecode_slot, WORD) - method->code_address;
    }
    activation->is_unrecognized = !method || (!method->is_native && bci >= method->code_size);
    if (activation->is_unrecognized)
        activation->frame = java_frame(NO_FUNCTION, 0);
    else
        name_method(jvm, method, (uint32_t)bci, activation);
}

static bool in_interpreter(struct jvm *jvm, const struct memory *stack,
                           const struct walk_position *at, struct activation *activation)
{
    activation->kind = ACTIVATION_INTERPRETED;
    activation->frame = java_frame(jvm->interpreter_function, 0);
    const struct frameless_span *span =
        interpreter_span(&jvm->interpreter, at->registers.pc - at->is_return_address);
    if (span) {
        const struct method *method = span->is_entry ? method_in_rbx(jvm, at) : NULL;
        if (method)
            name_method(jvm, method, 0, activation);
        add_exit_with_r13(activation, span->exit);
        if (span->is_entry) { /* intrinsics call helpers, and return through RAX */
            add_exit_with_r13(activation, with_sp_in(R13, exit_without_frame(1)));
            add_exit_with_r13(activation, with_sp_in(R13, exit_by_register(RAX)));
        }
        return true;
    }
    struct exit exit = exit_by_rbp();
    exit.has_sender_slot = true;
    add_exit(activation, exit);
    activation->is_certain = true;
    read_interpreted_frame(jvm, stack, at, activation);
    return register_is_known(&at->registers, RBP) &&
           at->registers.value[RBP] >= at->registers.value[RSP];
}

static void add_exits_of_method(struct activation *activation)
{
    const struct site *site = &activation->site;
    activation->is_certain = site->is_safepoint;
    if (site->has_exit)
        add_exit(activation, site->exit);
    if (!site->is_return_address)
        add_exit(activation, exit_without_frame(0));
}

static void add_exits_of_stub(struct activation *activation)
{
    const struct site *site = &activation->site;
    if (site->blob->kind == BLOB_ADAPTERS) {
        add_exit_with_r13(activation, site->exit);
        return;
    }
    uint32_t size = site->blob->frame_size;
    if (size && site->is_return_address)
        add_exit(activation, exit_of_frame(size));
    if (site->has_exit)
        add_exit(activation, site->exit);
    add_exit(activation, exit_without_frame(0));
    if (site->blob->kind == BLOB_DISPATCH)
        return;
    if (size && !site->is_return_address)
        add_exit(activation, exit_of_frame(size));
    add_exit(activation, exit_without_frame(1));
    add_exit(activation, exit_by_rbp());
}

/* Deoptimization turns a frame's return address to a handler, and keeps the real one in the frame.
 */
static const struct site *site_before_deoptimization(struct jvm *jvm, const struct memory *stack,
                                                     const struct walk_position *at,
                                                     const struct site *site)
{
    const struct blob *blob = site->blob;
    if (!at->is_return_address ||
        (site->pc != blob->deopt_handlers[0] && site->pc != blob->deopt_handlers[1]))
        return site;
    uint64_t pc = memory_value(stack, at->registers.value[RSP] + blob->original_pc, WORD);
    return pc > blob->code && pc < blob->end ? sites_get(&jvm->sites, pc, true) : NULL;
}

static bool is_in_interpreter(const struct jvm *jvm, uint64_t pc)
{
    return pc >= jvm->interpreter.start && pc < jvm->interpreter.end;
}

static bool is_in_file(const struct jvm *jvm, uint64_t pc)
{
    const struct unwinder *unwinder = jvm->host->unwinder;
    const struct code_range *code = unwinder->find_code(unwinder->context, pc);
    return code && code->image;
}

bool activation_at(struct jvm *jvm, const struct memory *stack, const struct walk_position *at,
                   struct activation *activation)
{
    const uint64_t pc = at->registers.pc;
    activation->call.method = 0;
    activation->is_certain = activation->is_unrecognized = false;
    activation->exit_count = 0;
    if (is_in_interpreter(jvm, pc))
        return in_interpreter(jvm, stack, at, activation);
    if (pc == jvm->call_stub_return) {
        activation->kind = ACTIVATION_CALL_STUB;
        activation->frame = java_frame(jvm->call_stub_function, 0);
        activation->is_certain = true;
        add_exit(activation, exit_by_rbp());
        return true;
    }
    if (!heap_at(&jvm->changes, pc)) {
        activation->kind = ACTIVATION_NATIVE;
        return is_in_file(jvm, pc);
    }
    const struct site *site = sites_get(&jvm->sites, pc, at->is_return_address);
    if (site && site->blob->kind == BLOB_INTERPRETER) {
        if (!jvm->interpreter.end)
            interpreter_map(&jvm->interpreter, &jvm->blobs, site->blob);
        return in_interpreter(jvm, stack, at, activation);
    }
    if (!site || !(site = site_before_deoptimization(jvm, stack, at, site)) || !site->is_plausible)
        return false;
    activation->site = *site;
    activation->frame = jvm->sites.frames.items[site->first_frame + site->frame_count - 1];
    activation->call = site->call;
    activation->kind = site->blob->kind == BLOB_METHOD ? ACTIVATION_COMPILED : ACTIVATION_STUB;
    (activation->kind == ACTIVATION_COMPILED ? add_exits_of_method : add_exits_of_stub)(activation);
    return true;
}
