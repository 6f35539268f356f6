/* JavaScript frames from Node.js, by reading only. They lie on the native stack, and all keep a
 * frame pointer: see src/execution/frame-constants.h. */
#include "compat/text.h"
#include "runtimes/v8/code.h"
#include "runtimes/v8/functions.h"
#include "runtimes/v8/heap.h"
#include "runtimes/v8/scripts.h"
#include "unwind/functions.h"

/* The builtins are one stretch of a file, far longer than any other without CFI. */
#define LEAST_BUILTINS_SIZE (256 * KIB)
#define MAX_FRAME_SIZE MIB
/* What code without a frame of its own pushes at most. */
#define FRAMELESS_WORDS 8

/* In the data of a site in compiled code. */
enum {
    SHARED, /* 0 unless the code is optimized */
    FRAME_COUNT,
    MAY_LACK_CALLS,
};

static void *create(void)
{
    return NEW(struct v8_shared);
}

static enum attach_result attach(void *context, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    struct v8_shared *shared = context;
    struct v8_layout layout;
    enum attach_result result = v8_layout_read(process, file, &layout, error);
    if (result != ATTACH_DONE)
        return result;
    if (shared->process_count++ == 0)
        shared->memory = allocate_uninherited(sizeof *shared->memory);
    struct v8 *v8 = *state = NEW(struct v8);
    *v8 = (struct v8){shared, process, layout, ++shared->last_serial, file->bias};
    return ATTACH_DONE;
}

static void detach(void *state)
{
    struct v8_shared *shared = ((struct v8 *)state)->shared;
    free(state);
    assert(shared->process_count > 0);
    if (--shared->process_count > 0)
        return;
    scripts_clear(shared);
    release_uninherited(shared->memory, sizeof *shared->memory);
}

static void describe(void *state, struct buffer *out)
{
    const struct v8 *v8 = state;
    buffer_printf(out, "V8 %d.%d: JavaScript frames with lines", v8->layout.major,
                  v8->layout.minor);
}

static const struct code_range *code_at(const struct v8 *v8, uint64_t address)
{
    return v8->process->unwinder->find_code(v8->process->unwinder->context, address);
}

enum code_place_kind {
    IN_OTHER_CODE,
    IN_BUILTIN,
    IN_COMPILED_CODE,
};

/* V8 may map its builtins a second time, nearer to the compiled code. */
static enum code_place_kind kind_of(struct v8 *v8, uint64_t address)
{
    const struct code_range *code = code_at(v8, address);
    if (!code || !code->image)
        return code ? IN_COMPILED_CODE : IN_OTHER_CODE;
    const uint64_t own = address - code->bias;
    if (!code->image->has_generated_code)
        return IN_OTHER_CODE;
    if (!v8->builtins_end) {
        struct function_span gap = gap_without_cfi(code->image, own);
        if (gap.end - gap.start >= LEAST_BUILTINS_SIZE) {
            v8->builtins = gap.start;
            v8->builtins_end = gap.end;
        }
    }
    return own >= v8->builtins && own < v8->builtins_end ? IN_BUILTIN : IN_OTHER_CODE;
}

/* Sites are of one frame each. Those of inlined calls go by their depth. */
static size_t recall(struct v8 *v8, uint64_t address, struct frame *frames,
                     struct cached_site *first)
{
    const struct site_cache *sites = &v8->shared->memory->sites;
    for (size_t i = 0;; i++) {
        const struct cached_site *site =
            site_cache_find(sites, site_key(v8->process, v8->serial, address, i), v8->process->now);
        if (!site || site->data[FRAME_COUNT] > MAX_INLINED)
            return SIZE_MAX;
        *first = i ? *first : *site;
        frames[i] = site->frame;
        if (i + 1 >= first->data[FRAME_COUNT])
            return first->data[FRAME_COUNT];
    }
}

/* What compiled code tells by itself: all frames if it is optimized, and otherwise none. */
static size_t frames_of_code(struct v8 *v8, uint64_t address, struct frame *frames,
                             struct cached_site *site)
{
    size_t count = recall(v8, address, frames, site);
    if (count != SIZE_MAX)
        return count;
    struct v8_code code = {0};
    bool may_lack_calls = false;
    count = v8_find_code(v8, address, &code) && code.shared
                ? v8_frames_in_code(v8, &code, address, frames, &may_lack_calls)
                : 0;
    *site = (struct cached_site){
        .data = {[SHARED] = code.shared, [FRAME_COUNT] = count, [MAY_LACK_CALLS] = may_lack_calls},
        .read_at = v8->process->now};
    for (size_t i = 0; i < MAX(count, 1); i++) {
        site->key = site_key(v8->process, v8->serial, address, i);
        site->frame = count ? frames[i] : (struct frame){0};
        site_cache_put(&v8->shared->memory->sites, *site, v8->process->now);
    }
    return count;
}

