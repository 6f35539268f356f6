#include "agent/supervisor/closings.h"

#include <fcntl.h>
#include <signal.h>

#include "agent/closer/messages.h"
#include "agent/privilege/output.h"
#include "compat/channel.h"
#include "compat/log.h"

/* More than a closer asks for, and too few to fill the channel of one that does not read. */
#define MAX_FOLDERS_GIVEN 64

struct closing {
    struct closings *owner;
    uint64_t number; /* 0 for a worker that names early */
    int channel;
    pid_t opener;
    struct output output;
    struct tally tally; /* as the sampler cut it */
    unsigned folders_given;
    bool is_stored, has_failed;
};

static void count_symbolizer(struct agent_metrics *agent_metrics,
                             const struct symbolizer_tally *symbolizer)
{
    static const char steps[] = "Files named from less than they hold, to stay within budget.";
    static const char cache[] = "Files looked up in the name cache.";
    agent_metrics_count(agent_metrics, "naming_steps", steps, "to", "symbols",
                        symbolizer->stepped_to_symbols);
    agent_metrics_count(agent_metrics, "naming_steps", steps, "to", "addresses",
                        symbolizer->stepped_to_addresses);
    agent_metrics_count(agent_metrics, "naming_cache", cache, "result", "hit",
                        symbolizer->cache_hits);
    agent_metrics_count(agent_metrics, "naming_cache", cache, "result", "miss",
                        symbolizer->cache_misses);
    agent_metrics_count(agent_metrics, "naming_cache", cache, "result", "damaged",
                        symbolizer->cache_damaged);
    agent_metrics_count(agent_metrics, "naming_crashes", "Times that a file crashed its namer.",
                        NULL, NULL, symbolizer->crashes);
}

static void count_as_lost(struct closing *closing, enum loss_reason reason)
{
    struct tally lost = {.excluded = closing->tally.excluded,
                         .surplus = closing->tally.surplus,
                         .throttles = closing->tally.throttles};
    memcpy(lost.lost, closing->tally.lost, sizeof lost.lost);
    lost.lost[reason] += closing->tally.kept;
    agent_metrics_add_window(closing->owner->shared->destinations->agent_metrics, &lost, NULL);
    closing->owner->has_failed = true;
}

static void take_stored(struct closing *closing, const struct window_message *message)
{
    struct closings *closings = closing->owner;
    struct destinations *destinations = closings->shared->destinations;
    struct error error;
    if (closing->output.path && !output_commit(&closing->output, message->output_errno, &error)) {
        log_warning("%s", error.text);
        closing->has_failed = true;
    }
    bool is_in_output = (closing->output.path || closings->viewer >= 0) && !closing->has_failed;
    output_close(&closing->output);
    closing->is_stored = true;
    tally_add(&closings->stored, &message->tally);
    if (is_in_output || message->copies.stored)
        agent_metrics_add_window(destinations->agent_metrics, &message->tally,
                                 &message->agent_metrics);
    else
        count_as_lost(closing, LOSS_NOT_STORED);
    closings->has_failed |= closing->has_failed || message->copies.failed;
    destinations_reopen(destinations); /* for the shippers and the metrics */
    count_symbolizer(destinations->agent_metrics, &message->symbolizer);
    closings->on_counted(closings->context);
}

static void end(struct closing *closing)
{
    struct closings *closings = closing->owner;
    if (!closing->is_stored) {
        log_warning("a window was lost, because its worker died or ran out of time");
        count_as_lost(closing, LOSS_WORKER_DIED);
        closings->on_counted(closings->context);
    }
    if (closing->opener > 0)
        kill(closing->opener, SIGKILL);
    output_close(&closing->output);
    loop_forget(&closings->shared->loop, closing);
    close_fd(&closing->channel);
    size_t left = 0;
    ARRAY_EACH (other, closings->open)
        if (*other != closing)
            closings->open.items[left++] = *other;
    closings->open.count = left;
    free(closing);
}

static bool give_folder(struct closing *closing, struct window_message *request)
{
    if (++closing->folders_given > MAX_FOLDERS_GIVEN)
        return false;
    request->folder_name[sizeof request->folder_name - 1] = '\0';
    AUTO_CLOSE int fd =
        destinations_open_folder(closing->owner->shared->destinations, request->folder_name);
    return channel_send(closing->channel, "", 1, fd);
}

