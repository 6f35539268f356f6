/* All that one request opens: where profiles, names and metrics are kept. */
#pragma once

#include "agent/closer/storage.h"
#include "agent/shipping/dispatch.h"
#include "agent/supervisor/request.h"

struct destinations {
    struct settings *settings;
    struct state state;
    struct storage storage;
    struct dispatch *dispatch;
    struct agent_metrics *agent_metrics;
};

/* Takes over the request's settings, even on failure. */
struct destinations *destinations_open(const struct capture_request *request, struct error *error);
void destinations_close(struct destinations *destinations);

/* The state directory and its folders may be removed, renamed or replaced at any time. These two
 * go by path, make again what is missing, and warn if they cannot. */
int destinations_open_folder(struct destinations *destinations, const char *name);
/* Each folder keeps the number of its descriptor. */
void destinations_reopen(struct destinations *destinations);

/* Opens the state directory. Without `is_needed`, a failure only leaves state->fd at -1. */
bool open_state_for(const struct settings *settings, bool is_needed, struct state *state,
                    struct error *error);
