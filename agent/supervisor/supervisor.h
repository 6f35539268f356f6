/* The first process. It keeps the privilege, the events and the time, and starts all others. */
#pragma once

#include <signal.h>

#include "agent/capture/command.h"
#include "agent/capture/cpu_time.h"
#include "agent/commands/output.h"
#include "agent/sampler/job.h"

/* A target, its events, and the sampler that drains them. */
struct capture {
    struct target target;
    struct events events;
    struct cpu_time cpu_time;
    struct progress *progress;
    pid_t sampler, opener;
    int channel;
    int64_t restart_at;         /* monotonic, once the sampler has died */
    int64_t next_timer_restart; /* monotonic */
    int64_t next_cpu_check;     /* monotonic */
    int64_t began, began_unix;  /* the open window */
};

/* A window on its way to being stored. */
struct closing {
    int channel;
    pid_t opener;
    struct output output;
    struct tally tally;
    uint64_t number; /* rises from window to window */
    unsigned folders_given;
    bool is_stored, has_failed;
};

/* The CPU time of all our processes. */
struct meter {
    int64_t cpu_ns, read_at;
};

struct supervisor {
    struct site *site;
    int proc_fd, signal_fd, lock_fd;
    sigset_t original_mask;
    struct capture *capture; /* NULL while nothing is sampled */
    ARRAY(struct closing) closings;
    uint64_t last_ordered, last_cut; /* numbers of closings */
    struct hangs *hangs;
    struct command command;
    pid_t fetcher;
    int64_t next_dispatch;
    struct budget budget;
    struct meter meter;
    struct tally stored; /* of all windows so far */
    unsigned shortfalls_told;
    bool has_captured;

    int stop_signal;
    bool stop_came_from_terminal, wants_reload, has_failed;
};

/* Takes over the settings. Close it even on failure. */
bool supervisor_open(struct supervisor *supervisor, struct settings *settings, struct error *error);
void supervisor_close(struct supervisor *supervisor);

/* Handles whatever comes first: a signal, a child's message or end, or the monotonic deadline. */
void supervisor_step(struct supervisor *supervisor, int64_t deadline);
/* Steps until the workers of all cut windows have ended. False if the deadline came first. */
bool supervisor_await_closings(struct supervisor *supervisor, int64_t deadline);

/* Counts the window as lost, unless it is stored, and takes it off the list. */
void supervisor_end_closing(struct supervisor *supervisor, struct closing *closing);

/* Opens the events, which stay off. */
struct capture *capture_open(const struct supervisor *supervisor, const struct site *site,
                             struct error *error);
void capture_close(struct capture *capture);
/* Starts the sampler and the events, if they are not running, and makes it the present capture. */
void capture_begin(struct supervisor *supervisor, struct capture *capture);

enum cut {
    CUT_AND_GO_ON,
    CUT_AND_HAND_OVER, /* the events stay on, for a sampler with new settings */
    CUT_AND_STOP,
};

/* Ends the open window. Unless it goes on, returns once the sampler has left the rings. */
void capture_cut(struct supervisor *supervisor, enum cut how, int64_t naming_deadline);
/* For supervisor.c. Restarts a sampler and follows CPUs as they fall due, and says when to call
 * again. */
int64_t capture_tend(struct supervisor *supervisor);
void capture_lose_sampler(struct supervisor *supervisor, int wait_status);
