/* What we hold for CPython. Source files that this folder cites are CPython's own. */
#pragma once

#include "runtimes/cpython/build.h"
#include "runtimes/interpreter.h"

/* Of a function's name or file. */
#define MAX_CHARACTERS ((size_t)255)
#define TEXT_SIZE (4 * MAX_CHARACTERS + 1)
#define MAX_STRING_READ (MAX_HEADER_SIZE + TEXT_SIZE)

/* One for all processes, so that one bound holds however many there are. */
struct code_cache {
    ARRAY(struct python_code *) all;
    struct index index, bytecode_index;
    size_t size;
    struct index ended; /* the serials of processes that have gone, and still have entries */
    size_t ended_size;
    uint64_t sample;     /* rises with each */
    uint32_t generation; /* of the names that its functions' numbers belong to */
};

/* What all processes share. */
struct cpython {
    size_t process_count;
    uint64_t last_serial;
    struct known_builds builds;
    struct code_cache codes;
    /* These three are there only while a process is attached, and no forked child gets them. */
    struct pairing *pairing;
    struct python_stack *stack;
    uint8_t *string_bytes; /* one read of a string, which takes in its neighbours on the heap */
};

/* One process. */
struct python {
    struct cpython *shared;
    const struct runtime_process *process;
    const struct cpython_layout *layout;
    struct cpython_layout own_layout;
    uint64_t serial;    /* no other has had it */
    uint64_t code_type; /* the address of PyCode_Type; 0 until one code object has been seen */
    size_t cached_size; /* all that it has added to the code cache */
    struct interpreter interpreter;
};
