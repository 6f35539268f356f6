#include "agent/tracking/go_module.h"

#include "agent/tracking/module.h"
#include "symbolize/go_table.h"

/* It borrows the module's ELF file. */
struct go_module {
    struct elf_file file;
    struct go_table table;
    bool has_table;
};

static const struct go_table *table_of(const struct image *image)
{
    struct module *module = image->context;
    struct go_module *go = module->go;
    if (!go) {
        go = module->go = NEW(struct go_module);
        go->file = (struct elf_file){.elf = image->elf, .fd = -1};
        go->has_table =
            gelf_getehdr(image->elf, &go->file.header) && go_table_open(&go->table, &go->file);
    }
    return go->has_table ? &go->table : NULL;
}

uint32_t go_module_frame_size(const struct image *image, uint64_t address)
{
    const struct go_table *table = table_of(image);
    struct go_function function;
    if (!table || !go_table_function_at(table, address, &function) || function.writes_sp)
        return 0;
    span_list sizes = {0};
    go_table_values(table, &function, function.sp_values, &sizes);
    const struct address_span *span = spans_find(&sizes, address);
    const uint32_t size = span ? span->value : 0;
    ARRAY_FREE(sizes);
    return size;
}

/* A signal handler's entry has the flag too, though the interrupted code lies beyond it. */
bool go_module_is_root(const struct image *image, uint64_t address)
{
    const struct go_table *table = table_of(image);
    struct go_function function;
    return table && go_table_function_at(table, address, &function) && function.is_top_frame &&
           !strstr(go_table_name(table, function.name), "sigtramp");
}

struct function_span go_module_function(const struct image *image, const char *name)
{
    const struct go_table *table = table_of(image);
    struct go_function function;
    return table && go_table_function_named(table, name, &function)
               ? (struct function_span){function.start, function.end}
               : (struct function_span){0};
}
