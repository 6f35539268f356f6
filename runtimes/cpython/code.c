#include "runtimes/cpython/code.h"

#include "compat/text.h"
#include "runtimes/cpython/lines.h"
#include "runtimes/site_cache.h"

#define MAX_CACHE_SIZE (4 * MIB)
/* The code of a function whose table is longer has lines only as far as this goes. */
#define MAX_LINES_SIZE (64 * KIB)
#define MAX_BYTECODE_SIZE (64 * MIB)
/* Immortal objects have 2^32 - 1, which older extensions go on counting from. */
#define MAX_REFERENCES (UINT64_C(1) << 34)
/* From 3.14 the last two bytes of the count hold flags. */
#define COUNT_SIZE 6

void code_cache_clear(struct code_cache *cache)
{
    ARRAY_EACH (code, cache->all)
        free(*code);
    ARRAY_FREE(cache->all);
    index_free(&cache->index);
    index_free(&cache->bytecode_index);
    index_free(&cache->ended);
    cache->size = cache->ended_size = 0;
}

static void add_to_cache(struct code_cache *cache, struct python_code *code)
{
    uint32_t position = (uint32_t)cache->all.count;
    index_insert(&cache->index, hash_pair(code->serial, code->address), position);
    index_insert(&cache->bytecode_index, hash_pair(code->serial, code->bytecode), position);
    ARRAY_PUSH(cache->all, code);
    cache->size += code->size;
}

static bool has_ended(const struct code_cache *cache, uint64_t serial)
{
    INDEX_EACH_MATCH (match, &cache->ended, hash_pair(serial, 0))
        if (match.id == (uint32_t)serial)
            return true;
    return false;
}

void code_cache_forget_process(struct code_cache *cache, const struct python *python)
{
    if (!python->cached_size)
        return;
    index_insert(&cache->ended, hash_pair(python->serial, 0), (uint32_t)python->serial);
    cache->ended_size += python->cached_size;
    /* In batches, so that a stream of scripts does not pay for a large server's entries. */
    if (cache->ended_size < cache->size / 4)
        return;
    struct code_cache kept = {.generation = cache->generation, .sample = cache->sample};
    ARRAY_EACH (code, cache->all)
        if (!has_ended(cache, (*code)->serial) && !(*code)->is_replaced) {
            add_to_cache(&kept, *code);
            *code = NULL;
        }
    code_cache_clear(cache);
    *cache = kept;
}

void code_cache_next_sample(struct code_cache *cache, const struct frame_names *names)
{
    if (cache->size > MAX_CACHE_SIZE || cache->generation != names->generation)
        code_cache_clear(cache);
    cache->generation = names->generation;
    cache->sample++;
}

/* `out` takes TEXT_SIZE bytes. The state's bits are PyASCIIObject's, in unicodeobject.h. */
static bool read_text(const struct python *python, uint64_t address, char *out)
{
    enum {
        COMPACT = 1 << 5,
        ASCII = 1 << 6
    };
    const struct cpython_layout *layout = python->layout;
    uint8_t *object = python->shared->string_bytes;
    size_t size = remote_read_some(python->process, address, object, MAX_STRING_READ);
    if (size <= UNICODE_STATE(layout) + 1)
        return false;
    uint8_t state = layout->ascii_data ? object[UNICODE_STATE(layout)] : COMPACT | ASCII | 1 << 2;
    /* There `interned` has a byte of its own, in place of the first two bits. */
    if (layout->code.tlbc)
        state = (uint8_t)(object[UNICODE_STATE(layout) + 1] << 2);
    size_t width = state >> 2 & 7;
    size_t start = !layout->ascii_data ? layout->bytes_data
                   : state & ASCII     ? layout->ascii_data
                                       : layout->compact_data;
    size_t length =
        MIN(memory_value(&(struct memory){0, object, size}, OBJECT_SIZE(layout), WORD_SIZE),
            MAX_CHARACTERS);
    if (!(state & COMPACT) || (width != 1 && width != 2 && width != 4) ||
        start + length * width > size)
        return false;
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        memcpy(&character, object + start + i * width, width);
        if (state & ASCII)
            *out++ = (char)character;
        else
            out = text_put_utf8(out, character);
    }
    *out = '\0';
    return true;
}

