#include "runtimes/hotspot/changes.h"

#include "compat/clock.h"

#define MAX_COUNTERS_SIZE (2 * MIB)
#define MAX_SEGMENT_SHIFT 16
#define READ_BUDGET (16 * MIB)

/* The format of hsperfdata, which tools rely on and which is the same in every version. See
 * PerfDataPrologue and PerfDataEntry in share/runtime/perfMemory.hpp. */
enum {
    PROLOGUE_SIZE = 32,
    PROLOGUE_USED = 8,
    PROLOGUE_FIRST_ENTRY = 24,
    PROLOGUE_ENTRY_COUNT = 28,
    ENTRY_HEADER_SIZE = 20,
    ENTRY_NAME = 4,
    ENTRY_DATA = 16,
};

static bool add_heap(struct jvm_changes *changes, uint64_t address)
{
    const struct jvm_layout *layout = changes->layout;
    struct remote_object heap;
    remote_object_read(changes->process, address, layout->heap.type_size, &heap);
    struct code_heap *added = &changes->heaps[changes->heap_count++];
    *added = (struct code_heap){
        .address = address,
        .start = field_u64(&heap, layout->heap.memory + layout->heap.low),
        .end = field_u64(&heap, layout->heap.memory + layout->heap.high),
        .segment_map = field_u64(&heap, layout->heap.segment_map + layout->heap.low),
        .segment_shift = field_u32(&heap, layout->heap.segment_shift),
    };
    return added->start < added->end && added->segment_shift <= MAX_SEGMENT_SHIFT;
}

bool changes_init(struct jvm_changes *changes, const struct runtime_process *process,
                  const struct jvm_layout *layout)
{
    *changes = (struct jvm_changes){.process = process, .layout = layout};
    if (layout->statics.heap)
        return add_heap(changes, remote_word(process, layout->statics.heap));
    uint64_t array = remote_word(process, layout->statics.heaps);
    uint32_t count = (uint32_t)remote_word(process, array + layout->array.length);
    uint64_t items = remote_word(process, array + layout->array.data);
    bool is_sound = count > 0 && count <= MAX_HEAPS;
    for (size_t i = 0; is_sound && i < count; i++)
        is_sound = add_heap(changes, remote_word(process, items + i * WORD_SIZE));
    return is_sound;
}

static void search_counters(struct jvm_changes *changes, const struct memory *counters,
                            uint64_t entry)
{
    for (uint64_t size; (size = memory_value(counters, entry, 4)) >= ENTRY_HEADER_SIZE;
         entry += size) {
        struct cursor text =
            cursor_at(counters, entry + memory_value(counters, entry + ENTRY_NAME, 4));
        const char *name = cursor_string(&text);
        uint64_t data = entry + memory_value(counters, entry + ENTRY_DATA, 4);
        if (strcmp(name, "java.cls.unloadedClasses") == 0)
            changes->unloaded_counter = data;
        else if (strcmp(name, "java.cls.loadedClasses") == 0)
            changes->loaded_counter = data;
        else if (strcmp(name, "sun.ci.totalCompiles") == 0)
            changes->compiled_counter = data;
    }
}

/* A starting JVM adds counters as it goes. */
static void find_counters(struct jvm_changes *changes)
{
    uint64_t address = remote_word(changes->process, changes->layout->statics.counters);
    struct remote_object prologue;
    if (!remote_object_read(changes->process, address, PROLOGUE_SIZE, &prologue) ||
        field_u32(&prologue, PROLOGUE_ENTRY_COUNT) == changes->counters_seen)
        return;
    changes->counters_seen = field_u32(&prologue, PROLOGUE_ENTRY_COUNT);
    size_t size = MIN(field_u32(&prologue, PROLOGUE_USED), MAX_COUNTERS_SIZE);
    AUTO_FREE uint8_t *bytes = allocate(size + 1, 1);
    struct memory counters = {address, bytes,
                              remote_read_some(changes->process, address, bytes, size)};
    search_counters(changes, &counters, address + field_u32(&prologue, PROLOGUE_FIRST_ENTRY));
}

static void observe(struct watched *watched, uint64_t value)
{
    if (value != watched->value)
        *watched = (struct watched){value, watched->changes + 1, monotonic_ns()};
}

/* Allocating or freeing code changes the heap's own bookkeeping. The counters tell of a block that
 * was freed and taken again, which leaves that as it was. */
static uint64_t heap_state(const struct jvm_changes *changes, const struct code_heap *heap)
{
    struct remote_object object;
    if (!remote_object_read(changes->process, heap->address, changes->layout->heap.type_size,
                            &object))
        return 0;
    return hash_pair(hash_bytes(object.bytes, object.size),
                     hash_pair(changes->compiled, changes->unloaded.value));
}

int64_t changes_heap_unchanged_since(const struct jvm_changes *changes,
                                     const struct code_heap *heap)
{
    return heap_state(changes, heap) == heap->state.value ? heap->state.unchanged_since
                                                          : monotonic_ns();
}

void changes_poll_classes(struct jvm_changes *changes)
{
    observe(&changes->unloaded, remote_word(changes->process, changes->unloaded_counter));
}

/* Without the counter, every poll must be taken for a change. */
static uint64_t count_or_guess(const struct jvm_changes *changes, uint64_t counter)
{
    return counter ? remote_word(changes->process, counter) : (uint64_t)changes->polled_at;
}

void changes_poll(struct jvm_changes *changes)
{
    const struct runtime_process *process = changes->process;
    /* The JVM frees nothing that a thread has on its stack. */
    changes->sample_time =
        process->is_thread_stopped ? process->now + NS_PER_SECOND : process->taken_at;
    changes->read_budget = READ_BUDGET;
    if (changes->polled_at >= MAX(process->taken_at, process->now))
        return;
    changes->polled_at = monotonic_ns();
    uint8_t can_redefine;
    changes->is_readable =
        remote_read(process, changes->layout->statics.can_redefine, &can_redefine, 1);
    if (!changes->is_readable)
        return;
    if (!changes->compiled_counter)
        find_counters(changes);
    changes_poll_classes(changes);
    /* An agent's redefinitions free methods without unloading, and the next class may reuse them.
     */
    if (can_redefine || !changes->unloaded_counter)
        observe(&changes->redefined, count_or_guess(changes, changes->loaded_counter));
    changes->compiled = count_or_guess(changes, changes->compiled_counter);
    for (size_t i = 0; i < changes->heap_count; i++)
        observe(&changes->heaps[i].state, heap_state(changes, &changes->heaps[i]));
}
