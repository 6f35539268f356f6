/* The options that say what to sample, how, and when. */
#pragma once

#include <sys/types.h>

#include "agent/capture/event_kinds.h"
#include "agent/options/option.h"

#define MAX_PIDS 1024

enum unwind_mode {
    UNWIND_AUTO,
    UNWIND_DWARF,
    UNWIND_FRAME_POINTERS
};

enum syscall_stacks {
    SYSCALL_STACKS_AUTO,
    SYSCALL_STACKS_ON,
    SYSCALL_STACKS_OFF,
    SYSCALL_STACKS_AUTO_IN_RECORD, /* whose cost to the host ends with the capture */
};

struct pid_list {
    pid_t items[MAX_PIDS]; /* 0 stands for a name */
    size_t count;
    char names[1024]; /* each with a comma after it */
};

/* A duration or frequency of 0 was not given; the default depends on the command. */
struct capture_settings {
    struct pid_list pids;
    const char *cgroup;
    struct event_list events;
    int64_t frequency;
    enum unwind_mode unwind;
    enum syscall_stacks syscall_stacks;
    bool keeps_times, skips_runtimes, keeps_history;
    int64_t stack_size, ring_memory;
    int64_t duration, every, random_delay, deadline;
};

extern const struct option_group capture_options;

/* The rate of one of its events when -F is `frequency`. A budget of stacks is spent only while the
 * target is that busy, so beside other events it is ten times their rate. */
int64_t capture_rate_of(const struct capture_settings *capture, enum event_kind kind,
                        int64_t frequency);
/* -F where the user gave none, and `usual` is the default for CPU time. */
int64_t capture_default_frequency(const struct capture_settings *capture, int64_t usual);

bool capture_wants_syscall_stacks(const struct capture_settings *capture);

/* Whether the same events serve both. */
bool capture_samples_alike(const struct capture_settings *a, const struct capture_settings *b);
