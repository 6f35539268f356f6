#include "runtimes/v8/heap.h"

#include "compat/text.h"

#define MAX_STRING_PARTS 16

/* A string's type, from src/objects/instance-type.h. */
enum {
    REPRESENTATION_MASK = 7,
    SEQUENTIAL = 0,
    CONS = 1,
    EXTERNAL = 2,
    SLICED = 3,
    THIN = 5,
    ONE_BYTE = 8,
    UNCACHED = 16,
};

static bool is_object(uint64_t value)
{
    return value & 1 && is_pointer(address_of(value));
}

/* The maps of what we read never move. */
int v8_type_of_map(struct v8 *v8, uint64_t map)
{
    if (!is_object(map))
        return V8_NO_TYPE;
    size_t slot = hash_mix(0, map) % KNOWN_MAPS;
    uint16_t type;
    if (v8->maps[slot].map == map)
        return v8->maps[slot].type;
    if (!remote_read(v8->process, address_of(map) + V8_MAP_INSTANCE_TYPE, &type, sizeof type))
        return V8_NO_TYPE;
    v8->maps[slot].map = map;
    return v8->maps[slot].type = type;
}

int v8_read(struct v8 *v8, uint64_t value, size_t size, struct remote_object *object)
{
    size = MIN(size, sizeof object->bytes);
    object->size = is_object(value)
                       ? remote_read_some(v8->process, address_of(value), object->bytes, size)
                       : 0;
    /* In a collection, one that has been moved has its new address in place of its map. */
    uint64_t moved = field_u64(object, 0);
    if (is_pointer(moved))
        object->size = remote_read_some(v8->process, moved, object->bytes, size);
    int type = v8_type_of_map(v8, field_u64(object, 0));
    object->size = type == V8_NO_TYPE ? 0 : object->size;
    return type;
}

uint64_t v8_field(const struct v8 *v8, uint64_t value, uint64_t offset)
{
    return is_object(value) ? remote_word(v8->process, address_of(value) + offset) : 0;
}

struct cursor v8_bytes(struct v8 *v8, uint64_t array)
{
    uint8_t *scratch = v8->shared->memory->scratch;
    size_t size = MIN((uint32_t)smi_value(v8_field(v8, array, V8_ARRAY_LENGTH)), V8_SCRATCH_SIZE);
    return cursor_over(
        scratch,
        size ? remote_read_some(v8->process, address_of(array) + V8_ARRAY_DATA, scratch, size) : 0);
}

/* Where a string is in two parts, this gives the first and sets *rest. */
static bool find_characters(struct v8 *v8, uint64_t string, struct v8_characters *found,
                            uint64_t *rest)
{
    struct remote_object object;
    uint64_t skipped = 0;
    *found = (struct v8_characters){.count = UINT32_MAX};
    for (int depth = 0; depth < MAX_STRING_PARTS; depth++) {
        int type = v8_read(v8, string, 4 * WORD_SIZE, &object);
        if (type == V8_NO_TYPE || type >= v8->layout.type.first_nonstring)
            return false;
        int representation = type & REPRESENTATION_MASK;
        found->count = MIN(found->count, field_u32(&object, V8_STRING_LENGTH));
        found->width = type & ONE_BYTE ? 1 : 2;
        if (representation == SEQUENTIAL || (representation == EXTERNAL && !(type & UNCACHED))) {
            found->address =
                (representation == EXTERNAL ? field_u64(&object, V8_EXTERNAL_STRING_DATA)
                                            : address_of(string) + V8_STRING_DATA) +
                skipped * found->width;
            return true;
        }
        if (representation == EXTERNAL)
            return false;
        if (representation == SLICED)
            skipped += (uint32_t)smi_value(field_u64(&object, V8_STRING_DATA + WORD_SIZE));
        if (representation == CONS && rest)
            *rest++ = field_u64(&object, V8_STRING_DATA + WORD_SIZE);
        string = field_u64(&object, V8_STRING_DATA);
    }
    return false;
}

bool v8_characters_of(struct v8 *v8, uint64_t string, struct v8_characters *characters)
{
    return find_characters(v8, string, characters, NULL);
}

static char *put_characters(struct v8 *v8, struct v8_characters characters, char *out,
                            const char *end)
{
    uint8_t bytes[2 * V8_TEXT_SIZE];
    size_t size = (size_t)MIN(characters.count, V8_TEXT_SIZE) * characters.width;
    struct cursor units = cursor_over(
        bytes, size ? remote_read_some(v8->process, characters.address, bytes, size) : 0);
    while (units.left >= characters.width && end - out > UTF8_LONGEST) {
        uint32_t character = characters.width == 1 ? cursor_u8(&units) : cursor_u16(&units);
        if (character >> 10 == 0xd800 >> 10)
            character = 0x10000 + ((character & 0x3ff) << 10) + (cursor_u16(&units) & 0x3ff);
        out = text_put_utf8(out, character);
    }
    return out;
}

bool v8_text(struct v8 *v8, uint64_t string, char out[V8_TEXT_SIZE])
{
    /* Those yet to be put, the next last. */
    uint64_t parts[2 * MAX_STRING_PARTS] = {string};
    char *at = out;
    size_t count = 1;
    bool is_sound = true;
    for (int done = 0; is_sound && count && count <= MAX_STRING_PARTS && done < MAX_STRING_PARTS;
         done++) {
        struct v8_characters characters;
        uint64_t part = parts[--count];
        memset(parts + count, 0, MAX_STRING_PARTS * sizeof *parts);
        is_sound = find_characters(v8, part, &characters, parts + count);
        while (count < COUNT_OF(parts) && parts[count])
            count++;
        if (is_sound)
            at = put_characters(v8, characters, at, out + V8_TEXT_SIZE);
    }
    *(is_sound ? at : out) = '\0';
    return is_sound;
}
