/* Threads and processes, as they were at the time of the record in hand. */
#pragma once

#include "agent/labels/labels.h"
#include "agent/tracking/address_space.h"
#include "agent/tracking/observer.h"
#include "agent/tracking/process_context.h"

/* Where a process runs and for whom. One that we cannot read borrows its parent's. */
struct origin {
    uint32_t users;
    uid_t uid;
    char *cgroups, *otel_service_name;
    uint64_t command_lines;
};

struct process {
    pid_t pid;
    uint32_t users;
    struct process *parent; /* NULL if we did not see the fork */
    uint32_t ancestors;
    struct address_space *space;
    uint32_t losses_seen;
    bool is_in_exec;        /* its new program has yet to be sampled in user code */
    bool is_target;         /* named by -p, or started by one that is */
    bool has_known_descent; /* /proc has been asked whether it is the target's */
    struct process_context context;

    const observer_list *observers;
    /* The observers' own, and zeros at first. A number is space->files_mapped as last searched. */
    struct hosted_process *hosted;
    struct traced *traced;
    uint32_t files_seen_by_runtimes, files_seen_by_spans;
    bool has_filled_stack;
    uint8_t cut_samples; /* counted only up to a few */

    char name[TASK_NAME_SIZE];
    char *executable;
    struct origin *origin;
    int64_t origin_read_at; /* monotonic; 0 unless all of it was read of this program */
    int64_t described_at;   /* monotonic; 0 until the next two are set */
    bool is_admitted;
    struct process_labels labels;
    uint32_t version; /* rises with each change that samples' labels would show */
};

struct task {
    pid_t tid;
    uint32_t position;
    struct process *process;
    char name[TASK_NAME_SIZE];
    uint64_t robust_list;     /* 0 until asked for */
    uint64_t forked_at;       /* the time of its FORK record, or 0 */
    uint64_t stack_filled_at; /* the last gap that was read */
    bool is_named, has_exited, is_gone;
    uint8_t clock_samples; /* these two are the CPU recorder's */
    bool has_fast_sample;
    /* The window's number for its labels, and when that held. */
    uint32_t label_set, label_set_window, label_set_version;
};

struct tasks {
    ARRAY(struct task *) all;
    struct index index;
    number_list exited;
    observer_list observers;
};

void tasks_free(struct tasks *tasks);
struct task *tasks_find(const struct tasks *tasks, pid_t tid);
/* Adds the task, and its process, if they were running before we began. */
struct task *tasks_get(struct tasks *tasks, pid_t pid, pid_t tid);

void tasks_fork(struct tasks *tasks, const struct perf_record *record);
void tasks_rename(struct tasks *tasks, const struct perf_record *record);
void tasks_exit(struct tasks *tasks, const struct perf_record *record);

/* Samples still come after a task's EXIT record. One that no longer exists before a drain has none
 * left after it, so call the first before draining and the second afterwards. With `checks_all`,
 * this also finds those whose EXIT was lost. */
void tasks_mark_gone(struct tasks *tasks, bool checks_all);
void tasks_remove_gone(struct tasks *tasks);

/* What get_robust_list says of it, or 0. */
uint64_t task_robust_list(struct task *task, struct access *access);

void origin_release(struct origin *origin);
/* Keeps a process past the end of its tasks. */
struct process *process_hold(struct process *process);
void process_release(struct process *process);
