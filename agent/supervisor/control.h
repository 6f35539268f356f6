/* A socket in the state directory, on which `run` answers its own user's `status` and `report`.
 *
 * Each connection is sent a struct agent_status. A byte in reply asks for the open window, and the
 * connection is closed once that is stored. */
#pragma once

#include "agent/shipping/outbox_parts.h"
#include "agent/supervisor/loop.h"

#define CONTROL_ENDING ".socket"
/* Rises with each change of the struct. */
#define AGENT_STATUS_VERSION 1

struct agent_status {
    uint32_t version;
    pid_t pid;
    int64_t uptime, cpu_ns, memory; /* the last two are of all its processes */
    int64_t frequency;              /* 0 while it rests */
    int64_t window_began;           /* Unix time; 0 likewise */
    uint64_t kept, lost;            /* samples of its finished windows */
    uint32_t keeps_history, backend_count;
    struct backend_status {
        char name[BACKEND_NAME_SIZE];
        struct backend_health health;
    } backends[MAX_BACKENDS];
};

struct control {
    struct loop *loop;
    void (*describe)(void *context, struct agent_status *status);
    void *context;

    int fd; /* starts as -1 */
    char *name;
    ino_t inode;
    ARRAY(struct control_client *) clients;
    bool wants_cut; /* for the caller to clear, with control_take_requests */
};

/* Call it with the target's lock held, and again whenever the file may have been removed. */
void control_listen(struct control *control, const struct state *state, const char *name);
/* `state` may be NULL, which leaves the file. */
void control_close(struct control *control, const struct state *state);
/* Before a cut: those who have asked so far now wait for it. */
void control_take_requests(struct control *control);
/* Tells them that all that was cut is stored. */
void control_release(struct control *control);

/* The other end. */

struct running_agent {
    int fd;
    bool has_answered; /* else `status` has only the pid */
    struct agent_status status;
};

typedef ARRAY(struct running_agent) running_agents;

/* Sets errno if the folder cannot be listed. */
bool control_find_agents(const char *state_dir, running_agents *agents);
void control_free_agents(running_agents *agents);
/* Has those that keep a history there store what they have sampled before this Unix time. */
void control_have_windows_stored(const char *state_dir, int64_t until);
