#include "agent/closer/early.h"

#include "agent/closer/convert.h"
#include "agent/closer/messages.h"
#include "compat/channel.h"

/* A smaller file has too little code for its DWARF to be slow, and is not worth the search. */
#define LEAST_FILE_SIZE ((off_t)(2 * MIB))

bool early_finds_slow_file(const struct symbolizer *symbolizer, const struct modules *modules)
{
    bool has_found = false;
    ARRAY_EACH (slot, modules->by_number) {
        struct module *module = *slot;
        if (!module || !module->is_usable || module->last_window != modules->window ||
            module->is_judged_for_naming || module->origin.status.st_size < LEAST_FILE_SIZE)
            continue;
        struct module_files only = module_files_of_one(module);
        struct symbolizer_files files = module_files_for_symbolizer(&only);
        module->is_judged_for_naming = true;
        hangs_take_in_hand(modules->access->hangs, module_file_id(module));
        module->is_slow_to_name =
            symbolizer_gains_by_early_start(symbolizer, &files, 0, module->path);
        hangs_put_down(modules->access->hangs);
        has_found |= module->is_slow_to_name;
    }
    return has_found;
}

bool early_fill_cache(const struct closer_job *job)
{
    int channel = job->channel;
    struct access access;
    closer_connect(&access, &channel, job->hangs);
    struct module_files module_files = {job->modules, &access};
    struct symbolizer_files files = module_files_for_symbolizer(&module_files);
    struct profile profile = {0};
    convert_slow_addresses(job->window, job->modules, job->names, &profile, &module_files.numbers);
    struct window_message message = {.kind = WINDOW_NAMED_EARLY};
    symbolizer_start_early(job->storage->symbolizer, &profile, &files, &message.symbolizer);
    channel_send(channel, &message, sizeof message, -1);
    profile_free(&profile);
    ARRAY_FREE(module_files.numbers);
    access_close(&access);
    return message.symbolizer.cache_misses;
}
