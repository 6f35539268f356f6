/* A process, as runtimes see it. The library's caller fills this in, and opens whatever is read. */
#pragma once

#include <sys/types.h>

#include "runtimes/names.h"

enum jit_file {
    JIT_PERF_MAP,
    JIT_DUMP,
    JIT_FILE_COUNT,
};

/* It stays at one address for as long as a runtime is attached. */
struct runtime_process {
    /* Returns how many bytes could be read before the first hole. */
    size_t (*read_memory)(void *context, uint64_t address, void *out, size_t size);
    /* A new descriptor, or -1. */
    int (*open_jit_file)(void *context, enum jit_file which);
    /* The same, of the portable PDB beside the file that is mapped at this address. */
    int (*open_pdb)(void *context, uint64_t address);
    /* Where `is_thread_stopped`: whether that has held for all that was read before this call.
     * `copy` is the sample's stack. */
    bool (*has_stayed_stopped)(void *context, const struct memory *copy);
    /* The address that get_robust_list gives for the sample's thread, or 0. */
    uint64_t (*find_robust_list)(void *context);
    void *context;

    struct frame_names *names;
    struct unwinder *unwinder; /* sees this process's mappings */
    size_t *descriptors_left;  /* take one for each that is kept open */

    /* Of the sample in hand. Times are monotonic. */
    pid_t tid;
    int64_t taken_at;       /* or earlier, if the kernel's clock is not ours */
    int64_t now;            /* when the reading of this batch of samples began */
    bool is_thread_stopped; /* it seems not to have run since */
};
