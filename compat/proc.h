/* The formats of /proc and /sys. Parsers cut up the text that they are given. */
#pragma once

#include "compat/array.h"
#include "compat/perf/record.h"

#define TASK_NAME_SIZE 16
/* 60,000 mappings with long paths. */
#define MAX_MAPS_SIZE (32 * MIB)

struct maps_line {
    struct mmap_event mapping;
    bool is_readable, is_writable, is_executable;
};

/* Reads the next sound line of /proc/PID/maps, and moves *text past it. */
bool proc_next_mapping(char **text, struct maps_line *line);
/* Cuts off the kernel's " (deleted)". */
void proc_strip_deleted(char *path);

struct task_stat {
    char name[TASK_NAME_SIZE];
    char state;
    bool is_exiting; /* or a zombie */
    bool is_in_exec; /* its new program has yet to get its arguments and environment */
    pid_t parent;
    long threads;
    int64_t cpu_ns, children_cpu_ns; /* the second is of those that it has reaped */
    int64_t started_at;              /* in clock ticks since boot */
    int64_t resident_bytes;
    uint64_t stack_start;   /* 0 during exec, and to those who may not trace it */
    uint64_t stack_pointer; /* at its last system call; 0 from Linux 4.9 on */
    uint64_t pc;            /* where it last entered the kernel; likewise */
};

/* Of one thread. */
bool proc_read_stat(int proc_fd, pid_t tid, struct task_stat *stat);
/* Adds up all threads, which takes longer. */
bool proc_read_process_stat(int proc_fd, pid_t pid, struct task_stat *stat);

/* Of all CPUs since boot, in clock ticks. */
struct host_time {
    double busy, idle, iowait;
    double steal; /* the part of `busy` in which a hypervisor ran something else */
};

/* All 0 if it cannot be read. */
struct host_time proc_read_host_time(int proc_fd);

/* Where a blocked thread stands, as far as we may know. */
struct task_wait {
    uint64_t sp, pc;             /* in user mode, or 0 */
    char kernel_functions[2048]; /* innermost first, each ended by a newline */
};

/* False if it is running, could run, or has exited. */
bool proc_read_wait(int proc_fd, pid_t tid, struct task_wait *wait);

struct task_status {
    pid_t tgid;
    pid_t innermost_tgid; /* in its own PID namespace; 0 before Linux 4.1 */
    uid_t fsuid;
};

bool proc_read_status(int proc_fd, pid_t tid, struct task_status *status);

typedef ARRAY(int) number_list;

bool task_exists(pid_t tid);
/* In ascending order. */
bool proc_list_processes(int proc_fd, number_list *pids);
/* The threads of a process, in ascending order. */
bool proc_list_threads(int proc_fd, pid_t pid, number_list *tids);
/* Takes a list such as "0-3,8". */
bool parse_cpu_list(const char *text, number_list *cpus);
void list_online_cpus(number_list *cpus);

/* Whether /proc/PID/cgroup puts the process in or below `path`, in the hierarchy that has this
 * controller ("" for cgroup v2). */
bool cgroups_contain(const char *cgroups, const char *controller, const char *path);
bool is_in_first_pid_namespace(void);
/* Whether /proc/kallsyms shows this process the kernel's addresses. */
bool kallsyms_has_addresses(void);
