/* All that one request opens: where profiles, names and metrics are kept. */
#pragma once

#include "agent/closer/storage.h"
#include "agent/shipping/dispatch.h"
#include "agent/supervisor/request.h"

struct site {
    struct settings *settings;
    struct state state;
    struct storage storage;
    struct dispatch *dispatch;
    struct health *health;
};

/* Takes over the request's settings, even on failure. */
struct site *site_open(const struct capture_request *request, struct error *error);
void site_close(struct site *site);

/* The state directory and its folders may be removed, renamed or replaced at any time. These two
 * go by path, make again what is missing, and warn if they cannot. */
int site_open_folder(struct site *site, const char *name);
/* Each folder keeps the number of its descriptor. */
void site_reopen(struct site *site);

/* Opens the state directory. Without `is_needed`, a failure only leaves state->fd at -1. */
bool open_state_for(const struct settings *settings, bool is_needed, struct state *state,
                    struct error *error);
