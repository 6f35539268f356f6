/* Java frames from HotSpot, by reading only. See docs/java.md. */
#include <inttypes.h>

#include "runtimes/hotspot/walk.h"

/* Two thirds of a JVM's share are for methods, blobs and sites, and the rest for copies of code. */
#define MOST_SHARE (24 * MIB)
#define LEAST_SHARE (3 * MIB / 2)
#define ALL_SHARES (96 * MIB)

static void *create(void)
{
    return NEW(struct hotspot);
}

static void destroy(void *shared)
{
    release_uninherited(((struct hotspot *)shared)->chunk, MAX_CHUNK_SIZE);
    free(shared);
}

static bool recognizes(const char *file_name)
{
    return strcmp(file_name, "libjvm.so") == 0;
}

static void clear_caches(struct jvm *jvm)
{
    sites_clear(&jvm->sites);
    blobs_clear(&jvm->blobs);
    methods_clear(&jvm->methods);
}

static void start_caches(struct jvm *jvm)
{
    struct frame_names *names = jvm->process->names;
    clear_caches(jvm);
    jvm->names_generation = names->generation;
    jvm->interpreter_function = frame_names_add(names, "Interpreter", "", 0);
    jvm->call_stub_function = frame_names_add(names, "call_stub", "", 0);
    jvm->enter_special_function = frame_names_add(names, CONTINUATION_CLASS ".enterSpecial",
                                                  "jdk/internal/vm/Continuation.java", 0);
}

static void detach(void *state)
{
    struct jvm *jvm = state;
    clear_caches(jvm);
    ARRAY_FREE(jvm->routines);
    ARRAY_FREE(jvm->interpreter.spans);
    assert(jvm->shared->jvm_count > 0);
    jvm->shared->jvm_count--;
    free(jvm);
}

static enum attach_result attach(void *shared, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    struct jvm *jvm = NEW(struct jvm);
    jvm->shared = shared;
    jvm->shared->jvm_count++;
    enum attach_result result = jvm_layout_read(process, file, &jvm->layout, &jvm->routines, error);
    if (result == ATTACH_DONE && !changes_init(&jvm->changes, process, &jvm->layout)) {
        error_set(error, "the code cache of this HotSpot of JDK %" PRIu64 " cannot be read",
                  jvm->layout.version);
        result = ATTACH_UNSUPPORTED;
    }
    if (result != ATTACH_DONE) {
        detach(jvm);
        return result;
    }
    jvm->process = process;
    jvm->call_stub_return = remote_word(process, jvm->layout.statics.call_stub_return);
    jvm->methods.changes = jvm->blobs.changes = &jvm->changes;
    jvm->sites = (struct jvm_sites){
        .blobs = &jvm->blobs, .methods = &jvm->methods, .routines = &jvm->routines};
    start_caches(jvm);
    changes_poll(&jvm->changes);
    *state = jvm;
    return ATTACH_DONE;
}

static void describe(void *state, struct buffer *out)
{
    const struct jvm *jvm = state;
    buffer_printf(out, "HotSpot of JDK %" PRIu64 ": Java frames with files and lines",
                  jvm->layout.version);
    if (!jvm->changes.unloaded_counter)
        buffer_printf(out, ", at a higher cost because of -XX:-UsePerfData");
}

/* Brings the caches up to date for the sample in hand. False if the address is not the JVM's. */
static bool prepare(struct jvm *jvm, uint64_t address)
{
    if (!heap_at(&jvm->changes, address))
        return false;
    size_t share = MIN(MAX(ALL_SHARES / jvm->shared->jvm_count, LEAST_SHARE), MOST_SHARE);
    jvm->blobs.most_bytes = share / 3;
    if (jvm->names_generation != jvm->process->names->generation ||
        jvm->methods.size + blobs_size(&jvm->blobs) + sites_size(&jvm->sites) > share / 3 * 2)
        start_caches(jvm);
    changes_poll(&jvm->changes);
    return true;
}

static enum generated_step step(void *jvm, const struct memory *stack, struct walk *walk)
{
    return prepare(jvm, walk->position.registers.pc) ? jvm_walk(jvm, stack, walk)
                                                     : GENERATED_UNKNOWN;
}

/* Names the addresses that came from the kernel's chain of frame pointers. Compiled Java keeps none
 * by default, so where the chain only lengthens a walk, it is cut at the first Java frame. */
static enum added_frames finish(void *jvm, const struct runtime_sample *sample)
{
    struct walk *walk = sample->walk;
    for (size_t i = 0; i < walk->count; i++) {
        if (walk->frames[i].file != FILE_ANONYMOUS || !prepare(jvm, walk->frames[i].address))
            continue;
        walk->frames[i] = jvm_name(jvm, walk->frames[i].address + (i > 0), i > 0);
        if (sample->start->machine) {
            walk->count = i + 1;
            walk->end = walk->end == WALK_ROOT ? WALK_COPY_ENDED : walk->end;
        }
    }
    return ADDED_FROM_SAMPLE;
}

const struct runtime hotspot_runtime = {
    .mapping_name = "[jvm]",
    .needs_stopped_thread = true,
    .create = create,
    .destroy = destroy,
    .recognizes = recognizes,
    .attach = attach,
    .detach = detach,
    .describe = describe,
    .step = step,
    .finish = finish,
};
