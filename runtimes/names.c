#include "runtimes/names.h"

#include <assert.h>

#include "compat/text.h"
#include "runtimes/runtime.h"

#define MAX_FUNCTIONS (1 << 18)
#define MAX_TEXT_SIZE (16 * MIB)
#define MAX_NAME_SIZE 512

void frame_names_free(struct frame_names *names)
{
    ARRAY_FREE(names->functions);
    index_free(&names->index);
    string_table_free(&names->strings);
    *names = (struct frame_names){.generation = names->generation + 1};
}

/* A small table is kept, which spares the runtimes reading the same names in every window. */
void frame_names_next_window(struct frame_names *names)
{
    if (names->functions.count > MAX_FUNCTIONS / 16 || names->text_size > MAX_TEXT_SIZE / 16)
        frame_names_free(names);
}

static uint32_t add_text(struct frame_names *names, const char *text)
{
    char cut[MAX_NAME_SIZE];
    text_copy(cut, sizeof cut, text);
    text_make_printable(cut);
    size_t before = string_table_count(&names->strings);
    uint32_t number = string_table_add(&names->strings, cut);
    names->text_size += number == before ? strlen(cut) + 1 : 0;
    return number;
}

uint32_t frame_names_add(struct frame_names *names, const char *name, const char *file,
                         uint32_t start_line)
{
    if (names->functions.count == MAX_FUNCTIONS || names->text_size > MAX_TEXT_SIZE)
        return NO_FUNCTION;
    struct named_function function = {.name = add_text(names, name), .start_line = start_line};
    function.file = add_text(names, file);
    uint64_t hash = hash_pair((uint64_t)function.name << 32 | function.file, start_line);
    INDEX_EACH_MATCH (match, &names->index, hash)
        if (memcmp(&names->functions.items[match.id], &function, sizeof function) == 0)
            return match.id;
    index_insert(&names->index, hash, (uint32_t)names->functions.count);
    ARRAY_PUSH(names->functions, function);
    return (uint32_t)names->functions.count - 1;
}

uint32_t frame_names_reserve(struct frame_names *names)
{
    if (names->functions.count == MAX_FUNCTIONS)
        return NO_FUNCTION;
    ARRAY_PUSH(names->functions, (struct named_function){0});
    return (uint32_t)names->functions.count - 1;
}

void frame_names_fill(struct frame_names *names, uint32_t reserved, uint32_t function)
{
    if (reserved == NO_FUNCTION || function == NO_FUNCTION)
        return;
    assert(reserved < names->functions.count && function < names->functions.count);
    names->functions.items[reserved] = names->functions.items[function];
}

const char *named_mapping(uint32_t file)
{
    uint32_t runtime = file - FIRST_RUNTIME_FILE;
    return runtime < RUNTIME_COUNT ? runtime_registry[runtime]->mapping_name : NULL;
}

const struct named_function *frame_names_get(const struct frame_names *names, uint64_t address)
{
    uint64_t number = (address >> LINE_BITS) - 1;
    return number < names->functions.count && names->functions.items[number].name
               ? &names->functions.items[number]
               : NULL;
}
