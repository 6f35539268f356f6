/* LuaJIT's frames lie on each coroutine's own stack of slots. Below a frame's base are its link to
 * its caller and its function: see lj_frame.h. */
#include "compat/text.h"
#include "runtimes/generated.h"
#include "runtimes/luajit/protos.h"
#include "runtimes/luajit/snapshots.h"

/* How much of the native stack a trace may take for its spill slots. */
#define MAX_SPILLS (2 * KIB)
/* How many coroutines that have resumed one another are told apart. */
#define MAX_COROUTINES 16

/* The low bits of a link. That of a Lua caller is its pc; any other holds the distance to it. */
enum {
    FRAME_TYPE = 3,
    FRAME_TYPEP = 7,
    FRAME_LUA = 0,
    FRAME_C = 1,
    FRAME_CONT = 2,
    FRAME_VARG = 3,
    CONT_FFI_CALLBACK = 1,
};

/* DWARF's numbers. The VM keeps its base in the first, and in the last while it calls a helper. */
enum {
    RDX = 1,
    RBX = 3,
    RBP = 6,
};

/* A coroutine's stack, as far as it has been walked. */
struct coroutine {
    uint64_t state, bottom, top;
    uint64_t base;   /* of the next frame */
    uint64_t pc;     /* in that frame, or 0 if its function is no Lua */
    bool lacks_line; /* the pc tells only the function */
};

struct stack_reader {
    struct language *lua;
    struct remote_cache *cache;
    struct lua_snapshot snapshot; /* with a `base` only while its frames are being walked */
    size_t coroutine_count;
    struct coroutine coroutines[MAX_COROUTINES];
};

static uint64_t slot_below(struct stack_reader *reader, uint64_t base, uint64_t slots)
{
    const uint64_t address = base - slots * WORD_SIZE;
    const struct lua_snapshot *snapshot = &reader->snapshot;
    if (snapshot->base && address >= snapshot->first_slot + 2 * WORD_SIZE)
        return lua_snapshot_link(reader->lua, snapshot, address);
    const struct memory *bytes = remote_cache_get(reader->cache, address, WORD_SIZE);
    return bytes ? memory_value(bytes, address, WORD_SIZE) : 0;
}

static bool function_at(struct stack_reader *reader, const struct coroutine *coroutine,
                        uint64_t base, struct lua_bytecode *bytecode)
{
    return base > coroutine->bottom && base <= coroutine->top && base % WORD_SIZE == 0 &&
           lua_read_function(reader->lua, slot_below(reader, base, 2), bytecode);
}

enum link_end {
    IN_GROUP,
    CALLED_BY_C,
    BROKEN,
};

/* Gives the site of the coroutine's next frame, and moves on to its caller. */
static enum link_end step_to_caller(struct stack_reader *reader, struct coroutine *coroutine,
                                    struct cached_site *site)
{
    uint64_t base = coroutine->base;
    uint64_t link = slot_below(reader, base, 1);
    /* A function with variable arguments has a second frame above those. */
    if ((link & FRAME_TYPEP) == FRAME_VARG) {
        base -= link - FRAME_VARG;
        link = slot_below(reader, base, 1);
    }
    const bool is_continued = (link & FRAME_TYPEP) == FRAME_CONT;
    const bool is_from_c = (link & FRAME_TYPE) == FRAME_C ||
                           (is_continued && slot_below(reader, base, 4) == CONT_FFI_CALLBACK);
    const bool is_from_lua = (link & FRAME_TYPE) == FRAME_LUA;
    const uint64_t caller_pc = is_from_lua                  ? link
                               : is_continued && !is_from_c ? slot_below(reader, base, 3)
                                                            : 0;
    if (!link || !lua_read_site(reader->lua, coroutine->pc, caller_pc, site))
        return BROKEN;
    base -= is_from_lua ? site->data[LUA_CALL_SLOTS] * WORD_SIZE : link & ~(uint64_t)FRAME_TYPEP;
    if (base >= coroutine->base || base < coroutine->bottom)
        return BROKEN;
    coroutine->base = base;
    coroutine->pc = caller_pc;
    if (coroutine->lacks_line)
        site->frame.address -= named_frame_line(site->frame.address);
    coroutine->lacks_line = false;
    return is_from_c ? CALLED_BY_C : IN_GROUP;
}

static uint64_t cframe_word(const struct evaluator_call *call, size_t offset)
{
    size_t at = call->register_count + offset / WORD_SIZE;
    return at < call->word_count ? call->words[at] : 0;
}

/* Starts at a base if its function is no Lua, or holds the pc. Where the kernel did not report the
 * pc, any Lua function will do. */
