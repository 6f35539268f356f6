#include "runtimes/hotspot/walk.h"

#include "runtimes/hotspot/activation.h"

/* A register further above SP than this holds something else. */
#define MAX_STUB_FRAME_SIZE (16 * KIB)
#define MAX_JAVA_FRAME_SIZE (2 * MIB)
#define CALLERS_TO_CONFIRM_STUB 3

/* The frame of Continuation.enterSpecial begins with a ContinuationEntry: see
 * share/runtime/continuationEntry.hpp. Below it lie the resumed frame's arguments. */
#define ENTRY_CONTINUATION 16
#define ENTRY_FRAME_SIZE 80
#define MAX_ARGUMENTS_SIZE (2 * KIB)
#define MAX_CHUNKS 64

enum search_result {
    FOUND,
    BEYOND_COPY,
    NOT_FOUND,
};

struct java_position {
    struct walk_position at;
    struct activation activation;
};

static bool is_just_above_sp(const struct jvm_machine *machine, const struct java_position *from,
                             uint8_t number)
{
    const struct registers *registers = &from->at.registers;
    return register_is_known(registers, number) &&
           registers->value[number] - registers->value[machine->sp] <=
               (from->activation.is_certain ? MAX_JAVA_FRAME_SIZE : MAX_STUB_FRAME_SIZE);
}

static bool applies(const struct jvm_machine *machine, const struct java_position *from,
                    const struct frame_exit *exit, uint64_t top)
{
    return is_just_above_sp(machine, from, exit->base) &&
           (!exit->has_sp_register || is_just_above_sp(machine, from, exit->sp_register)) &&
           (!exit->has_return_register ||
            register_is_known(&from->at.registers, exit->return_register)) &&
           (from->activation.kind != ACTIVATION_COMPILED || top % machine->call_alignment == 0);
}

static enum search_result take_exit(const struct jvm_machine *machine, const struct memory *stack,
                                    const struct java_position *from, const struct frame_exit *exit,
                                    struct walk_position *to)
{
    const struct registers *registers = &from->at.registers;
    uint64_t base = registers->value[exit->base];
    if (exit->kept_sp_at)
        base = memory_value(stack, base + exit->kept_sp_at, WORD_SIZE);
    uint64_t top = base + (uint64_t)exit->top;
    if (!applies(machine, from, exit, top) ||
        base - registers->value[exit->base] > MAX_STUB_FRAME_SIZE)
        return NOT_FOUND;
    uint64_t pc = registers->value[exit->return_register];
    if (!exit->has_return_register && !memory_read(stack, top - WORD_SIZE, WORD_SIZE, &pc))
        return top - WORD_SIZE < stack->address ? NOT_FOUND : BEYOND_COPY;
    uint64_t sp = exit->has_sender_slot
                      ? memory_value(stack, base - machine->sender_sp_slot * WORD_SIZE, WORD_SIZE)
                  : exit->has_sp_register ? registers->value[exit->sp_register]
                                          : top;
    if (sp < registers->value[machine->sp] + from->at.is_return_address)
        return NOT_FOUND;
    /* Java saves no register for its caller but the frame pointer. Stubs mostly leave the
     * bytecode register alone. */
    bool is_stub = from->activation.kind == ACTIVATION_STUB;
    to->machine = from->at.machine;
    to->is_return_address = true;
    to->registers.pc = pc & to->machine->code_address_mask;
    to->registers.known =
        registers->known & (1U << machine->fp | (uint32_t)is_stub << machine->bytecode_register);
    to->registers.value[machine->fp] = registers->value[machine->fp];
    to->registers.value[machine->bytecode_register] = registers->value[machine->bytecode_register];
    register_set(&to->registers, machine->sp, sp);
    if (exit->fp_slot)
        register_set(&to->registers, machine->fp,
                     memory_value(stack, top - exit->fp_slot * WORD_SIZE, WORD_SIZE));
    return FOUND;
}

static bool may_call_stub(enum activation_kind caller, const struct jvm_site *site)
{
    const struct code_blob *stub = site->blob;
    /* These interpreted frames are still being filled in, and hold whatever was there before. */
    if (stub->deoptimizes && caller == ACTIVATION_INTERPRETED)
        return false;
    return !(stub->is_of_c1 && caller == ACTIVATION_NATIVE) &&
           !(stub->is_jumped_to && !site->is_return_address);
}

