#include "agent/supervisor/site.h"

#include <fcntl.h>

#include "agent/commands/output.h"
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

static bool open_parts(struct site *site, struct error *error)
{
    const struct settings *settings = site->settings;
    bool has_backend = settings->shipping.backend_count > 0;
    bool has_destination = has_backend || settings->general.output;
    site->keeps_history =
        !has_destination && (settings->command == FOR_RUN || settings->capture.keeps_history);
    site->output =
        !has_destination && !site->keeps_history ? "oldflame.pb.gz" : settings->general.output;
    bool needs_state = has_backend || site->keeps_history || settings->health.metrics_file;
    if ((site->output && !output_check(site->output, error)) ||
        !open_state_for(settings, needs_state, &site->state, error))
        return false;
    site->outbox = outbox_open(&settings->shipping, &site->state, site->keeps_history, error);
    if (!site->outbox)
        return false;
    site->dispatch = dispatch_create(site->outbox);
    site->naming = naming_open(&settings->naming, &site->state, site->outbox);
    site->health = health_create(&settings->health, &site->state, site->outbox, error);
    return site->health != NULL;
}

struct site *site_open(struct settings *settings, struct error *error)
{
    struct site *site = NEW(struct site);
    *site = (struct site){.settings = settings, .state.fd = -1};
    if (open_parts(site, error))
        return site;
    site_close(site);
    return NULL;
}

void site_close(struct site *site)
{
    if (site->outbox) {
        dispatch_destroy(site->dispatch);
        naming_close(site->naming);
    }
    if (site->health) {
        health_write(site->health, 0);
        health_destroy(site->health);
    }
    if (site->outbox)
        outbox_close(site->outbox);
    state_close(&site->state);
    settings_destroy(site->settings);
    free(site);
}

size_t site_folders(const struct site *site, struct state_folder folders[SITE_MAX_DESCRIPTORS])
{
    size_t count = outbox_folders(site->outbox, folders);
    return count + naming_folders(site->naming, folders + count);
}

size_t site_descriptors(const struct site *site, int *fds)
{
    struct state_folder folders[SITE_MAX_DESCRIPTORS];
    size_t count = site_folders(site, folders);
    for (size_t i = 0; i < count; i++)
        fds[i] = folders[i].fd;
    return count;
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
    struct state_folder folders[SITE_MAX_DESCRIPTORS];
    for (size_t i = site_folders(site, folders); i-- > 0;) {
        AUTO_CLOSE int fd = site_open_folder(site, folders[i].name);
        if (fd >= 0)
            dup3(fd, folders[i].fd, O_CLOEXEC);
    }
}