/* A position on the stack, and the frame that its frame pointer leads to. */
struct v8_place {
    const struct memory *stack;
    uint64_t pc, sp, fp;
    bool is_return_address;
    enum code_place_kind kind;
};

/* 0 for a slot that has yet to be pushed. */
static uint64_t slot_of(const struct v8_place *place, uint64_t below)
{
    return place->fp - below >= place->sp ? memory_value(place->stack, place->fp - below, WORD_SIZE)
                                          : 0;
}

/* Others have a small number in place of a context. */
static bool is_function_frame(const struct v8_place *place)
{
    return slot_of(place, V8_FRAME_TYPE) & 1 && slot_of(place, V8_FRAME_FUNCTION) & 1;
}

static uint64_t shared_of_frame(const struct v8 *v8, const struct v8_place *place)
{
    return v8_field(v8, slot_of(place, V8_FRAME_FUNCTION), (uint64_t)v8->layout.function_shared);
}

static uint32_t position_in_frame(struct v8 *v8, const struct v8_place *place, uint64_t bytecode,
                                  uint64_t offset)
{
    struct v8_code code;
    const uint64_t address = place->pc - place->is_return_address;
    if (place->kind == IN_COMPILED_CODE && v8_find_code(v8, address, &code))
        return v8_position_in_baseline(v8, &code, bytecode, address);
    /* It counts from the array's tagged address. */
    return is_smi(offset)
               ? v8_position_in_bytecode(
                     v8, bytecode, (uint32_t)(smi_value(offset) + 1 - v8->layout.bytecode_data))
               : NO_POSITION;
}

/* Its data is the bytecode, or the code that was compiled from that. */
static bool has_own_bytecode(const struct v8 *v8, uint64_t shared, uint64_t bytecode)
{
    uint64_t data = v8_field(v8, shared, V8_SHARED_DATA);
    return data == bytecode ||
           v8_field(v8, data, (uint64_t)v8->layout.code_deoptimization) == bytecode;
}

/* Of a function that is interpreted, compiled without optimization, or built in. The collector
 * moves functions often, and their bytecode seldom, so in a late read that has to confirm the
 * function. False for a builtin that keeps its native frame. */
static bool frame_of_function(struct v8 *v8, const struct v8_place *place, struct frame *frame)
{
    struct site_cache *sites = &v8->shared->memory->sites;
    const uint64_t bytecode = slot_of(place, V8_FRAME_BYTECODE);
    const uint64_t offset = slot_of(place, V8_FRAME_OFFSET);
    struct cached_site site = {
        site_key(v8->process, v8->serial, bytecode, hash_pair(place->pc, offset))};
    const struct cached_site *known = site_cache_find(sites, site.key, v8->process->now);
    *frame = known ? known->frame : named_frame(RUNTIME_V8, NO_FUNCTION, 0);
    if (known)
        return true;
    struct remote_object object;
    const bool has_bytecode = v8_read(v8, bytecode, WORD_SIZE, &object) == v8->layout.type.bytecode;
    const uint64_t shared = shared_of_frame(v8, place);
    if (!v8->process->is_thread_stopped &&
        !(has_bytecode && has_own_bytecode(v8, shared, bytecode)))
        return has_bytecode;
    if (!v8_frame_of(v8, shared,
                     has_bytecode ? position_in_frame(v8, place, bytecode, offset) : NO_POSITION,
                     frame))
        return has_bytecode;
    site.frame = *frame;
    if (has_bytecode)
        site_cache_put(sites, site, v8->process->now);
    return true;
}

static bool follows_call(struct v8 *v8, uint64_t pc)
{
    uint8_t bytes[2 * WORD_SIZE];
    uint64_t target;
    const struct memory code = {pc - sizeof bytes, bytes, sizeof bytes};
    return kind_of(v8, pc - 1) != IN_OTHER_CODE &&
           remote_read(v8->process, code.address, bytes, sizeof bytes) &&
           machine_of_process(false)->call_before(&code, pc, &target) != NOT_A_CALL;
}

/* Whether the code at a place is that of the frame pointer's frame. Unoptimized code is taken to
 * be. */
static bool owns_frame(struct v8 *v8, const struct v8_place *place)
{
    struct frame frames[MAX_INLINED];
    struct cached_site site = {0};
    if (place->kind == IN_COMPILED_CODE)
        frames_of_code(v8, place->pc - place->is_return_address, frames, &site);
    return !site.data[SHARED] ||
           (is_function_frame(place) && shared_of_frame(v8, place) == site.data[SHARED]);
}

/* The innermost code may be on its way into or out of its frame, or need none. The return address
 * then lies near SP, and leads into the code that has the frame. */
