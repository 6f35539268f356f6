#include "tests/fuzz/fuzz.h"

#include <stdio.h>

#define SEPARATOR "\n@@\n"

static ARRAY(void *) parts;

bool fuzz_run(const struct fuzz_target *target, const void *bytes, size_t size)
{
    if (size == 0)
        return false;
    struct cursor input = cursor_over(bytes, size);
    uint8_t mode = cursor_u8(&input);
    bool is_through = target->run(mode, &input);
    ARRAY_EACH (part, parts)
        free(*part);
    ARRAY_FREE(parts);
    return is_through;
}

static struct cursor copy_part(struct cursor *input, size_t padding)
{
    const uint8_t *end = memmem(input->at, input->left, SEPARATOR, strlen(SEPARATOR));
    size_t size = end ? (size_t)(end - input->at) : input->left;
    void *copy = memcpy(allocate(size + padding, 1), input->at, size);
    cursor_take(input, end ? size + strlen(SEPARATOR) : size);
    ARRAY_PUSH(parts, copy);
    return cursor_over(copy, size);
}

struct cursor next_part(struct cursor *input)
{
    return copy_part(input, 0);
}

char *next_text(struct cursor *input)
{
    return (char *)copy_part(input, 1).at;
}

void next_struct(struct cursor *input, void *out, size_t size)
{
    struct cursor part = next_part(input);
    memcpy(memset(out, 0, size), part.at, MIN(part.left, size));
}

void seed_begin(seed_list *seeds, uint8_t mode)
{
    struct buffer seed = {0};
    buffer_append(&seed, &mode, sizeof mode);
    ARRAY_PUSH(*seeds, seed);
}

void seed_part(seed_list *seeds, const void *bytes, size_t size)
{
    struct buffer *seed = &seeds->items[seeds->count - 1];
    buffer_append(seed, bytes, size);
    buffer_printf(seed, SEPARATOR);
}

void seed_text(seed_list *seeds, const char *text)
{
    seed_part(seeds, text, strlen(text));
}

void seeds_free(seed_list *seeds)
{
    ARRAY_EACH (seed, *seeds)
        buffer_free(seed);
    ARRAY_FREE(*seeds);
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this must hold: %s\n", file, line, condition);
    abort();
}
