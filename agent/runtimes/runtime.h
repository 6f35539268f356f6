/* What a language runtime's module provides, and what it may use. See docs/runtimes.md.
 *
 * A module only ever reads its process, and trusts nothing that it reads. Calls about a sample
 * come inside tracker_guard, with the sampled thread selected. */
#pragma once

#include "agent/runtimes/names.h"
#include "agent/tracking/module.h"
#include "compat/buffer.h"
#include "compat/error.h"

/* The process that a runtime lives in. It stays at one address until detach. */
struct host_process {
    pid_t pid;
    pid_t tid;        /* the thread of the sample in hand */
    int64_t now;      /* monotonic, as of the start of this drain */
    int64_t taken_at; /* of the latest sample; of the drain before, if its clock is not ours */
    bool is_waiting;  /* the thread has stood still since, because we took over its CPU */
    struct memory_reader memory;
    struct frame_names *names;
    struct unwinder *unwinder;
    size_t *descriptors_left; /* take one for each that is kept open */
    const struct process *process;
};

/* The file by which a runtime was recognized. Valid only during attach. */
struct runtime_file {
    struct module *module; /* usable */
    uint64_t bias;         /* a runtime address less this is the file's */
    uint64_t start;        /* of its code, in the process */
};

enum attach_result {
    ATTACH_DONE,
    ATTACH_NOT_MINE,    /* the file only has the name */
    ATTACH_TOO_EARLY,   /* the runtime is still starting; asked again, ever less often */
    ATTACH_UNSUPPORTED, /* the error, which names the version, is shown once */
};

/* A sample after its native walk. */
struct runtime_sample {
    const struct walk_position *start; /* without a machine if there is no stack copy */
    struct memory stack;
    struct walk *walk;
};

/* A description that holds these words makes doctor warn. Its remedy follows a semicolon. */
#define NATIVE_ONLY "native frames only"

/* `max_delay` for a runtime that must see each sample as soon as it is taken. */
#define DELAY_NONE INT64_C(1)

struct runtime {
    /* Given the base name of a mapped file. NULL attaches, without a file, to any process that is
     * found in generated code. */
    bool (*recognizes)(const char *file_name);
    /* Sets *state only with ATTACH_DONE. A fork or an exec starts afresh. */
    enum attach_result (*attach)(struct host_process *host, const struct runtime_file *file,
                                 void **state, struct error *error);
    void (*detach)(void *state);
    /* For doctor: the runtime, its version and what is done with it, on one line without its end.
     * Appends nothing if there is nothing to do. */
    void (*describe)(void *state, struct buffer *out);

    /* The rest is optional. The first two are those of struct generated_code in unwind/walk.h. */
    bool (*name)(void *state, uint64_t address, struct frame *frame);
    enum generated_step (*step)(void *state, const struct memory *stack, struct walk *walk);
    /* May insert and replace frames. Returns whether it did so from what the process holds now,
     * rather than from the sample; such a stack is labelled inferred, and is never lengthened. */
    bool (*finish)(void *state, const struct runtime_sample *sample);
    /* The last chance, before a window closes, to fill in what frame_names_reserve gave. */
    void (*settle)(void *state);
    /* While the runtime is being sampled, samples wait no longer than this. 0 if any will do. */
    int64_t max_delay;
};

extern const struct runtime cpython_runtime, hotspot_runtime, jit_runtime;

struct runtime_symbol {
    uint64_t address; /* in the process; 0 if the file defines no such symbol */
    uint64_t size;
};

/* Looks up several symbols in one pass over .dynsym, and over .symtab if any is left. */
void runtime_find_symbols(const struct runtime_file *file, const char *const *names, size_t count,
                          struct runtime_symbol *symbols);

/* All the bytes, or false. One call is a system call. */
static inline bool host_read(const struct host_process *host, uint64_t address, void *out,
                             size_t size)
{
    return memory_reader_read(&host->memory, address, out, size) == size;
}
