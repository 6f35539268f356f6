#include "agent/closer/closer.h"

#include <errno.h>
#include <malloc.h>
#include <sys/socket.h>

#include "agent/closer/convert.h"
#include "agent/closer/interrupts.h"
#include "agent/closer/messages.h"
#include "agent/closer/summary.h"
#include "compat/channel.h"
#include "compat/file.h"
#include "compat/log.h"
#include "compat/text.h"
#include "export/formats/pprof.h"
#include "export/report/formats.h"

struct closer {
    const struct modules *modules;
    struct access access;
    file_list files; /* by mapping */
};

static struct module *module_of(const struct closer *closer, uint32_t mapping)
{
    return mapping < closer->files.count
               ? modules_get(closer->modules, closer->files.items[mapping])
               : NULL;
}

static int open_mapped(void *context, uint32_t mapping)
{
    struct closer *closer = context;
    const struct module *module = module_of(closer, mapping);
    return module ? module_reopen(module, &closer->access) : -1;
}

static int open_near(void *context, uint32_t mapping, const char *path)
{
    struct closer *closer = context;
    const struct module *module = module_of(closer, mapping);
    return module ? module_open_near(module, &closer->access, path) : -1;
}

static int open_host(void *context, const char *path)
{
    return access_host(&((struct closer *)context)->access, path);
}

static const struct file_origin *origin_of(void *context, uint32_t mapping)
{
    const struct module *module = module_of(context, mapping);
    return module && module->was_found ? &module->origin : NULL;
}

static void note_hang(void *context, uint32_t mapping)
{
    struct closer *closer = context;
    const struct module *module = module_of(closer, mapping);
    if (module)
        hangs_add(closer->access.hangs, module_file_id(module));
}

static bool ask_for_opener(void *channel, int opener_channel)
{
    uint32_t kind = WINDOW_WANTS_OPENER;
    return channel_send(*(int *)channel, &kind, sizeof kind, opener_channel);
}

/* The descriptors that we inherited are as old as the sampler, and only the supervisor can reach
 * the folders by path. If it cannot, the old descriptor may still work. */
static void reopen_folder(void *channel, struct state_folder folder)
{
    struct window_message request = {.kind = WINDOW_WANTS_FOLDER};
    text_copy(request.folder_name, sizeof request.folder_name, folder.name);
    AUTO_CLOSE int fd = -1;
    char byte;
    if (channel_send(*(int *)channel, &request, sizeof request, -1))
        channel_receive(*(int *)channel, &byte, sizeof byte, &fd);
    if (fd >= 0)
        dup2(fd, folder.fd);
}

static void reopen_folders(const struct storage *storage, int channel)
{
    struct state_folder folders[MAX_STORAGE_FOLDERS];
    for (size_t i = storage_folders(storage, folders); i-- > 0;)
        reopen_folder(&channel, folders[i]);
}

static void store(const struct storage *storage, const struct profile *profile, int output,
                  int channel, struct window_message *message)
{
    AUTO_BUFFER struct buffer bytes = {0};
    pprof_encode(profile, &bytes);
    AUTO_BUFFER struct buffer page = {0};
    if (output >= 0 && is_page_name(storage->output))
        format_html_of_one(profile, &page);
    /* First, since a death between storing and reporting would count stored samples as lost. */
    health_measure(profile, &message->health);
    const struct buffer *written = page.size ? &page : &bytes;
    if (output >= 0 && !write_all(output, written->data, written->size))
        message->output_errno = errno;
    message->copies = outbox_put(storage->outbox, &bytes, profile->time_ns, profile->duration_ns,
                                 reopen_folder, &channel);
}

void close_window(const struct closer_job *job)
{
    const struct storage *storage = job->storage;
    int channel = job->channel;
    AUTO_CLOSE int output = -1;
    char byte;
    if (job->has_output)
        channel_receive(channel, &byte, sizeof byte, &output);
    struct closer closer = {.modules = job->modules};
    access_init(&closer.access, ask_for_opener, &channel);
    closer.access.hangs = job->hangs;
    access_connect(&closer.access);
    struct naming_files files = {&closer, open_mapped, open_near, open_host, note_hang, origin_of};
    count_interrupts(job, &files);
    struct window_message message = {.kind = WINDOW_STORED, .tally = job->window->tally};

    struct profile profile = {.time_ns = job->time_ns, .duration_ns = job->duration_ns};
    set_value_types(&profile, job->events, job->event_count);
    convert_window(job->window, closer.modules, job->names, &profile, &closer.files);
    AUTO_BUFFER struct buffer walk_ends = {0};
    if (log_shows(LOG_DETAILS))
        describe_walk_ends(job->window, closer.modules, &walk_ends);
    window_free(job->window);
    modules_rest(closer.modules);
    malloc_trim(0);

    reopen_folders(storage, channel);
    naming_name(storage->naming, &profile, &files, job->naming_deadline, &message.naming);
    job->on_named(job->context, &profile);
    labels_finish(job->describer->labels, &profile);
    note_tally(&profile, &message.tally);
    if (job->shows_summary)
        print_summary(&profile, &message.tally, &walk_ends);
    store(storage, &profile, output, channel, &message);
    close_fd(&output);
    channel_send(channel, &message, sizeof message, -1);

    naming_follow_up(storage->naming, &profile, &files);
    profile_free(&profile);
    ARRAY_FREE(closer.files);
    access_close(&closer.access);
    /* A namer that is stuck in the kernel would keep it open. */
    shutdown(channel, SHUT_RDWR);
}