static bool try_base(struct stack_reader *reader, struct coroutine *coroutine, uint64_t base,
                     uint64_t pc)
{
    struct lua_bytecode bytecode;
    if (!function_at(reader, coroutine, base, &bytecode) ||
        (bytecode.start && pc && !lua_is_pc_of(bytecode, pc)))
        return false;
    coroutine->base = base;
    coroutine->pc = bytecode.start && pc ? pc : bytecode.start;
    return true;
}

/* The state has the base only while C code runs that may need it. */
static bool start_in_interpreter(struct stack_reader *reader, struct coroutine *coroutine,
                                 const struct evaluator_call *call, uint64_t saved_base)
{
    const uint64_t pc = call->words[RBX];
    if (try_base(reader, coroutine, call->words[RDX], pc) ||
        try_base(reader, coroutine, call->words[RBP], pc))
        return true;
    if (call->frame > 0)
        return try_base(reader, coroutine, saved_base, pc) ||
               try_base(reader, coroutine, saved_base, cframe_word(call, LUA_CFRAME_PC));
    /* A return has the caller's pc before it has its base. */
    struct cached_site site;
    if (pc % LUA_INSTRUCTION_SIZE)
        return false;
    if (lua_read_site(reader->lua, 0, pc, &site))
        return try_base(reader, coroutine, call->words[RDX] - site.data[LUA_CALL_SLOTS] * WORD_SIZE,
                        pc);
    /* A trace that starts at a return overwrites it. Other traces then leave to the copy that it
     * keeps, which is in no function. */
    return lua_is_at_return(reader->lua, pc) && try_base(reader, coroutine, call->words[RDX], 0);
}

static void step_out_to(struct stack_reader *reader, struct coroutine *coroutine, uint64_t base)
{
    struct cached_site site;
    while (coroutine->base > base && step_to_caller(reader, coroutine, &site) == IN_GROUP)
        continue;
}

static bool start_on_trace(struct stack_reader *reader, struct coroutine *coroutine,
                           uint64_t globals)
{
    struct language *lua = reader->lua;
    struct lua_snapshot *snapshot = &reader->snapshot;
    const uint64_t base = remote_word(lua->process, globals + lua->build.data[LUA_JIT_BASE]);
    if (!try_base(reader, coroutine, base, 0))
        return false;
    if (!lua_read_snapshot(lua, globals, base, lua->jit_address, snapshot)) {
        snapshot->base = 0;
        return true;
    }
    struct coroutine outer = *coroutine;
    outer.base = snapshot->base;
    outer.pc = snapshot->pc;
    step_out_to(reader, &outer, snapshot->sure_base);
    const struct coroutine innermost = outer;
    step_out_to(reader, &outer, base);
    /* A trace moves its base as it returns or ends, which the snapshot may not know of yet. */
    if (outer.base != base ||
        !(lua_snapshot_has_tail_call(snapshot) || try_base(reader, &outer, base, outer.pc))) {
        snapshot->base = 0;
        return true;
    }
    *coroutine = innermost;
    coroutine->lacks_line = innermost.base != snapshot->base;
    return true;
}

static bool read_state(const struct language *lua, uint64_t address, struct remote_object *state)
{
    return is_pointer(address) &&
           remote_object_read(lua->process, address, LUA_STATE_SIZE, state) &&
           field_u8(state, LUA_OBJECT_TYPE) == LUA_TYPE_THREAD;
}

static bool is_current_call(const struct remote_object *state, uint64_t sp)
{
    /* Its low bits are flags. */
    return field_u64(state, LUA_STATE_CFRAME) - sp < WORD_SIZE;
}

/* Sets *found to NULL for a call that runs no frames. False if the frames cannot be told. */
static bool coroutine_of(struct stack_reader *reader, const struct evaluator_call *call,
                         struct coroutine **found)
{
    const uint64_t address = cframe_word(call, LUA_CFRAME_L);
    struct coroutine *coroutine = reader->coroutines;
    struct remote_object state;
    *found = NULL;
    /* lj_vm_cpcall runs the compiler so. */
    if ((int32_t)cframe_word(call, LUA_CFRAME_NRES) < -1)
        return true;
    for (; coroutine < reader->coroutines + reader->coroutine_count; coroutine++) {
        if (coroutine->state == address) {
            *found = coroutine;
            return true;
        }
    }
    /* The VM's own subroutines, such as that for floor, look like calls of it. */
    if (!read_state(reader->lua, address, &state) ||
        (call->frame == 0 && !is_current_call(&state, call->sp)))
        return true;
    if (reader->coroutine_count == MAX_COROUTINES)
        return false;
    reader->coroutine_count++;
    *found = coroutine;
    *coroutine = (struct coroutine){address, field_u64(&state, LUA_STATE_STACK) + 2 * WORD_SIZE,
                                    field_u64(&state, LUA_STATE_MAXSTACK) + KIB};
    return call->sp == reader->lua->jit_frame
               ? start_on_trace(reader, coroutine, field_u64(&state, LUA_STATE_GLOBALS))
               : start_in_interpreter(reader, coroutine, call, field_u64(&state, LUA_STATE_BASE));
}

