/* The command that `record` runs. It waits, forked, until the events are ready for it. */
#pragma once

#include <signal.h>

#include "compat/error.h"

struct command {
    pid_t pid; /* 0 if there is none */
    int channel;
    bool has_ended;
    int wait_status;
    int exec_errno;
};

/* The command gets this signal mask. With `spares_stdout`, what it prints goes to stderr. `preload`
 * is a library to go first in its LD_PRELOAD, or NULL. */
bool command_fork(struct command *command, char *const *arguments, const sigset_t *mask,
                  bool spares_stdout, const char *preload, struct error *error);
/* Lets it exec. */
bool command_release(struct command *command, const char *name, struct error *error);
/* One that was never released exits without running. */
void command_close(struct command *command);
/* As a shell would give it. */
int command_status(const struct command *command);
