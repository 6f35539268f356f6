/* A process with a runtime in it, and one sample of it, made of an input's next three parts: its
 * memory from MEMORY_AT on, its stack from STACK_AT on, and its x86-64 registers. */
#pragma once

#include "runtimes/runtime.h"
#include "tests/fuzz/fuzz.h"

enum {
    MEMORY_AT = 0x10000,
    FILE_CODE_AT = 0x400000, /* up to the stack */
    STACK_AT = 0x800000,
};

struct sampled_process {
    struct runtime_process remote;
    int memory_fd;
    struct frame_names names;
    struct unwinder unwinder;
    struct code_range file_code; /* all that is mapped; it has no image until given one */
    struct walk_position start;
    struct memory stack;
    struct walk *walk;
};

void sampled_process_open(struct sampled_process *process, struct cursor *input);
/* Writes the next part over the start of its memory, as the process would between samples. */
void sampled_process_run_on(struct sampled_process *process, struct cursor *input);
/* Checks the walk's named frames, and returns how many have a function. */
size_t sampled_process_count_named(const struct sampled_process *process);
void sampled_process_close(struct sampled_process *process);
