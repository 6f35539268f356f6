/* The privileged end of protocol.h. Each worker that asks gets an opener process of its own, so
 * one that hangs on a dead file system holds up nobody else. */
#pragma once

#include "agent/options/option.h"
#include "agent/privilege/worker.h"

struct opener_rights {
    int proc_fd;
    const struct text_list *debug_folders;
    struct worker_user user;               /* whose rights apply where a file's owner is unknown */
    bool reads_memory;                     /* only for the sampler, which sees stacks anyway */
    const struct text_list *command_lines; /* patterns; may be NULL */
};

/* Answers on `channel` until its other end is closed. */
void opener_serve(int channel, const struct opener_rights *rights);
/* Forks a process that does so. */
pid_t opener_start(int channel, const struct opener_rights *rights);
