#include "agent/closer/closer.h"

#include <errno.h>
#include <malloc.h>
#include <sys/socket.h>

#include "agent/closer/convert.h"
#include "agent/closer/interrupts.h"
#include "agent/closer/messages.h"
#include "agent/closer/seconds.h"
#include "agent/closer/summary.h"
#include "compat/channel.h"
#include "compat/file.h"
#include "compat/log.h"
#include "compat/text.h"
#include "export/formats/pprof.h"
#include "export/report/formats.h"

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
    if (output >= 0 && storage->output && is_page_name(storage->output))
        format_html_of_one(profile, &page);
    /* First, since a death between storing and reporting would count stored samples as lost. */
    window_metrics_measure(profile, &message->agent_metrics);
    const struct buffer *written = page.size ? &page : &bytes;
    if (output >= 0 && !write_all(output, written->data, written->size))
        message->output_errno = errno;
    message->copies = outbox_put(storage->outbox, &bytes, profile->time_ns, profile->duration_ns,
                                 reopen_folder, &channel);
}

void closer_connect(struct access *access, int *channel, struct hangs *hangs)
{
    access_init(access, ask_for_opener, channel);
    access->hangs = hangs;
    access_connect(access);
}

void close_window(const struct closer_job *job)
{
    const struct storage *storage = job->storage;
    int channel = job->channel;
    AUTO_CLOSE int output = -1;
    char byte;
    if (job->has_output)
        channel_receive(channel, &byte, sizeof byte, &output);
    struct access access;
    closer_connect(&access, &channel, job->hangs);
    struct module_files module_files = {job->modules, &access};
    struct symbolizer_files files = module_files_for_symbolizer(&module_files);
    count_interrupts(job, &files);
    window_free_indexes(job->window);
    struct window_message message = {.kind = WINDOW_STORED, .tally = job->window->tally};

    struct profile profile = {.time_ns = job->time_ns, .duration_ns = job->duration_ns};
    struct columns columns = set_value_types(&profile, job->events);
    convert_window(job->window, job->modules, job->names, &columns, &profile,
                   &module_files.numbers);
    AUTO_BUFFER struct buffer walk_ends = {0};
    if (log_shows(LOG_DETAILS))
        describe_walk_ends(job->window, job->modules, &walk_ends);
    window_free(job->window);
    modules_rest(job->modules);
    malloc_trim(0);

    reopen_folders(storage, channel);
    symbolizer_name_profile(storage->symbolizer, &profile, &files, job->symbolizer_deadline,
                            &message.symbolizer);
    job->on_named(job->context, &profile);
    labels_finish(job->describer->labels, job->trigger, &profile);
    bound_seconds(&profile);
    note_tally(&profile, &message.tally);
    if (job->shows_summary)
        print_summary(&profile, &message.tally, &walk_ends);
    store(storage, &profile, output, channel, &message);
    close_fd(&output);
    channel_send(channel, &message, sizeof message, -1);

    symbolizer_follow_up(storage->symbolizer, &profile, &files);
    profile_free(&profile);
    ARRAY_FREE(module_files.numbers);
    access_close(&access);
    /* A namer that is stuck in the kernel would keep it open. */
    shutdown(channel, SHUT_RDWR);
}
