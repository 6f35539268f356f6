#include "agent/supervisor/destinations.h"

#include <fcntl.h>

#include "agent/privilege/output.h"
#include "compat/log.h"

bool open_state_for(const struct settings *settings, bool is_needed, struct state *state,
                    struct error *error)
{
    *state = (struct state){.fd = -1};
    struct worker_user user;
    if (!worker_user_find(settings->general.user, &user, error))
        return false;
    if (state_open(state, settings->general.state_dir, &user, error))
        return true;
    if (!is_needed)
        log_note("names will not be cached: %s", error->text);
    return !is_needed;
}

static bool open_parts(struct destinations *destinations, bool keeps_history, struct error *error)
{
    const struct settings *settings = destinations->settings;
    struct storage *storage = &destinations->storage;
    bool needs_state =
        settings->shipping.backend_count || keeps_history || settings->agent_metrics.metrics_file;
    if ((storage->output && !output_check(storage->output, error)) ||
        !open_state_for(settings, needs_state, &destinations->state, error))
        return false;
    storage->outbox = outbox_open(&settings->shipping, &destinations->state, keeps_history, error);
    if (!storage->outbox)
        return false;
    destinations->dispatch = dispatch_create(storage->outbox);
    storage->symbolizer =
        symbolizer_open(&settings->symbolizer, &destinations->state, storage->outbox);
    destinations->agent_metrics = agent_metrics_create(
        &settings->agent_metrics, &destinations->state, storage->outbox, error);
    return destinations->agent_metrics != NULL;
}

struct destinations *destinations_open(const struct capture_request *request, struct error *error)
{
    struct destinations *destinations = NEW(struct destinations);
    *destinations = (struct destinations){
        .settings = request->settings, .state.fd = -1, .storage.output = request->output};
    if (open_parts(destinations, request->keeps_history, error))
        return destinations;
    destinations_close(destinations);
    return NULL;
}

void destinations_close(struct destinations *destinations)
{
    if (destinations->storage.outbox) {
        dispatch_destroy(destinations->dispatch);
        symbolizer_close(destinations->storage.symbolizer);
    }
    if (destinations->agent_metrics) {
        agent_metrics_write(destinations->agent_metrics, 0);
        agent_metrics_destroy(destinations->agent_metrics);
    }
    if (destinations->storage.outbox)
        outbox_close(destinations->storage.outbox);
    state_close(&destinations->state);
    settings_destroy(destinations->settings);
    free(destinations);
}

int destinations_open_folder(struct destinations *destinations, const char *name)
{
    if (destinations->state.fd < 0 || !is_state_folder_name(name))
        return -1;
    struct error error;
    int fd = state_reopen(&destinations->state, &error)
                 ? state_open_folder(&destinations->state, name, &error)
                 : -1;
    if (fd < 0)
        log_warning("%s", error.text);
    return fd;
}

void destinations_reopen(struct destinations *destinations)
{
    struct state_folder folders[MAX_STORAGE_FOLDERS];
    for (size_t i = storage_folders(&destinations->storage, folders); i-- > 0;) {
        AUTO_CLOSE int fd = destinations_open_folder(destinations, folders[i].name);
        if (fd >= 0)
            dup3(fd, folders[i].fd, O_CLOEXEC);
    }
}
