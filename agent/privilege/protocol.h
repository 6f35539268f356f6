/* What a worker may ask of an opener: the whole of what is done with privilege on its behalf. */
#pragma once

#include <limits.h>

#include "compat/pagemap.h"
#include "compat/proc.h"

enum request_kind {
    REQUEST_MAPS,         /* -> /proc/TID/maps */
    REQUEST_MAPS_RELAYED, /* -> a pipe that carries the same */
    REQUEST_NAME,         /* -> struct task_stat */
    REQUEST_FACTS,        /* -> struct task_facts */
    REQUEST_MAPPED,       /* -> the ELF file, span log or heap log that a mapping shows */
    REQUEST_NEAR,         /* -> an ELF file by path, with the rights of the attached file's owner */
    REQUEST_HOST,         /* -> the kernel's symbols, or an ELF file in a debug folder */
    REQUEST_MEMORY,       /* -> /proc/TID/mem, for reading */
    REQUEST_ROBUST,       /* -> the address of the thread's list of robust futexes */
    REQUEST_READ,         /* -> the bytes from `start` to `end`, where that file is no use */
    REQUEST_JIT,          /* -> the jitdump at a path, or without one the perf map */
    REQUEST_PDB,          /* -> a portable PDB by path, with the rights of the task's user */
    REQUEST_OWN_ROOT,     /* -> success, if the task sees other files than we do */
    REQUEST_STACK_FILLED, /* -> nothing; a part of the thread's stack has been read */
    REQUEST_LIST,         /* -> the process's threads, or for 0 the processes, above `start` */
    REQUEST_WAIT,         /* -> struct task_wait, if the thread is blocked */
    REQUEST_SYSCALL_STACK, /* -> struct syscall_stack, with up to `end` bytes */
    REQUEST_RESIDENCY,     /* -> a struct residency for each block from `start` to `end` */
};

#define MAX_READ_SIZE (64 * KIB)
#define MAX_LISTED (MAX_READ_SIZE / sizeof(pid_t))
#define MAX_BLOCKS_AT_ONCE 64

/* A mapping of a file, and what tells that file from others at its path. */
struct mapped_file {
    uint64_t start, end;
    uint64_t device, inode, generation;
    int64_t mapped_at; /* Unix time */
};

struct request {
    uint64_t serial;
    uint32_t kind;
    pid_t tid;
    struct mapped_file file;
    char path[PATH_MAX]; /* sent only up to its end */
};

/* The answer's bytes follow it in the same message. */
struct reply {
    uint64_t serial;
    int64_t cause; /* an errno, or 0 */
};

/* Where a thread that is off its CPU made its last system call. Before Linux 4.9 only. */
struct syscall_stack {
    uint64_t sp, pc, size;
    uint8_t bytes[MAX_READ_SIZE - 3 * sizeof(uint64_t)];
};

struct task_facts {
    uid_t uid;
    /* It was exiting or in an exec. Then only its user counts, and its cgroups unless "". */
    bool is_partial;
    uint64_t command_lines; /* a bit for each of the opener's patterns that matches */
    char executable[512];
    char otel_service_name[256];
    char cgroups[4096];
};
