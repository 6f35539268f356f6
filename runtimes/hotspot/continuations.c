#include "runtimes/hotspot/continuations.h"

enum {
    MAX_SUBCLASSING = 2,
    OBJECT_START_SIZE = 128,
};

static bool read_start(const struct jvm_changes *changes, uint64_t address,
                       struct remote_object *object)
{
    object->size = is_pointer(address) ? remote_read_some(changes->process, address, object->bytes,
                                                          OBJECT_START_SIZE)
                                       : 0;
    return object->size > 0;
}

static bool has_name(const struct jvm_changes *changes, uint64_t klass, const char *wanted)
{
    char name[MAX_SYMBOL_SIZE];
    uint64_t symbol = remote_word(changes->process, klass + changes->layout->klass.name);
    return jvm_read_symbol(changes, symbol, name) && strcmp(name, wanted) == 0;
}

static bool learn_continuation(struct continuations *known, const struct jvm_changes *changes,
                               uint64_t klass)
{
    uint64_t base = klass;
    for (int depth = 0; !has_name(changes, base, "jdk/internal/vm/Continuation"); depth++) {
        if (depth == MAX_SUBCLASSING)
            return false;
        base = remote_word(changes->process, base + changes->layout->klass.super);
    }
    known->tail = klass_field_offset(changes, base, "tail");
    known->continuation_klass = known->tail ? klass : 0;
    return known->tail;
}

uint64_t continuation_tail(struct continuations *known, const struct jvm_changes *changes,
                           uint64_t address)
{
    struct remote_object object;
    if (!read_start(changes, address, &object))
        return 0;
    if (!known->format.machine)
        object_format_read(changes, &known->format);
    uint64_t klass = object_klass(&known->format, &object);
    return (klass && klass == known->continuation_klass) ||
                   learn_continuation(known, changes, klass)
               ? object_reference(&known->format, &object, known->tail)
               : 0;
}

static bool learn_chunk(struct continuations *known, const struct jvm_changes *changes,
                        uint64_t klass)
{
    if (!has_name(changes, klass, "jdk/internal/vm/StackChunk"))
        return false;
    known->parent = klass_field_offset(changes, klass, "parent");
    known->size = klass_field_offset(changes, klass, "size");
    known->sp = klass_field_offset(changes, klass, "sp");
    known->bottom = klass_field_offset(changes, klass, "bottom");
    known->arguments = klass_field_offset(changes, klass, "argsize");
    /* The size of an instance, with flags in its low bits. */
    known->stack =
        (uint32_t)remote_word(changes->process, klass + changes->layout->klass.layout_helper) & ~7U;
    bool is_whole =
        known->parent && known->size && known->sp && (known->bottom || known->arguments);
    known->chunk_klass = is_whole ? klass : 0;
    return is_whole;
}

bool stack_chunk_read(struct continuations *known, struct jvm_changes *changes, uint64_t address,
                      uint8_t room[MAX_CHUNK_SIZE], struct stack_chunk *chunk)
{
    struct remote_object object;
    if (!read_start(changes, address, &object))
        return false;
    uint64_t klass = object_klass(&known->format, &object);
    if ((!klass || klass != known->chunk_klass) && !learn_chunk(known, changes, klass))
        return false;
    uint32_t bottom = known->bottom
                          ? field_u32(&object, known->bottom)
                          : field_u32(&object, known->size) - field_u32(&object, known->arguments);
    chunk->parent = object_reference(&known->format, &object, known->parent);
    chunk->sp = address + known->stack + field_u32(&object, known->sp) * WORD_SIZE;
    chunk->end = address + known->stack + bottom * WORD_SIZE;
    if (chunk->sp >= chunk->end)
        return true;
    uint64_t start = chunk->sp - 2 * WORD_SIZE;
    size_t size = MIN(chunk->end - start, MAX_CHUNK_SIZE);
    chunk->stack = (struct memory){start, room, size};
    return changes_spend(changes, size) && remote_read(changes->process, start, room, size);
}
