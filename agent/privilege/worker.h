/* Child processes, and how they give up privilege. */
#pragma once

#include <sys/types.h>

#include "compat/error.h"

/* Whom workers run as. Started by an ordinary user, that user. */
struct worker_user {
    uid_t uid;
    gid_t gid;
};

enum worker_kind {
    WORKER_PARSER,  /* reads what profiled programs control; gets no network */
    WORKER_NETWORK, /* talks to servers */
};

/* With `name` NULL: the user "oldflame" if there is one, else "nobody". */
bool worker_user_find(const char *name, struct worker_user *user, struct error *error);

/* Like fork(). The child shows `title` in ps, dies with its parent, leaves Ctrl-C, SIGTERM and
 * SIGHUP to the supervisor, and cannot dump core. It has no secrets (see compat/secrets.h) and next
 * to no environment. It ends with worker_exit. */
pid_t worker_fork(const char *title);
/* For a worker that talks to the servers at these URLs. It keeps the sets of secrets that hold
 * them, and the variables for proxies and TLS. */
pid_t worker_fork_client(const char *title, const char *const *urls, size_t count);
/* Has all later workers blank these arguments, which end with NULL: those of a user's command. */
void worker_withhold_arguments(char **arguments);
NORETURN void worker_exit(int status);

/* Closes all descriptors but stderr and these. Entries of -1 are skipped. */
void worker_keep_only(const int *fds, size_t count);
/* Gives up root and all capabilities for good and enters the sandbox, or ends the process. */
void worker_confine(const struct worker_user *user, enum worker_kind kind);
