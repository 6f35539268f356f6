/* Perf records, taken apart. Pointers lead into the record's own bytes. */
#pragma once

#include <sys/types.h>

#include "compat/base.h"
#include "compat/perf/abi.h"

struct address_list {
    const uint64_t *items;
    size_t count;
};

struct perf_sample {
    uint64_t ip;   /* 0 while the task runs a virtual machine, whose addresses are not its own */
    uint64_t addr; /* of a page fault, with PERF_SAMPLE_ADDR */
    uint64_t data_page_size; /* of what `addr` is mapped to; 0 if nothing, or unknown */
    uint64_t period;         /* 0 where the event's is fixed */
    bool is_in_kernel;
    struct address_list kernel_chain, user_chain;
    uint64_t register_abi;
    const uint64_t *registers; /* NULL where the task has no user side */
    const uint8_t *stack;
    size_t stack_size; /* of the valid bytes */
};

/* Executable memory, from a record or from /proc. The kernel may not know the inode (0). */
struct mmap_event {
    uint64_t start, end, offset;
    uint64_t device, inode, generation;
    const char *path;
};

struct perf_record {
    enum perf_event_type type; /* both kinds of MMAP, LOST and SWITCH come as the first */
    uint64_t time;
    pid_t pid, tid;
    union {
        struct perf_sample sample;
        struct mmap_event mapping;
        struct {
            const char *name;
            bool is_exec;
        } comm;
        struct {
            pid_t pid, tid;
        } parent;
        struct {
            bool is_out, is_preempted;
        } switched;
        uint64_t lost;
    };
};

/* `bytes` is aligned to 8, and came from an event with this `attr`. False if it is malformed. */
bool perf_record_parse(const struct perf_event_attr *attr, const void *bytes, size_t size,
                       struct perf_record *record);