/* By the type's name, since a program that embeds CPython may have moved the type's symbol. */
static bool is_code_type(struct python *python, uint64_t type)
{
    uint64_t name;
    char text[sizeof "code"];
    if (!python->code_type &&
        remote_read(python->process, type + TYPE_NAME(python->layout), &name, sizeof name) &&
        remote_read(python->process, name, text, sizeof text) &&
        memcmp(text, "code", sizeof text) == 0)
        python->code_type = type;
    return type && type == python->code_type;
}

/* No field that we read of a code object lies beyond its line table. */
static bool read_header(const struct python *python, uint64_t address, struct remote_object *header)
{
    return remote_object_read(python->process, address, python->layout->code.lines + WORD_SIZE,
                              header);
}

/* Tells a code object from another that has taken over its memory. */
static uint64_t fingerprint_of(const struct cpython_layout *layout,
                               const struct remote_object *header)
{
    const uint8_t pointers[] = {layout->object_head, layout->code.name, layout->code.file,
                                layout->code.lines, layout->code.constants};
    uint64_t hash = field_u32(header, layout->code.first_line);
    for (size_t i = 0; i < COUNT_OF(pointers); i++)
        hash = hash_mix(hash, field_u64(header, pointers[i]));
    return hash;
}

static bool read_size(const struct python *python, uint64_t object, uint64_t *size)
{
    return remote_read(python->process, object + OBJECT_SIZE(python->layout), size, sizeof *size);
}

static bool find_bytecode(const struct python *python, const struct remote_object *header,
                          struct python_code *code)
{
    const struct cpython_layout *layout = python->layout;
    if (layout->position_form == POSITION_POINTER) {
        code->bytecode = code->address + layout->code.bytecode;
        code->bytecode_size = 2 * field_u64(header, OBJECT_SIZE(layout));
        return true;
    }
    uint64_t bytes = field_u64(header, layout->code.bytecode);
    code->bytecode = bytes + layout->bytes_data;
    return read_size(python, bytes, &code->bytecode_size);
}

/* A freed object still points at its strings, whose memory may hold others by now. Its count of
 * references is then 0, or a link to the next free block (Objects/obmalloc.c). */
static bool is_still_alive(const struct python *python, const struct python_code *code)
{
    const struct cpython_layout *layout = python->layout;
    struct remote_object header;
    return read_header(python, code->address, &header) &&
           (layout->is_free_threaded ||
            field_of_size(&header, 0, COUNT_SIZE) - 1 < MAX_REFERENCES) &&
           fingerprint_of(layout, &header) == code->fingerprint;
}

static struct python_code *read_code(const struct python *python, uint64_t address,
                                     const struct remote_object *header)
{
    const struct cpython_layout *layout = python->layout;
    struct code_cache *cache = &python->shared->codes;
    struct python_code found = {.serial = python->serial,
                                .address = address,
                                .read_at = python->process->now,
                                .fingerprint = fingerprint_of(layout, header),
                                .first_line = field_u32(header, layout->code.first_line),
                                .offset = UINT64_MAX};
    char name[TEXT_SIZE];
    char file[TEXT_SIZE];
    uint64_t lines = field_u64(header, layout->code.lines);
    uint64_t lines_size;
    if (!read_text(python, field_u64(header, layout->code.name), name) ||
        !read_text(python, field_u64(header, layout->code.file), file) ||
        !find_bytecode(python, header, &found) || found.bytecode_size > MAX_BYTECODE_SIZE ||
        !read_size(python, lines, &lines_size) || !is_still_alive(python, &found))
        return NULL;
    /* 3.13 puts such a frame under each __init__ that it calls inline: _Py_InitCleanup, in
     * Python/specialize.c. */
    found.is_hidden = strcmp(file, "__init__") == 0;
    found.function = frame_names_add(python->process->names, name, file, found.first_line);
    /* Torn or hostile objects must not carry one sample far past the bound. */
    lines_size = cache->size > 2 * MAX_CACHE_SIZE ? 0 : MIN(lines_size, MAX_LINES_SIZE);
    struct python_code *code = allocate(1, sizeof *code + lines_size);
    *code = found;
    code->lines_size =
        remote_read_some(python->process, lines + layout->bytes_data, code->lines, lines_size);
    code->size = sizeof *code + lines_size;
    return code;
}

