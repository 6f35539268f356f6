/* All that one reading of the settings opens: where profiles, names and metrics are kept. */
#pragma once

#include "agent/naming/naming.h"
#include "agent/options/settings.h"
#include "agent/shipping/dispatch.h"

#define SITE_MAX_DESCRIPTORS 16

struct site {
    struct settings *settings;
    const char *output; /* NULL if profiles go only to the outbox */
    bool keeps_history;
    struct state state;
    struct outbox *outbox;
    struct dispatch *dispatch;
    struct naming *naming;
    struct health *health;
};

/* Takes over the settings, even on failure. */
struct site *site_open(struct settings *settings, struct error *error);
void site_close(struct site *site);
/* Lists what a sampler must keep open, and returns how many. */
size_t site_descriptors(const struct site *site, int *fds);
/* The same with their names. */
size_t site_folders(const struct site *site, struct state_folder folders[SITE_MAX_DESCRIPTORS]);

/* The state directory and its folders may be removed, renamed or replaced at any time. These two
 * go by path, make again what is missing, and warn if they cannot. */
int site_open_folder(struct site *site, const char *name);
/* Each folder keeps the number of its descriptor. */
void site_reopen(struct site *site);

/* Opens the state directory. Without `is_needed`, a failure only leaves state->fd at -1. */
bool open_state_for(const struct settings *settings, bool is_needed, struct state *state,
                    struct error *error);
