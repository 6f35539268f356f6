#include "agent/runtimes/cpython/code.h"

#include "agent/runtimes/cpython/lines.h"

#define MAX_CACHE_SIZE (4 * MIB)
/* The code of a function whose table is longer has lines only as far as this goes. */
#define MAX_LINES_SIZE (64 * KIB)
#define MAX_BYTECODE_SIZE (64 * MIB)
/* Immortal objects have 2^32 - 1, which older extensions go on counting from. */
#define MAX_REFERENCES (UINT64_C(1) << 34)
#define MAX_CHARACTERS ((size_t)255)
#define TEXT_SIZE (4 * MAX_CHARACTERS + 1)

/* One for all processes, so that one bound holds however many there are. */
static struct {
    ARRAY(struct python_code *) all;
    struct index index, bytecode_index;
    size_t size;
    uint64_t sample;
    uint32_t generation;
} cache;

void python_codes_free(void)
{
    ARRAY_EACH (code, cache.all)
        free(*code);
    ARRAY_FREE(cache.all);
    index_free(&cache.index);
    index_free(&cache.bytecode_index);
    cache.size = 0;
}

void python_codes_next_sample(const struct frame_names *names)
{
    if (cache.size > MAX_CACHE_SIZE || cache.generation != names->generation)
        python_codes_free();
    cache.generation = names->generation;
    cache.sample++;
}

static char *put_utf8(char *out, uint32_t character)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(leads[more] | character >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return out;
}

/* `out` takes TEXT_SIZE bytes. */
static bool read_text(const struct interpreter *interpreter, uint64_t address, char *out)
{
    enum {
        COMPACT = 1 << 5,
        ASCII = 1 << 6
    };
    const struct cpython_layout *layout = interpreter->layout;
    uint8_t object[MAX_HEADER_SIZE + TEXT_SIZE];
    size_t size = memory_reader_read(&interpreter->host->memory, address, object, sizeof object);
    if (size <= UNICODE_STATE)
        return false;
    uint8_t state = layout->ascii_data ? object[UNICODE_STATE] : COMPACT | ASCII | 1 << 2;
    size_t width = state >> 2 & 7;
    size_t start = !layout->ascii_data ? layout->bytes_data
                   : state & ASCII     ? layout->ascii_data
                                       : layout->compact_data;
    size_t length = LESSER(word_at(object, OBJECT_SIZE), MAX_CHARACTERS);
    if (!(state & COMPACT) || (width != 1 && width != 2 && width != 4) ||
        start + length * width > size)
        return false;
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        memcpy(&character, object + start + i * width, width);
        if (state & ASCII)
            *out++ = (char)character;
        else
            out = put_utf8(out, character);
    }
    *out = '\0';
    return true;
}

/* By the type's name, since a program that embeds CPython may have moved the type's symbol. */
static bool is_code_type(struct interpreter *interpreter, uint64_t type)
{
    uint64_t name;
    char text[sizeof "code"];
    if (!interpreter->code_type &&
        host_read(interpreter->host, type + TYPE_NAME, &name, sizeof name) &&
        host_read(interpreter->host, name, text, sizeof text) &&
        memcmp(text, "code", sizeof text) == 0)
        interpreter->code_type = type;
    return type && type == interpreter->code_type;
}

static uint64_t fingerprint_of(const struct cpython_layout *layout, const uint8_t *header)
{
    const uint8_t pointers[] = {OBJECT_SIZE, layout->code.name, layout->code.file,
                                layout->code.lines, layout->code.constants};
    uint64_t hash = (uint32_t)int_at(header, layout->code.first_line);
    for (size_t i = 0; i < COUNT_OF(pointers); i++)
        hash = hash_mix(hash, word_at(header, pointers[i]));
    return hash;
}

static bool read_size(const struct interpreter *interpreter, uint64_t object, uint64_t *size)
{
    return host_read(interpreter->host, object + OBJECT_SIZE, size, sizeof *size);
}

static bool find_bytecode(const struct interpreter *interpreter, const uint8_t *header,
                          struct python_code *code)
{
    const struct cpython_layout *layout = interpreter->layout;
    if (layout->position_form == POSITION_POINTER) {
        code->bytecode = code->address + layout->code.bytecode;
        code->bytecode_size = 2 * word_at(header, OBJECT_SIZE);
        return true;
    }
    uint64_t bytes = word_at(header, layout->code.bytecode);
    code->bytecode = bytes + layout->bytes_data;
    return read_size(interpreter, bytes, &code->bytecode_size);
}

/* A freed object still points at its strings, whose memory may hold others by now. Its count of
 * references is then 0, or a link to the next free block. */
static bool is_still_alive(const struct interpreter *interpreter, const struct python_code *code)
{
    const struct cpython_layout *layout = interpreter->layout;
    uint8_t header[MAX_HEADER_SIZE];
    return host_read(interpreter->host, code->address, header,
                     layout->code.lines + sizeof(uint64_t)) &&
           word_at(header, OBJECT_REFERENCES) - 1 < MAX_REFERENCES &&
           fingerprint_of(layout, header) == code->fingerprint;
}

