/* How the floors above hear of what happens to processes. */
#pragma once

#include "compat/array.h"

struct process;
struct address_space;
struct task;

/* Each function may be NULL. */
struct process_observer {
    void *context;
    /* A new process, not a thread. `time` is the record's. */
    void (*on_fork)(void *context, struct task *child, uint64_t time);
    /* Its mappings are still those of the old program. */
    void (*on_exec)(void *context, struct process *process);
    /* Of its main thread. On RHEL 6 an exec looks like no more than this. */
    void (*on_rename)(void *context, struct process *process);
    /* After the mapping was added. */
    void (*on_map)(void *context, struct task *task, const char *path);
    /* Its last sample has been taken in, and it is about to be freed. */
    void (*on_exit)(void *context, struct process *process);
    /* Records were lost, and any of the above with them. Its mappings have just been emptied. */
    void (*on_loss)(void *context, struct task *task, const struct address_space *before);
};

typedef ARRAY(struct process_observer) observer_list;

#define NOTIFY_OBSERVERS(observers, event, ...)                                                    \
    do {                                                                                           \
        ARRAY_EACH (observer, observers)                                                           \
            if (observer->event)                                                                   \
                observer->event(observer->context, __VA_ARGS__);                                   \
    } while (0)