static bool read_group(struct stack_reader *reader, const struct evaluator_call *call)
{
    struct coroutine *coroutine;
    if (!coroutine_of(reader, call, &coroutine))
        return false;
    if (!coroutine)
        return true;
    /* Lua code may have been interrupted by a finalizer or a hook. */
    if (!coroutine->pc && !reader->snapshot.base)
        try_base(reader, coroutine, coroutine->base, cframe_word(call, LUA_CFRAME_PC));
    enum link_end end = IN_GROUP;
    for (struct cached_site site; end == IN_GROUP;) {
        const bool is_lua = coroutine->pc;
        end = step_to_caller(reader, coroutine, &site);
        /* C that C has called has no name here, but a native frame. */
        if (end == BROKEN || ((is_lua || end == IN_GROUP) && !language_add(reader->lua, &site, 0)))
            return false;
    }
    reader->snapshot.base = 0;
    return true;
}

static size_t read_groups(void *state, uint64_t unused)
{
    (void)unused;
    struct language *lua = state;
    const struct interpreter *interpreter = &lua->interpreter;
    struct stack_reader reader = {lua, language_begin_stack(lua)};
    for (size_t i = 0; i < interpreter->call_count; i++) {
        if (!read_group(&reader, &interpreter->innermost_call[i]))
            return 0;
        language_end_group(lua);
    }
    return language_end_stack(lua);
}

static const struct language_ops luajit_ops = {
    RUNTIME_LUAJIT,
    {.read_groups = read_groups, .add_frames = language_add_frames},
    luajit_identify};

static enum attach_result attach(void *shared, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    enum attach_result result = language_attach(&luajit_ops, shared, process, file, state, error);
    /* Each call of the VM holds its own, so none has to be sought. */
    if (result == ATTACH_DONE)
        ((struct language *)*state)->interpreter.only_thread_state = 1;
    return result;
}

/* The VM jumps to a trace, which runs in its frame with some spill slots below. */
static enum generated_step step(void *state, const struct memory *stack, struct walk *walk)
{
    struct language *lua = state;
    struct walk *trial = pairing_spare_walk(lua->shared->pairing);
    struct walk_position inside = walk->position;
    const uint64_t sp = inside.registers.value[inside.machine->sp];
    inside.registers.pc = lua->bias + lua->build.evaluator.hot.start;
    inside.is_return_address = false;
    for (uint64_t cframe = (sp + 15) / 16 * 16; cframe < sp + MAX_SPILLS; cframe += 16) {
        const uint64_t address = memory_value(stack, cframe + LUA_CFRAME_L, WORD_SIZE);
        struct remote_object coroutine;
        inside.registers.value[inside.machine->sp] = cframe;
        if (!is_pointer(address) || !generated_leads_on(lua->process, &inside, stack, trial) ||
            !read_state(lua, address, &coroutine) ||
            (lua->process->is_thread_stopped && !is_current_call(&coroutine, cframe)))
            continue;
        lua->jit_address = walk->position.registers.pc - walk->position.is_return_address;
        lua->jit_frame = cframe;
        walk->position = inside;
        walk->count--;
        return GENERATED_STEPPED;
    }
    return GENERATED_UNKNOWN;
}

static enum added_frames finish(void *state, const struct runtime_sample *sample)
{
    /* The walk is made again, and sets it if this sample is on a trace. */
    ((struct language *)state)->jit_frame = 0;
    return language_finish(state, sample);
}

static void describe(void *state, struct buffer *out)
{
    const struct language *lua = state;
    buffer_printf(out, "LuaJIT %s: Lua frames with lines", (const char *)lua->build.layout);
}

static bool recognizes(const char *file_name)
{
    return text_after(file_name, "luajit") || text_after(file_name, "libluajit");
}

const struct runtime luajit_runtime = {
    .mapping_name = "[luajit]",
    .needs_stopped_thread = true,
    .create = language_create,
    .destroy = free,
    .recognizes = recognizes,
    .marks = (const char *const[]){"luaJIT_setmode", NULL},
    .attach = attach,
    .detach = language_detach,
    .describe = describe,
    .step = step,
    .finish = finish,
};