/* Native code calls stubs, but Java only through the call stub, which nothing else calls. */
static enum search_result try_exit(struct jvm *jvm, const struct memory *stack,
                                   const struct java_position *from, const struct frame_exit *exit,
                                   struct java_position *caller)
{
    enum search_result outcome = take_exit(jvm->layout.machine, stack, from, exit, &caller->at);
    if (outcome != FOUND)
        return outcome;
    if (!activation_at(jvm, stack, &caller->at, &caller->activation))
        return NOT_FOUND;
    enum activation_kind kind = from->activation.kind;
    bool is_native = caller->activation.kind == ACTIVATION_NATIVE;
    bool is_possible = kind == ACTIVATION_STUB
                           ? may_call_stub(caller->activation.kind, &from->activation.site)
                           : is_native == (kind == ACTIVATION_CALL_STUB);
    return is_possible ? FOUND : NOT_FOUND;
}

static uint64_t own_method(const struct activation *activation)
{
    return activation->kind == ACTIVATION_COMPILED ? activation->site.blob->method
                                                   : activation->call.method;
}

/* The SP that a virtual thread's outermost resumed frame returns with, or 0 for any other frame. */
static uint64_t sp_at_barrier(struct jvm *jvm, const struct memory *stack,
                              const struct java_position *from)
{
    struct walk_position to;
    if (jvm->layout.version < 21 || !own_method(&from->activation) ||
        take_exit(jvm->layout.machine, stack, from, from->activation.exits.items, &to) != FOUND)
        return 0;
    const struct jvm_site *site = sites_get(&jvm->sites, to.registers.pc, true);
    return site && site->blob->kind == BLOB_STUBS ? to.registers.value[jvm->layout.machine->sp] : 0;
}

static bool has_callers(struct jvm *jvm, const struct memory *stack,
                        const struct java_position *from, int count)
{
    struct java_position both[2] = {{.at.machine = NULL}};
    for (; count > 0; from = &both[count-- % 2]) {
        const struct activation *activation = &from->activation;
        if (activation->is_unrecognized)
            return false;
        enum search_result outcome = NOT_FOUND;
        for (size_t i = 0; i < activation->exits.count && outcome == NOT_FOUND; i++)
            outcome = try_exit(jvm, stack, from, &activation->exits.items[i], &both[count % 2]);
        if (outcome != FOUND)
            return outcome == BEYOND_COPY || activation->kind == ACTIVATION_NATIVE ||
                   sp_at_barrier(jvm, stack, from);
    }
    return true;
}

static enum search_result find_caller(struct jvm *jvm, const struct memory *stack,
                                      const struct java_position *from,
                                      struct java_position *caller)
{
    const struct activation *activation = &from->activation;
    /* Stacks are full of old return addresses, so a guess must also lead to the caller's caller.
     * A stub has many exits to try, and so more ways to do that by chance. */
    const int further = activation->kind == ACTIVATION_STUB ? CALLERS_TO_CONFIRM_STUB : 1;
    enum search_result first = NOT_FOUND;
    for (size_t i = 0; i < activation->exits.count; i++) {
        enum search_result outcome =
            try_exit(jvm, stack, from, &activation->exits.items[i], caller);
        if (outcome == FOUND &&
            (activation->is_certain || has_callers(jvm, stack, caller, further)))
            return FOUND;
        if (i == 0 && outcome == BEYOND_COPY)
            first = outcome;
        /* Its caller is on the heap, and the link register would pass an earlier call for one. */
        if (i == 0 && activation->exits.count > 1 && sp_at_barrier(jvm, stack, from))
            break;
    }
    return first;
}

/* Whether this code is known to have been at its address when the sample was taken. */
static bool was_there(const struct jvm *jvm, const struct jvm_site *site)
{
    return site->blob->known_since <= jvm->changes.sample_time;
}

/* And its methods too. */
static bool is_sure(const struct jvm *jvm, const struct jvm_site *site)
{
    return was_there(jvm, site) && site->sure_from <= jvm->changes.sample_time;
}

/* Code that we first saw after the sample, in a heap that has changed since, may have replaced the
 * code that ran. We believe it if its frame led to a call, and that calls a method of its name. */
static bool caller_confirms(struct jvm *jvm, const struct jvm_site *site,
                            const struct activation *caller)
{
    bool calls_java = caller->call.method || caller->kind == ACTIVATION_CALL_STUB;
    if (site->blob->ambiguous_until > jvm->changes.sample_time ||
        (site->blob->kind == BLOB_METHOD && !calls_java))
        return false;
    const struct java_method *method = site->blob->kind == BLOB_METHOD && caller->call.method
                                           ? methods_get(&jvm->methods, caller->call.method)
                                           : NULL;
    if (method && !method_may_call(&jvm->methods, method, caller->call.bci, site->name_symbol))
        return false;
    site->blob->known_since = jvm->changes.sample_time;
    return true;
}

static bool has_site(const struct activation *activation)
{
    return activation->kind == ACTIVATION_COMPILED || activation->kind == ACTIVATION_STUB;
}

