#include "runtimes/hotspot/objects.h"

enum {
    MAX_FLAGS = 4096,
    MAX_FIELDS_SIZE = 2048,
    COMPACT_KLASS_SHIFT = 42, /* share/oops/markWord.hpp */
    ZGC_REMAPPED_SHIFT = 12,  /* share/gc/z/zAddress.hpp */
    /* share/oops/fieldInfo.hpp */
    FIELD_EXTRAS = 1 | 4 | 16, /* flags that each add a number */
};

static void read_flags(const struct jvm_changes *changes, struct object_format *format)
{
    const struct runtime_process *process = changes->process;
    const struct jvm_layout *layout = changes->layout;
    const struct {
        const char *name;
        bool *value;
    } wanted[] = {
        {"UseCompressedOops", &format->has_narrow_oops},
        {"UseCompressedClassPointers", &format->has_narrow_klasses},
        {"UseCompactObjectHeaders", &format->has_compact_headers},
        {"UseZGC", &format->uses_zgc},
        {"ZGenerational", &format->is_zgc_generational},
    };
    uint64_t flags = remote_word(process, layout->statics.flags);
    uint64_t count = MIN(remote_word(process, layout->statics.flag_count), MAX_FLAGS);
    for (uint64_t i = 0; i < count; i++) {
        struct remote_object flag;
        char name[32];
        if (!remote_object_read(process, flags + i * layout->flag.type_size, layout->flag.type_size,
                                &flag) ||
            !remote_string(process, field_u64(&flag, layout->flag.name), name, sizeof name))
            continue;
        for (size_t j = 0; j < COUNT_OF(wanted); j++)
            if (strcmp(name, wanted[j].name) == 0)
                *wanted[j].value =
                    (uint8_t)remote_word(process, field_u64(&flag, layout->flag.address));
    }
}

void object_format_read(const struct jvm_changes *changes, struct object_format *format)
{
    const struct runtime_process *process = changes->process;
    const struct jvm_layout *layout = changes->layout;
    *format = (struct object_format){
        .machine = layout->machine,
        .is_zgc_generational = true, /* the flag went with the other kind, in JDK 24 */
        .oop_base = remote_word(process, layout->statics.oop_base),
        .oop_shift = remote_word(process, layout->statics.oop_shift) & 31,
        .klass_base = remote_word(process, layout->statics.klass_base),
        .klass_shift = remote_word(process, layout->statics.klass_shift) & 31,
    };
    read_flags(changes, format);
}

uint64_t object_klass(const struct object_format *format, const struct remote_object *object)
{
    if (!format->has_narrow_klasses)
        return field_u64(object, WORD_SIZE);
    uint64_t narrow = format->has_compact_headers ? field_u64(object, 0) >> COMPACT_KLASS_SHIFT
                                                  : field_u32(object, WORD_SIZE);
    return format->klass_base + (narrow << format->klass_shift);
}

/* Generational ZGC keeps 16 bits of colour below the address. On x86-64 the address overlaps them
 * down to the one of the four Remapped bits that is set: see cpu/x86/gc/z/zAddress_x86.inline.hpp.
 */
static uint64_t without_colour(const struct jvm_machine *machine, uint64_t pointer)
{
    unsigned remapped = (pointer >> ZGC_REMAPPED_SHIFT & 15) | 8;
    return pointer >> (machine->elf_machine == EM_X86_64
                           ? ZGC_REMAPPED_SHIFT + 1 + __builtin_ctz(remapped)
                           : 16);
}

uint64_t object_reference(const struct object_format *format, const struct remote_object *object,
                          uint32_t offset)
{
    if (format->has_narrow_oops) {
        uint64_t narrow = field_u32(object, offset);
        return narrow ? format->oop_base + (narrow << format->oop_shift) : 0;
    }
    uint64_t pointer = field_u64(object, offset);
    return format->uses_zgc && format->is_zgc_generational
               ? without_colour(format->machine, pointer)
               : pointer;
}

/* The format is that of FieldInfoReader in share/oops/fieldInfo.inline.hpp. */
uint32_t klass_field_offset(const struct jvm_changes *changes, uint64_t klass, const char *name)
{
    const struct runtime_process *process = changes->process;
    const struct jvm_layout *layout = changes->layout;
    uint64_t constants = remote_word(process, klass + layout->klass.pool) + layout->pool.type_size;
    uint64_t array = remote_word(process, klass + layout->klass.fields);
    uint8_t bytes[MAX_FIELDS_SIZE];
    struct cursor fields =
        cursor_over(bytes, remote_read_some(process, array + sizeof(int32_t), bytes, sizeof bytes));
    uint32_t count = cursor_unsigned5(&fields, layout->version);
    cursor_unsigned5(&fields, layout->version); /* the count of injected ones, which come last */
    while (count-- && !fields.failed) {
        struct {
            uint32_t name, signature, offset, access, flags;
        } field;
        field.name = cursor_unsigned5(&fields, layout->version);
        field.signature = cursor_unsigned5(&fields, layout->version);
        field.offset = cursor_unsigned5(&fields, layout->version);
        field.access = cursor_unsigned5(&fields, layout->version);
        field.flags = cursor_unsigned5(&fields, layout->version);
        for (int extras = __builtin_popcount(field.flags & FIELD_EXTRAS); extras > 0; extras--)
            cursor_unsigned5(&fields, layout->version);
        char found[MAX_SYMBOL_SIZE];
        if (jvm_read_symbol(changes, remote_word(process, constants + field.name * WORD_SIZE),
                            found) &&
            strcmp(found, name) == 0)
            return field.offset;
    }
    return 0;
}
