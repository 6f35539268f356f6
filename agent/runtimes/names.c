#include "agent/runtimes/names.h"

#include "compat/text.h"

#define MAX_FUNCTIONS (1 << 18)
#define MAX_TEXT_SIZE (16 * MIB)
#define MAX_NAME_SIZE 512
#define UNKNOWN_FUNCTION "[unknown]"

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
    struct profile_function function = {.name = add_text(names, name), .start_line = start_line};
    function.filename = add_text(names, file);
    uint64_t hash = hash_bytes(&function, sizeof function);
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
    ARRAY_PUSH(names->functions, (struct profile_function){0});
    return (uint32_t)names->functions.count - 1;
}

void frame_names_fill(struct frame_names *names, uint32_t reserved, uint32_t function)
{
    if (reserved != NO_FUNCTION && function != NO_FUNCTION)
        names->functions.items[reserved] = names->functions.items[function];
}

const char *named_mapping(uint32_t file)
{
    return file == FILE_JVM       ? MAPPING_JVM
           : file == FILE_CPYTHON ? MAPPING_CPYTHON
           : file == FILE_JIT     ? MAPPING_JIT
                                  : NULL;
}

void frame_names_locate(const struct frame_names *names, uint64_t address, struct profile *profile,
                        uint32_t location)
{
    uint64_t number = (address >> LINE_BITS) - 1;
    if (number >= names->functions.count || !names->functions.items[number].name) {
        profile_set_name(profile, location, UNKNOWN_FUNCTION);
        profile->locations.items[location].is_placeholder = true;
        return;
    }
    struct profile_function function = names->functions.items[number];
    function.name = function.system_name =
        profile_string(profile, string_table_get(&names->strings, function.name));
    function.filename =
        profile_string(profile, string_table_get(&names->strings, function.filename));
    struct profile_line line = {profile_function(profile, function), address & MAX_LINE};
    profile_set_lines(profile, location, &line, 1);
}