static bool find_frameless_caller(struct v8 *v8, const struct v8_place *place,
                                  struct v8_place *caller)
{
    struct frame frames[MAX_INLINED];
    struct cached_site site = {0};
    if (place->kind == IN_COMPILED_CODE)
        frames_of_code(v8, place->pc, frames, &site);
    /* In a frame of optimized code, slots that are yet to be used hold old return addresses. */
    const uint64_t words = site.data[SHARED] ? (owns_frame(v8, place) ? 0 : 2) : FRAMELESS_WORDS;
    *caller = *place;
    caller->is_return_address = true;
    for (uint64_t slot = place->sp;
         slot < place->sp + words * WORD_SIZE && slot + V8_FRAME_TYPE < place->fp;
         slot += WORD_SIZE) {
        caller->pc = memory_value(place->stack, slot, WORD_SIZE);
        caller->sp = slot + WORD_SIZE;
        caller->kind = kind_of(v8, caller->pc - 1);
        if (follows_call(v8, caller->pc) && owns_frame(v8, caller))
            return true;
    }
    return false;
}

/* Puts the frames of a place in the walk, whose last frame is its native one. */
static void name_place(struct v8 *v8, const struct v8_place *place, bool has_frame,
                       struct walk *walk)
{
    struct frame frames[MAX_INLINED];
    struct cached_site site = {0};
    size_t count = 0;
    has_frame = has_frame && is_function_frame(place);
    /* The frames of stubs and of WebAssembly are marked, which spares the search for their code. */
    if (place->kind == IN_COMPILED_CODE && (has_frame || !place->is_return_address))
        count = frames_of_code(v8, place->pc - place->is_return_address, frames, &site);
    /* Compiled code that is read late may have been replaced. */
    if (count && !v8->process->is_thread_stopped && site.read_at > v8->process->taken_at &&
        !owns_frame(v8, place))
        count = 0;
    bool keeps_native = place->kind == IN_BUILTIN && !place->is_return_address;
    if (!count && has_frame && !site.data[SHARED])
        count = frame_of_function(v8, place, frames);
    if (!count || walk->count + count > MAX_FRAMES)
        return;
    walk->is_inferred |= site.data[MAY_LACK_CALLS] && place->is_return_address;
    walk->count -= !keeps_native;
    memcpy(walk->frames + walk->count, frames, count * sizeof *frames);
    walk->count += count;
}

static enum generated_step move_to(struct walk *walk, uint64_t pc, uint64_t sp, uint64_t fp)
{
    struct walk_position *at = &walk->position;
    at->is_return_address = true;
    at->registers.pc = pc;
    at->registers.known = 0;
    register_set(&at->registers, at->machine->sp, sp);
    register_set(&at->registers, at->machine->tracked[0], fp);
    return GENERATED_STEPPED;
}

static enum generated_step step(void *state, const struct memory *stack, struct walk *walk)
{
    struct v8 *v8 = state;
    const struct walk_position *at = &walk->position;
    const struct registers *registers = &at->registers;
    struct v8_place place = {stack,
                             registers->pc,
                             registers->value[at->machine->sp],
                             registers->value[at->machine->tracked[0]],
                             at->is_return_address,
                             kind_of(v8, registers->pc - at->is_return_address)};
    /* A perf map that the user has asked for keeps its say. */
    if (place.kind == IN_OTHER_CODE || !register_is_known(registers, at->machine->tracked[0]) ||
        place.fp - place.sp > MAX_FRAME_SIZE || place.fp % WORD_SIZE ||
        walk->frames[walk->count - 1].file == FIRST_RUNTIME_FILE + RUNTIME_JIT)
        return GENERATED_UNKNOWN;
    struct v8_place caller;
    if (!at->is_return_address && find_frameless_caller(v8, &place, &caller)) {
        name_place(v8, &place, false, walk);
        return move_to(walk, caller.pc, caller.sp, caller.fp);
    }
    uint64_t pc;
    if (!memory_read(stack, place.fp + WORD_SIZE, WORD_SIZE, &pc)) {
        walk->end = WALK_COPY_ENDED;
        return GENERATED_STOPPED;
    }
    name_place(v8, &place, true, walk);
    return move_to(walk, pc, place.fp + 2 * WORD_SIZE, memory_value(stack, place.fp, WORD_SIZE));
}

static bool recognizes(const char *file_name)
{
    return strcmp(file_name, "node") == 0 || text_after(file_name, "libnode.");
}

const struct runtime v8_runtime = {
    .mapping_name = "[v8js]",
    .needs_stopped_thread = true,
    .has_generated_code_in_file = true,
    .create = create,
    .destroy = free,
    .recognizes = recognizes,
    .marks = (const char *const[]){"napi_call_function", NULL},
    .attach = attach,
    .detach = detach,
    .describe = describe,
    .step = step,
};
