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

static bool open_parts(struct site *site, bool keeps_history, struct error *error)
{
    const struct settings *settings = site->settings;
    struct storage *storage = &site->storage;
    bool needs_state =
        settings->shipping.backend_count || keeps_history || settings->health.metrics_file;
    if ((storage->output && !output_check(storage->output, error)) ||
        !open_state_for(settings, needs_state, &site->state, error))
        return false;
    storage->outbox = outbox_open(&settings->shipping, &site->state, keeps_history, error);
    if (!storage->outbox)
        return false;
    site->dispatch = dispatch_create(storage->outbox);
    storage->naming = naming_open(&settings->naming, &site->state, storage->outbox);
    site->health = health_create(&settings->health, &site->state, storage->outbox, error);
    return site->health != NULL;
}

struct site *site_open(const struct capture_request *request, struct error *error)
{
    struct site *site = NEW(struct site);
    *site = (struct site){
        .settings = request->settings, .state.fd = -1, .storage.output = request->output};
    if (open_parts(site, request->keeps_history, error))
        return site;
    site_close(site);
    return NULL;
}

void site_close(struct site *site)
{
    if (site->storage.outbox) {
        dispatch_destroy(site->dispatch);
        naming_close(site->storage.naming);
    }
    if (site->health) {
        health_write(site->health, 0);
        health_destroy(site->health);
    }
    if (site->storage.outbox)
        outbox_close(site->storage.outbox);
    state_close(&site->state);
    settings_destroy(site->settings);
    free(site);
}

int site_open_folder(struct site *site, const char *name)
{
    if (site->state.fd < 0 || !is_state_folder_name(name))
        return -1;
    struct error error;
    int fd =
        state_reopen(&site->state, &error) ? state_open_folder(&site->state, name, &error) : -1;
    if (fd < 0)
        log_warning("%s", error.text);
    return fd;
}

void site_reopen(struct site *site)
{
    struct state_folder folders[MAX_STORAGE_FOLDERS];
    for (size_t i = storage_folders(&site->storage, folders); i-- > 0;) {
        AUTO_CLOSE int fd = site_open_folder(site, folders[i].name);
        if (fd >= 0)
            dup3(fd, folders[i].fd, O_CLOEXEC);
    }
}
