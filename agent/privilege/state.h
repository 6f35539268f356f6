/* The state directory. Only its owner can enter it; workers reach their own folders in it through
 * descriptors, so other processes of the worker user cannot. */
#pragma once

#include "agent/privilege/worker.h"

struct state {
    char *path;
    int fd; /* -1 if it could not be opened */
    struct worker_user user;
};

/* /var/lib/oldflame for root, else oldflame under XDG_STATE_HOME. The caller frees it. */
char *state_default_path(void);
/* Creates the directory if need be. With `path` NULL, the default one. Close it even on failure. */
bool state_open(struct state *state, const char *path, const struct worker_user *user,
                struct error *error);
void state_close(struct state *state);
/* Opens a folder in it that belongs to the worker user, creating it if need be; or returns -1. */
int state_open_folder(const struct state *state, const char *name, struct error *error);
/* Opens a file in it to take an flock on, or returns -1. */
int state_open_lock(const struct state *state, const char *name);