/* Returns false once the worker has closed the channel. */
static bool take_message(struct closing *closing)
{
    struct closings *closings = closing->owner;
    struct window_message message = {0};
    AUTO_CLOSE int attached = -1;
    if (channel_receive(closing->channel, &message, sizeof message, &attached) <= 0)
        return false;
    if (message.kind == WINDOW_WANTS_OPENER && attached >= 0) {
        replace_opener(closings->shared, &closing->opener, attached, false);
    } else if (message.kind == WINDOW_WANTS_FOLDER) {
        return give_folder(closing, &message);
    } else if (message.kind == WINDOW_CUT) {
        closings->last_cut = MAX(closings->last_cut, closing->number);
        closing->tally = message.tally;
    } else if (message.kind == WINDOW_NAMED_EARLY) {
        count_symbolizer(closings->shared->destinations->agent_metrics, &message.symbolizer);
    } else if (message.kind == WINDOW_STORED && !closing->is_stored) {
        take_stored(closing, &message);
    }
    return true;
}

static void on_message(void *context)
{
    struct closing *closing = context;
    struct closings *closings = closing->owner;
    if (take_message(closing))
        return;
    const bool is_window = closing->number != 0;
    end(closing);
    if (is_window)
        closings->on_ended(closings->context);
}

static void on_child_exit(void *context, const struct child_exit *child)
{
    struct closing *closing = context;
    if (child->pid == closing->opener)
        closing->opener = 0;
}

static bool pipe_to_viewer(const struct closing *closing)
{
    int ends[2] = {-1, -1};
    bool is_open = pipe2(ends, O_CLOEXEC) == 0 &&
                   channel_send(closing->owner->viewer, "", 1, ends[0]) &&
                   channel_send(closing->channel, "", 1, ends[1]);
    close_fd(&ends[0]);
    close_fd(&ends[1]);
    return is_open;
}

static void watch(struct closing *closing)
{
    struct closings *closings = closing->owner;
    ARRAY_PUSH(closings->open, closing);
    loop_watch(&closings->shared->loop, closing->channel, on_message, closing);
    loop_watch_children(&closings->shared->loop, on_child_exit, closing);
}

int closings_begin(struct closings *closings, bool *has_output)
{
    int ends[2];
    closings->last_begun++;
    if (!channel_create(ends))
        return -1;
    struct closing *closing = NEW(struct closing);
    *closing = (struct closing){closings, closings->last_begun, ends[0]};
    const char *path = closings->shared->destinations->storage.output;
    struct error error;
    *has_output = path && output_begin(&closing->output, path, closings->reader_deadline, &error) &&
                  channel_send(closing->channel, "", 1, closing->output.file.fd);
    closing->has_failed = path && !*has_output;
    if (closing->has_failed) {
        log_warning("%s", error.text);
        output_close(&closing->output);
    }
    *has_output |= closings->viewer >= 0 && pipe_to_viewer(closing);
    watch(closing);
    return ends[1];
}

void closings_serve_early(struct closings *closings, int channel)
{
    struct closing *closing = NEW(struct closing);
    *closing = (struct closing){closings, 0, channel, .is_stored = true};
    watch(closing);
    /* It counts as the oldest, though its window may have been cut meanwhile. */
    struct closing **all = closings->open.items;
    memmove(all + 1, all, (closings->open.count - 1) * sizeof(struct closing *));
    all[0] = closing;
}

bool closings_await_cut(const struct closings *closings)
{
    return closings->last_cut < closings->last_begun && closings->open.count &&
           closings->open.items[closings->open.count - 1]->number == closings->last_begun;
}

bool closings_are_stored(const struct closings *closings)
{
    ARRAY_EACH (closing, closings->open)
        if (!(*closing)->is_stored)
            return false;
    return true;
}

void closings_give_up_newest(struct closings *closings)
{
    end(closings->open.items[closings->open.count - 1]);
}

void closings_give_up_oldest(struct closings *closings)
{
    end(closings->open.items[0]);
}

void closings_free(struct closings *closings)
{
    while (closings->open.count)
        closings_give_up_newest(closings);
    ARRAY_FREE(closings->open);
}
