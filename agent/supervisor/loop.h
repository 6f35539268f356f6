/* Descriptors, timers and children, each with a callback. It knows nothing of profiles. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "compat/array.h"

typedef void loop_callback(void *context);

struct child_exit {
    pid_t pid;
    int wait_status;
    struct rusage usage;
};

/* Is told of every child, and picks out its own. */
typedef void child_callback(void *context, const struct child_exit *child);

struct loop_entry {
    void *context;
    loop_callback *callback; /* for the descriptor, or for the timer if that is -1 */
    int fd;
    int64_t due;
    child_callback *on_child_exit;
};

/* A zeroed one is empty. Callbacks may add and remove entries, but not step the loop. */
struct loop {
    ARRAY(struct loop_entry) entries;
};

void loop_free(struct loop *loop);

/* Calls back while `fd` is readable or closed. Replaces the watch with this callback and context;
 * -1 only removes it. */
void loop_watch(struct loop *loop, int fd, loop_callback *callback, void *context);
/* Calls back once, at a monotonic time. Replaces likewise; NEVER only removes. */
void loop_set_timer(struct loop *loop, int64_t due, loop_callback *callback, void *context);
void loop_watch_children(struct loop *loop, child_callback *callback, void *context);
/* Removes every entry with this context. */
void loop_forget(struct loop *loop, const void *context);

/* Runs the timers that are due, then waits for a descriptor, a timer or the monotonic deadline. */
void loop_step(struct loop *loop, int64_t deadline);
/* Call on SIGCHLD. */
void loop_reap_children(struct loop *loop);
