/* The state directory. Its folders belong to the worker user, but only the supervisor can reach
 * them by path. Workers get descriptors, so other processes of their user are kept out. */
#pragma once

#include "agent/privilege/worker.h"

struct state {
    char *path;
    int fd; /* -1 if it could not be opened */
    struct worker_user user;
    bool is_open_to_others; /* it holds other files too, so we did not change its mode */
};

/* An open folder of the state directory. */
struct state_folder {
    const char *name;
    int fd;
};

/* For NULL: /var/lib/oldflame for root, else oldflame under XDG_STATE_HOME. Free it. */
char *state_path(const char *given);
/* Creates the directory if need be. With `path` NULL, the default one. Close it even on failure. */
bool state_open(struct state *state, const char *path, const struct worker_user *user,
                struct error *error);
/* Opens the path again, in case the directory was removed or replaced. On failure the old one stays
 * open. */
bool state_reopen(struct state *state, struct error *error);
void state_close(struct state *state);

/* Whether oldflame keeps a folder of this name there. */
bool is_state_folder_name(const char *name);
/* Opens one of those, creating it if need be, and gives it to the worker user; or returns -1. */
int state_open_folder(const struct state *state, const char *name, struct error *error);
/* Opens a file in it to take an flock on, or returns -1. */
int state_open_lock(const struct state *state, const char *name);
