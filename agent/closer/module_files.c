#include "agent/closer/module_files.h"

static struct module *module_of(const struct module_files *files, uint32_t mapping)
{
    return mapping < files->numbers.count
               ? modules_get(files->modules, files->numbers.items[mapping])
               : NULL;
}

static int open_mapped(void *context, uint32_t mapping)
{
    const struct module_files *files = context;
    const struct module *module = module_of(files, mapping);
    return module ? module_reopen(module, files->access) : -1;
}

static int open_near(void *context, uint32_t mapping, const char *path)
{
    const struct module_files *files = context;
    const struct module *module = module_of(files, mapping);
    return module ? module_open_near(module, files->access, path) : -1;
}

static int open_host(void *context, const char *path)
{
    return access_host(((const struct module_files *)context)->access, path);
}

static const struct file_origin *origin_of(void *context, uint32_t mapping)
{
    const struct module *module = module_of(context, mapping);
    return module && module->was_found ? &module->origin : NULL;
}

static void note_hang(void *context, uint32_t mapping)
{
    const struct module_files *files = context;
    const struct module *module = module_of(files, mapping);
    if (module)
        hangs_add(files->access->hangs, module_file_id(module));
}

struct symbolizer_files module_files_for_symbolizer(struct module_files *files)
{
    return (struct symbolizer_files){files,     open_mapped, open_near,
                                     open_host, note_hang,   origin_of};
}

struct module_files module_files_of_one(const struct module *module)
{
    return (struct module_files){
        module->owner, module->owner->access, {.items = (uint32_t *)&module->number, .count = 1}};
}

static int open_debug_file(const void *symbolizer, const struct module *module)
{
    struct module_files only = module_files_of_one(module);
    struct symbolizer_files files = module_files_for_symbolizer(&only);
    return symbolizer_open_debug_file(symbolizer, &files, 0, module->path);
}

static int open_and_hold(void *context, uint32_t mapping, const char *path)
{
    int fd = open_near(context, mapping, path);
    if (fd >= 0)
        modules_hold(module_of(context, mapping), path, fd);
    return fd;
}

static void hold_debug_files(const void *symbolizer, const struct module *module)
{
    struct module_files only = module_files_of_one(module);
    struct symbolizer_files files = module_files_for_symbolizer(&only);
    files.open_near = open_and_hold;
    symbolizer_seek_debug_files(symbolizer, &files, 0, module->path);
}

struct debug_file_source debug_files_of(const struct symbolizer *symbolizer)
{
    return (struct debug_file_source){open_debug_file, hold_debug_files, symbolizer};
}