static struct python_code *read_code(const struct interpreter *interpreter, uint64_t address,
                                     const uint8_t *header)
{
    const struct cpython_layout *layout = interpreter->layout;
    struct python_code found = {.interpreter = interpreter->serial,
                                .address = address,
                                .read_at = interpreter->host->now,
                                .fingerprint = fingerprint_of(layout, header),
                                .first_line = (uint32_t)int_at(header, layout->code.first_line),
                                .offset = UINT64_MAX};
    char name[TEXT_SIZE];
    char file[TEXT_SIZE];
    uint64_t lines = word_at(header, layout->code.lines);
    uint64_t lines_size;
    if (!read_text(interpreter, word_at(header, layout->code.name), name) ||
        !read_text(interpreter, word_at(header, layout->code.file), file) ||
        !find_bytecode(interpreter, header, &found) || found.bytecode_size > MAX_BYTECODE_SIZE ||
        !read_size(interpreter, lines, &lines_size) || !is_still_alive(interpreter, &found))
        return NULL;
    /* 3.13 puts such a frame under each __init__ that it calls inline. */
    found.is_hidden = strcmp(file, "__init__") == 0;
    found.function = frame_names_add(interpreter->host->names, name, file, found.first_line);
    /* Torn or hostile objects must not carry one sample far past the bound. */
    lines_size = cache.size > 2 * MAX_CACHE_SIZE ? 0 : LESSER(lines_size, MAX_LINES_SIZE);
    struct python_code *code = allocate(1, sizeof *code + lines_size);
    *code = found;
    code->lines_size = memory_reader_read(&interpreter->host->memory, lines + layout->bytes_data,
                                          code->lines, lines_size);
    cache.size += sizeof *code + lines_size;
    return code;
}

struct python_code *python_code_at(struct interpreter *interpreter, uint64_t address)
{
    const struct cpython_layout *layout = interpreter->layout;
    uint64_t hash = hash_pair(interpreter->serial, address);
    struct python_code *code = NULL;
    uint32_t position = 0;
    INDEX_EACH_MATCH (match, &cache.index, hash) {
        struct python_code *cached = cache.all.items[match.id];
        if (cached->address == address && cached->interpreter == interpreter->serial) {
            code = cached;
            position = match.id;
        }
    }
    if (code && code->checked_in == cache.sample)
        return code;
    uint8_t header[MAX_HEADER_SIZE];
    if (!host_read(interpreter->host, address, header, layout->code.lines + sizeof address) ||
        !is_code_type(interpreter, word_at(header, OBJECT_TYPE)))
        return NULL;
    if (!code || code->fingerprint != fingerprint_of(layout, header)) {
        if (code) {
            index_remove(&cache.index, hash, position);
            index_remove(&cache.bytecode_index, hash_pair(code->interpreter, code->bytecode),
                         position);
        }
        code = read_code(interpreter, address, header);
        if (!code)
            return NULL;
        index_insert(&cache.index, hash, (uint32_t)cache.all.count);
        index_insert(&cache.bytecode_index, hash_pair(code->interpreter, code->bytecode),
                     (uint32_t)cache.all.count);
        ARRAY_PUSH(cache.all, code);
    }
    code->checked_in = cache.sample;
    return code;
}

static bool is_among(uint64_t word, const uint64_t *words, size_t count)
{
    while (count--)
        if (words[count] == word)
            return true;
    return false;
}

struct python_code *python_code_by_bytecode(struct interpreter *interpreter, uint64_t bytecode,
                                            const uint64_t *words, size_t count)
{
    /* Its compiler merges equal bytecode within a module. From 3.11 each object holds its own. */
    const bool may_be_shared = interpreter->layout->minor == 10;
    struct python_code *newest = NULL;
    INDEX_EACH_MATCH (match, &cache.bytecode_index, hash_pair(interpreter->serial, bytecode)) {
        struct python_code *code = cache.all.items[match.id];
        if (code->bytecode == bytecode && code->interpreter == interpreter->serial &&
            (!may_be_shared || is_among(code->address, words, count)) &&
            (!newest || code->checked_in > newest->checked_in))
            newest = code;
    }
    /* One that was first read after this sample may have taken over the memory since. */
    return newest && newest->read_at < interpreter->host->taken_at &&
                   python_code_at(interpreter, newest->address) == newest
               ? newest
               : NULL;
}

uint32_t python_code_line(const struct interpreter *interpreter, struct python_code *code,
                          uint64_t offset)
{
    if (offset >= code->bytecode_size)
        return code->first_line; /* it has yet to start */
    if (offset != code->offset)
        code->line =
            cpython_line_at(interpreter->layout->line_form,
                            cursor_over(code->lines, code->lines_size), code->first_line, offset);
    code->offset = offset;
    return code->line;
}
