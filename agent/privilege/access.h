/* The unprivileged end of protocol.h. Calls that return a descriptor return -1 on failure. */
#pragma once

#include "agent/privilege/hangs.h"
#include "agent/privilege/protocol.h"

struct access {
    /* Has an opener started on the other end of a new channel. */
    bool (*start_opener)(void *context, int channel);
    void *context;
    int channel;          /* -1 until first needed */
    int64_t paused_until; /* after an opener hung */
    struct hangs *hangs;  /* may be NULL */
    /* The caller and the opener are real-time threads, and no other is to get the CPU meanwhile. */
    bool keeps_cpu;
    uint32_t calls;
    number_list memory_fds; /* of the open readers */
};

void access_init(struct access *access, bool (*start_opener)(void *, int), void *context);
/* The kind of a worker's message to the supervisor that comes with a channel to serve. */
#define WANTS_OPENER 0
/* A `start_opener` that sends it. The context points to the worker's channel. */
bool ask_for_opener(void *channel, int opener_channel);
/* Memory readers that are still open read nothing from then on. */
void access_close(struct access *access);
/* Calls do this themselves. Do it first where children are to share the opener. */
bool access_connect(struct access *access);

int access_maps(struct access *access, pid_t tid);
bool access_stat(struct access *access, pid_t tid, struct task_stat *stat);
bool access_facts(struct access *access, pid_t tid, struct task_facts *facts);
/* 0 on failure. */
uint64_t access_robust_list(struct access *access, pid_t tid);
bool access_has_own_root(struct access *access, pid_t tid);
/* Maps the untouched pages from an address on, or for 0 those at the top of the first stack. */
bool access_fill_stack(struct access *access, pid_t tid, uint64_t address);
/* Appends the threads of a process, or for 0 all processes, in ascending order. */
void access_list(struct access *access, pid_t pid, number_list *tids);
bool access_wait(struct access *access, pid_t tid, struct task_wait *wait);
bool access_syscall_stack(struct access *access, pid_t tid, size_t most,
                          struct syscall_stack *stack);
/* Of up to MAX_BLOCKS_AT_ONCE blocks in a row. */
bool access_residency(struct access *access, pid_t tid, uint64_t address, size_t count,
                      struct residency *blocks);
int access_mapped(struct access *access, pid_t tid, const struct mapped_file *file,
                  const char *path);
int access_near(struct access *access, pid_t tid, int near_fd, const char *path);
int access_host(struct access *access, const char *path);
int access_jit_file(struct access *access, pid_t tid, const char *path);
int access_pdb(struct access *access, pid_t tid, const char *path);

/* Reads a process's memory, and never stops it or writes to it. */
struct memory_reader {
    struct access *access;
    pid_t tid;
    int fd;
};

struct memory_reader memory_reader_open(struct access *access, pid_t tid);
void memory_reader_close(struct memory_reader *reader);
/* Returns how many bytes could be read before the first hole. */
size_t memory_reader_read(const struct memory_reader *reader, uint64_t address, void *out,
                          size_t size);