static void add_frames(const struct jvm *jvm, const struct activation *activation,
                       bool with_inlined, struct walk *walk)
{
    assert(walk->count < MAX_FRAMES);
    const struct jvm_site *site = &activation->site;
    if (has_site(activation) && !is_sure(jvm, site)) {
        walk->frames[walk->count++] = java_frame(NO_FUNCTION, 0);
        return;
    }
    size_t inlined = has_site(activation) && with_inlined ? site->frame_count - 1 : 0;
    for (size_t i = 0; i < inlined && walk->count + 1 < MAX_FRAMES; i++)
        walk->frames[walk->count++] = jvm->sites.frames.items[site->first_frame + i];
    walk->frames[walk->count++] = activation->frame;
}

/* Compiled code calls an interpreted method through a stub at the end of its own nmethod: see
 * CompiledStaticCall::emit_to_interp_stub. That is a part of the call, and no call of itself. */
static bool is_in_stub_of(const struct activation *activation, const struct activation *caller)
{
    return activation->kind == ACTIVATION_COMPILED && caller->kind == ACTIVATION_COMPILED &&
           !activation->site.is_return_address && activation->site.blob == caller->site.blob &&
           activation->site.pc >= activation->site.blob->stubs;
}

static bool is_of_continuation(struct jvm *jvm, uint64_t address)
{
    const struct java_method *method = address ? methods_get(&jvm->methods, address) : NULL;
    return method && strcmp(method_class_name(&jvm->methods, method), CONTINUATION_CLASS) == 0;
}

static void place_at_return(const struct jvm_machine *machine, const struct memory *stack,
                            uint64_t top, struct walk_position *at)
{
    at->is_return_address = true;
    at->registers.known = 0;
    at->registers.pc =
        memory_value(stack, top - WORD_SIZE, WORD_SIZE) & at->machine->code_address_mask;
    register_set(&at->registers, machine->sp, top);
    register_set(&at->registers, machine->fp, memory_value(stack, top - 2 * WORD_SIZE, WORD_SIZE));
}

/* Returns the Continuation, with the position of the method that entered it. */
static uint64_t find_entry(struct jvm *jvm, const struct memory *stack, uint64_t sp,
                           struct java_position *carrier)
{
    for (uint64_t entry = (sp + 15) & ~UINT64_C(15); entry < sp + MAX_ARGUMENTS_SIZE; entry += 16) {
        place_at_return(jvm->layout.machine, stack, entry + ENTRY_FRAME_SIZE, &carrier->at);
        if (activation_at(jvm, stack, &carrier->at, &carrier->activation) &&
            is_of_continuation(jvm, carrier->activation.call.method))
            return memory_value(stack, entry + ENTRY_CONTINUATION, WORD_SIZE);
    }
    return 0;
}

/* While a thread is being put away, its chunk also holds the frames that are on the stack. */
static bool calls(struct jvm *jvm, const struct activation *caller, uint64_t callee)
{
    const struct java_method *method = methods_get(&jvm->methods, callee);
    uint64_t name = method ? method->name_symbol : 0;
    method = methods_get(&jvm->methods, caller->call.method);
    return method && method_may_call(&jvm->methods, method, caller->call.bci, name);
}

/* In a chunk, an interpreted frame's pointers count in words from where they are kept: see
 * cpu/x86/stackChunkFrameStream_x86.inline.hpp. `*last` is the method of the frame before, and
 * becomes that of the chunk's outermost. */
static bool add_chunk_frames(struct jvm *jvm, const struct stack_chunk *chunk,
                             const struct machine *cpu, uint64_t *last, struct walk *walk)
{
    const struct jvm_machine *machine = jvm->layout.machine;
    const struct memory *stack = &chunk->stack;
    struct java_position frame = {.at.machine = cpu};
    const struct activation *activation = &frame.activation;
    for (uint64_t top = chunk->sp, sp = top; top + 2 * WORD_SIZE < chunk->end;) {
        place_at_return(machine, stack, top, &frame.at);
        uint64_t fp = top + (frame.at.registers.value[machine->fp] - 2) * WORD_SIZE;
        register_set(&frame.at.registers, machine->fp, fp);
        register_set(&frame.at.registers, machine->sp, sp);
        if (walk->count + 1 >= MAX_FRAMES ||
            !activation_at(jvm, stack, &frame.at, &frame.activation) || !activation->is_certain ||
            !activation->call.method || (top == chunk->sp && !calls(jvm, activation, *last)))
            return false;
        *last = own_method(activation);
        uint64_t next = fp + 2 * WORD_SIZE;
        if (activation->kind == ACTIVATION_COMPILED) {
            next = sp += activation->site.blob->frame_size;
        } else {
            uint64_t locals =
                memory_value(stack, fp - (machine->bytecode_slot - 1U) * WORD_SIZE, WORD_SIZE);
            sp = fp + memory_value(stack, fp - machine->sender_sp_slot * WORD_SIZE, WORD_SIZE) *
                          WORD_SIZE;
            next = fp + (locals + 1) * WORD_SIZE >= chunk->end ? chunk->end : next;
        }
        add_frames(jvm, activation, true, walk);
        if (next <= top)
            return false;
        top = next;
    }
    return true;
}

