#include "symbolize/kallsyms.h"

#include "compat/text.h"

/* Symbols have no sizes here. One that nothing follows this closely ends the code around it. */
#define MAX_FUNCTION_SIZE (256 * KIB)
/* Somewhat less than the mean. Arrays that grow step by step are copied at each. */
#define USUAL_LINE_SIZE 36

enum {
    MODULE_NAME,
    MODULE_SIZE,
    MODULE_ADDRESS = 5,
    MODULE_FIELDS
};

struct boundary {
    uint64_t address;
    const char *name;   /* NULL where code only ends */
    const char *module; /* "[NAME]", or NULL */
    bool is_static;
};

typedef ARRAY(struct boundary) boundary_list;

static bool next_module(char **text, char *fields[MODULE_FIELDS])
{
    for (char *line; (line = strsep(text, "\n"));) {
        for (size_t i = 0; i < MODULE_FIELDS; i++)
            fields[i] = strsep(&line, " ");
        if (fields[MODULE_ADDRESS])
            return true;
    }
    return false;
}

uint64_t kallsyms_hash_modules(char *modules)
{
    uint64_t hash = 0;
    for (char *fields[MODULE_FIELDS]; next_module(&modules, fields);)
        hash = hash_mix(hash_mix(hash, hash_pair(strtoull(fields[MODULE_ADDRESS], NULL, 16),
                                                 strtoull(fields[MODULE_SIZE], NULL, 10))),
                        hash_bytes(fields[MODULE_NAME], strlen(fields[MODULE_NAME])));
    return hash;
}

static bool is_section_mark(const char *name)
{
    const char *tail = *name == '_' ? strstr(name, "text") : NULL;
    return tail && (strcmp(tail, "text_start") == 0 || strcmp(tail, "text_end") == 0 ||
                    strcmp(name, "_text") == 0 || strcmp(name, "_stext") == 0 ||
                    strcmp(name, "_etext") == 0 || strcmp(name, "_sinittext") == 0 ||
                    strcmp(name, "_einittext") == 0);
}

/* ADDRESS TYPE NAME, and for a module a tab and [MODULE]. */
static void add_line(char *line, boundary_list *boundaries)
{
    uint64_t address = strtoull(line, &line, 16);
    if (!address || strnlen(line, 4) < 4)
        return;
    char *module = line + 3;
    const char *name = strsep(&module, "\t");
    /* BPF programs come and go unseen, so a cached name for one could be another's. */
    bool is_function = strchr("tTwW", line[1]) && !is_section_mark(name) &&
                       !(module && strcmp(module, "[bpf]") == 0);
    ARRAY_PUSH(*boundaries,
               (struct boundary){address, is_function ? name : NULL, module, line[1] == 't'});
}

static int compare_boundaries(const void *left, const void *right)
{
    return COMPARE(((const struct boundary *)left)->address,
                   ((const struct boundary *)right)->address);
}

void kallsyms_parse(char *kallsyms, char *modules, struct symbol_list *list)
{
    boundary_list boundaries = {0};
    const size_t length = kallsyms ? strlen(kallsyms) : 0;
    ARRAY_RESERVE(boundaries, length / USUAL_LINE_SIZE);
    for (char *line; (line = strsep(&kallsyms, "\n"));)
        add_line(line, &boundaries);
    for (char *fields[MODULE_FIELDS]; next_module(&modules, fields);)
        ARRAY_PUSH(boundaries, (struct boundary){strtoull(fields[MODULE_ADDRESS], NULL, 16) +
                                                 strtoull(fields[MODULE_SIZE], NULL, 10)});
    ARRAY_SORT(boundaries, compare_boundaries);
    ARRAY_RESERVE(list->symbols, boundaries.count);
    buffer_reserve(&list->names, length / 3 * 2);
    const char *module = "";
    uint32_t source = 0;
    for (size_t i = 0, next = 0; i < boundaries.count; i++) {
        struct boundary here = boundaries.items[i];
        while (next < boundaries.count && boundaries.items[next].address <= here.address)
            next++;
        if (!here.name || next == boundaries.count)
            continue;
        uint64_t size = MIN(boundaries.items[next].address - here.address, MAX_FUNCTION_SIZE);
        if (here.module && strcmp(here.module, module) != 0)
            source = symbol_list_add_source(list, module = here.module);
        /* Each module has its own global symbols, and the list names no source files. */
        struct symbol symbol = {here.address, here.address + size,
                                .is_static = here.is_static || here.module,
                                .source = here.module ? source : 0};
        symbol_list_add(list, symbol, here.name, strlen(here.name), "");
    }
    ARRAY_FREE(boundaries);
    symbol_list_settle(list);
}
