#include "runtimes/hotspot/activation.h"

static const struct java_method *method_being_entered(struct jvm *jvm,
                                                      const struct walk_position *at)
{
    return at->is_return_address
               ? NULL
               : methods_get(&jvm->methods,
                             at->registers.value[jvm->layout.machine->method_register]);
}

static void name_method(const struct jvm *jvm, const struct java_method *method, uint32_t bci,
                        struct activation *activation)
{
    if (!method_is_sure(&jvm->methods, method)) {
        activation->frame = java_frame(NO_FUNCTION, 0);
        return;
    }
    activation->frame = java_frame(method->function, method_line(method, bci));
    activation->call = (struct java_scope){method->address, bci};
}

/* The bytecode pointer lives in a register, and is written to the frame only for calls. That it
 * lies in the method's code shows that the two belong together. */
static void read_interpreted_frame(struct jvm *jvm, const struct memory *stack,
                                   const struct walk_position *at, struct activation *activation)
{
    const struct registers *registers = &at->registers;
    const struct jvm_machine *machine = jvm->layout.machine;
    uint64_t fp = registers->value[machine->fp];
    uint64_t bytecode_slot =
        fp - WORD_SIZE * (jvm->layout.version == 8 ? machine->bytecode_slot_of_jdk_8
                                                   : machine->bytecode_slot);
    if (!at->is_return_address && registers->value[machine->sp] > bytecode_slot) {
        /* The frame is still being built. */
        const struct java_method *method = method_being_entered(jvm, at);
        if (method)
            name_method(jvm, method, 0, activation);
        if (registers->value[machine->sp] == fp)
            activation->exits.items[0] = machine->entering_exit;
        return;
    }
    uint64_t address;
    if (!memory_read(stack, fp - machine->method_slot * WORD_SIZE, WORD_SIZE, &address))
        return;
    const struct java_method *method = methods_get(&jvm->methods, address);
    uint64_t bci = 0;
    if (method && !method->is_native) {
        bci = registers->value[machine->bytecode_register] - method->code_address;
        if (!register_is_known(registers, machine->bytecode_register) || bci >= method->code_size)
            bci = memory_value(stack, bytecode_slot, WORD_SIZE) - method->code_address;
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
    const struct jvm_machine *machine = jvm->layout.machine;
    activation->kind = ACTIVATION_INTERPRETED;
    activation->frame = java_frame(jvm->interpreter_function, 0);
    const struct frameless_span *span =
        interpreter_span(&jvm->interpreter, at->registers.pc - at->is_return_address);
    if (span) {
        const struct java_method *method = span->is_entry ? method_being_entered(jvm, at) : NULL;
        if (method)
            name_method(jvm, method, 0, activation);
        machine->list_exits_of_span(span, &activation->exits);
        return true;
    }
    exit_list_add(&activation->exits, machine->interpreted_exit);
    activation->is_certain = true;
    read_interpreted_frame(jvm, stack, at, activation);
    return register_is_known(&at->registers, machine->fp) &&
           at->registers.value[machine->fp] >= at->registers.value[machine->sp];
}

static void add_exits_of_method(const struct jvm_machine *machine, struct activation *activation)
{
    const struct jvm_site *site = &activation->site;
    activation->is_certain = site->is_safepoint;
    if (site->has_exit)
        exit_list_add(&activation->exits, site->exit);
    if (!site->is_return_address)
        exit_list_add(&activation->exits, machine->leaf_exit);
}

/* Deoptimization turns a frame's return address to a handler, and keeps the real one in the frame.
 * See frame::deoptimize in share/runtime/frame.cpp. */
static const struct jvm_site *site_before_deoptimization(struct jvm *jvm,
                                                         const struct memory *stack,
                                                         const struct walk_position *at,
                                                         const struct jvm_site *site)
{
    const struct code_blob *blob = site->blob;
    if (!at->is_return_address ||
        (site->pc != blob->deopt_handlers[0] && site->pc != blob->deopt_handlers[1]))
        return site;
    uint64_t pc =
        memory_value(stack, at->registers.value[at->machine->sp] + blob->original_pc, WORD_SIZE);
    return pc > blob->code && pc < blob->end ? sites_get(&jvm->sites, pc, true) : NULL;
}

static bool is_in_interpreter(const struct jvm *jvm, uint64_t pc)
{
    return pc >= jvm->interpreter.start && pc < jvm->interpreter.end;
}

static bool is_in_file(const struct jvm *jvm, uint64_t pc)
{
    const struct unwinder *unwinder = jvm->process->unwinder;
    const struct code_range *code = unwinder->find_code(unwinder->context, pc);
    return code && code->image;
}

bool activation_at(struct jvm *jvm, const struct memory *stack, const struct walk_position *at,
                   struct activation *activation)
{
    const uint64_t pc = at->registers.pc;
    activation->call.method = 0;
    activation->is_certain = activation->is_unrecognized = false;
    activation->exits.count = 0;
    if (is_in_interpreter(jvm, pc))
        return in_interpreter(jvm, stack, at, activation);
    if (pc == jvm->call_stub_return) {
        activation->kind = ACTIVATION_CALL_STUB;
        activation->frame = java_frame(jvm->call_stub_function, 0);
        activation->is_certain = true;
        exit_list_add(&activation->exits, jvm->layout.machine->call_stub_exit);
        return true;
    }
    if (!heap_at(&jvm->changes, pc)) {
        activation->kind = ACTIVATION_NATIVE;
        return is_in_file(jvm, pc);
    }
    const struct jvm_site *site = sites_get(&jvm->sites, pc, at->is_return_address);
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
    if (activation->kind == ACTIVATION_COMPILED)
        add_exits_of_method(jvm->layout.machine, activation);
    else
        jvm->layout.machine->list_exits_of_stub(site, &activation->exits);
    return true;
}