/* Adds all of a virtual thread's frames on the heap, or none. They change as soon as it runs. */
static bool pass_barrier(struct jvm *jvm, const struct memory *stack,
                         const struct java_position *from, struct java_position *carrier,
                         struct walk *walk)
{
    const struct runtime_process *process = jvm->process;
    uint64_t sp = process->is_thread_stopped ? sp_at_barrier(jvm, stack, from) : 0;
    carrier->at.machine = from->at.machine;
    uint64_t continuation = sp ? find_entry(jvm, stack, sp, carrier) : 0;
    struct stack_chunk chunk = {
        .parent = continuation_tail(&jvm->continuations, &jvm->changes, continuation)};
    if (!chunk.parent)
        return false;
    if (!jvm->shared->chunk)
        jvm->shared->chunk = allocate_uninherited(MAX_CHUNK_SIZE);
    size_t before = walk->count;
    uint64_t last = own_method(&from->activation);
    bool is_whole = true;
    for (int count = 0; is_whole && chunk.parent; count++)
        is_whole = count < MAX_CHUNKS &&
                   stack_chunk_read(&jvm->continuations, &jvm->changes, chunk.parent,
                                    jvm->shared->chunk, &chunk) &&
                   add_chunk_frames(jvm, &chunk, from->at.machine, &last, walk);
    if (!is_whole || walk->count == before || walk->count == MAX_FRAMES ||
        !is_of_continuation(jvm, last) || !process->has_stayed_stopped(process->context, stack)) {
        walk->count = before;
        return false;
    }
    walk->frames[walk->count++] = java_frame(jvm->enter_special_function, 0);
    return true;
}

static enum generated_step stop(const struct jvm *jvm, struct walk *walk,
                                const struct java_position *position, enum walk_end end)
{
    walk->position = position->at;
    walk->end = end;
    if (end != WALK_COPY_ENDED) /* keeps the caller from going on by frame pointers */
        walk->position.registers.known &= ~(1U << jvm->layout.machine->fp);
    return GENERATED_STOPPED;
}

enum generated_step jvm_walk(struct jvm *jvm, const struct memory *stack, struct walk *walk)
{
    assert(walk->count > 0);
    struct java_position both[2] = {{.at = walk->position}};
    struct java_position *here = &both[0];
    struct java_position *caller = &both[1];
    if (!activation_at(jvm, stack, &here->at, &here->activation)) {
        walk->frames[walk->count - 1] = java_frame(NO_FUNCTION, 0);
        return stop(jvm, walk, here, WALK_NO_FILE);
    }
    for (walk->count--; here->activation.kind != ACTIVATION_NATIVE;) {
        if (walk->count == MAX_FRAMES)
            return stop(jvm, walk, here, WALK_TOO_DEEP);
        const struct activation *activation = &here->activation;
        enum search_result outcome = find_caller(jvm, stack, here, caller);
        if (outcome == FOUND && has_site(activation) && !was_there(jvm, &activation->site) &&
            !caller_confirms(jvm, &activation->site, &caller->activation))
            outcome = NOT_FOUND;
        if (outcome != FOUND || !is_in_stub_of(activation, &caller->activation))
            add_frames(jvm, activation, outcome != BEYOND_COPY, walk);
        if (outcome == NOT_FOUND && pass_barrier(jvm, stack, here, caller, walk))
            outcome = FOUND;
        if (outcome != FOUND)
            return stop(jvm, walk, here, outcome == BEYOND_COPY ? WALK_COPY_ENDED : WALK_NO_FILE);
        struct java_position *spare = here;
        here = caller;
        caller = spare;
    }
    walk->position = here->at;
    return GENERATED_STEPPED;
}

struct frame jvm_name(struct jvm *jvm, uint64_t pc, bool is_return_address)
{
    const struct jvm_site *site = sites_get(&jvm->sites, pc, is_return_address);
    if (site && site->blob->kind == BLOB_INTERPRETER)
        return java_frame(jvm->interpreter_function, 0);
    if (!site || !site->is_plausible || !is_sure(jvm, site))
        return java_frame(NO_FUNCTION, 0);
    return pc == jvm->call_stub_return
               ? java_frame(jvm->call_stub_function, 0)
               : jvm->sites.frames.items[site->first_frame + site->frame_count - 1];
}
