#include "agent/closer/early.h"

#include "agent/closer/convert.h"
#include "agent/closer/messages.h"
#include "compat/channel.h"

/* A smaller file has too little code for its DWARF to be slow, and is not worth the search. */
#define LEAST_FILE_SIZE ((off_t)(2 * MIB))

static bool is_large_and_sampled(const struct module *module)
{
    return module && module->is_usable && module->last_window == module->owner->window &&
           module->origin.status.st_size >= LEAST_FILE_SIZE;
}

bool early_notices_large_file(const struct modules *modules)
{
    bool has_found = false;
    ARRAY_EACH (module, modules->by_number) {
        if (is_large_and_sampled(*module) && !(*module)->is_noticed_for_naming)
            has_found = (*module)->is_noticed_for_naming = true;
    }
    return has_found;
}

static bool mark_slow_files(const struct closer_job *job, struct access *access)
{
    bool has_found = false;
    ARRAY_EACH (slot, job->modules->by_number) {
        struct module *module = *slot;
        if (!is_large_and_sampled(module))
            continue;
        struct module_files only = module_files_of_one(module);
        only.access = access;
        struct symbolizer_files files = module_files_for_symbolizer(&only);
        module->is_slow_to_name =
            symbolizer_gains_by_early_start(job->storage->symbolizer, &files, 0, module->path);
        has_found |= module->is_slow_to_name;
    }
    return has_found;
}

static bool name_slow_files(const struct closer_job *job, struct access *access)
{
    struct module_files module_files = {job->modules, access};
    struct symbolizer_files files = module_files_for_symbolizer(&module_files);
    struct profile profile = {0};
    convert_slow_addresses(job->window, job->modules, job->names, &profile, &module_files.numbers);
    struct window_message message = {.kind = WINDOW_NAMED_EARLY};
    symbolizer_start_early(job->storage->symbolizer, &profile, &files, &message.symbolizer);
    channel_send(job->channel, &message, sizeof message, -1);
    profile_free(&profile);
    ARRAY_FREE(module_files.numbers);
    return message.symbolizer.cache_misses;
}

bool early_fill_cache(const struct closer_job *job)
{
    int channel = job->channel;
    struct access access;
    closer_connect(&access, &channel, job->hangs);
    bool has_read = mark_slow_files(job, &access) && name_slow_files(job, &access);
    access_close(&access);
    return has_read;
}