static bool needs_no_check(const struct python *python, const struct python_code *code,
                           uint64_t globals)
{
    const struct runtime_process *process = python->process;
    return code->checked_in == python->shared->codes.sample ||
           (globals && globals == code->globals && process->is_thread_stopped &&
            is_trusted_by_age(code->read_at, code->checked_at, process->now));
}

struct python_code *python_code_at(struct python *python, uint64_t address, uint64_t globals)
{
    const struct cpython_layout *layout = python->layout;
    struct code_cache *cache = &python->shared->codes;
    uint64_t hash = hash_pair(python->serial, address);
    struct python_code *code = NULL;
    uint32_t position = 0;
    INDEX_EACH_MATCH (match, &cache->index, hash) {
        struct python_code *cached = cache->all.items[match.id];
        if (cached->address == address && cached->serial == python->serial) {
            code = cached;
            position = match.id;
        }
    }
    if (code && needs_no_check(python, code, globals))
        return code;
    struct remote_object header;
    if (!read_header(python, address, &header) ||
        !is_code_type(python, field_u64(&header, OBJECT_TYPE(layout))))
        return NULL;
    if (!code || code->fingerprint != fingerprint_of(layout, &header)) {
        if (code) {
            code->is_replaced = true;
            index_remove(&cache->index, hash, position);
            index_remove(&cache->bytecode_index, hash_pair(code->serial, code->bytecode), position);
        }
        code = read_code(python, address, &header);
        if (!code)
            return NULL;
        add_to_cache(cache, code);
        python->cached_size += code->size;
    }
    code->checked_in = cache->sample;
    code->checked_at = python->process->now;
    code->globals = globals;
    return code;
}

struct python_code *python_code_by_bytecode(struct python *python, uint64_t bytecode,
                                            const struct evaluator_call *call)
{
    /* 3.10's compiler merges equal bytecode within a module (Python/compile.c). From 3.11 each
     * object holds its own. */
    const bool may_be_shared = python->layout->minor == 10;
    const struct code_cache *cache = &python->shared->codes;
    struct python_code *newest = NULL;
    INDEX_EACH_MATCH (match, &cache->bytecode_index, hash_pair(python->serial, bytecode)) {
        struct python_code *code = cache->all.items[match.id];
        if (code->bytecode == bytecode && code->serial == python->serial &&
            (!may_be_shared || evaluator_call_holds(call, code->address)) &&
            (!newest || code->checked_in > newest->checked_in))
            newest = code;
    }
    /* One that was first read after this sample may have taken over the memory since. */
    return newest && newest->read_at < python->process->taken_at &&
                   python_code_at(python, newest->address, 0) == newest
               ? newest
               : NULL;
}

uint32_t python_code_line(const struct python *python, struct python_code *code, uint64_t offset)
{
    if (offset >= code->bytecode_size)
        return code->first_line; /* it has yet to start */
    if (offset != code->offset)
        code->line =
            cpython_line_at(python->layout->line_form, cursor_over(code->lines, code->lines_size),
                            code->first_line, offset);
    code->offset = offset;
    return code->line;
}
