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

/* A function to run in a child that has given up everything that it does not need. */
struct worker_job {
    const char *title; /* its name in ps */
    enum worker_kind kind;
    const struct worker_user *user; /* NULL to keep our privilege */
    const int *fds;                 /* those that stay open, besides stderr */
    size_t fd_count;
    bool keeps_all_fds;      /* for a child of a worker, which has only what it needs */
    const char *const *urls; /* for WORKER_NETWORK; see worker_fork_client */
    size_t url_count;
    void (*prepare)(void *context); /* optional: what it must do while it still has privilege */
    int (*run)(void *context);      /* returns the exit status */
};

/* Returns the child's pid, or -1 with errno set. */
pid_t worker_start(const struct worker_job *job, void *context);
/* Waits for its end, and returns the wait status. */
int worker_wait(pid_t worker);
/* Kills and reaps it. Does nothing for a pid of 0 or -1. */
void worker_kill(pid_t worker);

/* The steps of worker_start, for a shipper, which opens its lock and reads its credentials between
 * them. */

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
