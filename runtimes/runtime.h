/* What each language's folder provides. docs/architecture.md says how to add one.
 *
 * A runtime only ever reads its process, trusts nothing that it reads, and has no global state.
 * Copies of a stack belong in memory from allocate_uninherited, so that no child gets them. */
#pragma once

#include "compat/buffer.h"
#include "compat/error.h"
#include "runtimes/remote.h"
#include "runtimes/symbols.h"
#include "runtimes/thread_labels.h"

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

/* Where the frames came from that a runtime put in a walk. Any from the process's memory reach as
 * far as there is a stack to tell, so nothing lengthens that walk later. */
enum added_frames {
    ADDED_FROM_SAMPLE, /* or there are none */
    ADDED_FROM_STOPPED_THREAD,
    ADDED_BY_INFERENCE,
};

/* A description that holds these words makes doctor warn. Its remedy follows a semicolon. */
#define NATIVE_ONLY "native frames only"

struct runtime {
    const char *mapping_name; /* of its frames in a profile, if it gives any */
    /* Its frames change as the thread runs, so each sample is to be read at once. */
    bool needs_stopped_thread;
    bool has_generated_code_in_file; /* `step` is called for what has no CFI in the marked file too
                                      */

    /* Makes what all its processes share, such as caches under one bound. It outlives them. */
    void *(*create)(void);
    void (*destroy)(void *shared);

    /* These two say which files `attach` should look into. A runtime with neither is attached, with
     * no file, to any process that is found in generated code. */

    /* By its base name, as soon as it is mapped. */
    bool (*recognizes)(const char *file_name);
    /* By a symbol or a section that it has, once a sample passes through it. Ends with NULL. Only
     * large functions and exported thread-local variables count. */
    const char *const *marks;
    /* Sets *state only with ATTACH_DONE. A fork or an exec starts afresh. */
    enum attach_result (*attach)(void *shared, struct runtime_process *process,
                                 const struct runtime_file *file, void **state,
                                 struct error *error);
    void (*detach)(void *state);
    /* For doctor: the runtime, its version and what is done with it, on one line without its end.
     * Appends nothing if there is nothing to do. */
    void (*describe)(void *state, struct buffer *out);

    /* The rest give the frames of a sample, and each is optional. The first two are called during
     * the native walk, as struct generated_code in unwind/walk.h describes. */
    bool (*name)(void *state, uint64_t address, struct frame *frame);
    enum generated_step (*step)(void *state, const struct memory *stack, struct walk *walk);
    /* Called after the walk, and may insert and replace frames. */
    enum added_frames (*finish)(void *state, const struct runtime_sample *sample);
    /* The last chance, before a window closes, to fill in what frame_names_reserve gave. */
    void (*complete_names)(void *state);

    /* Optional, and called only while the thread stands still. False if it could not tell. */
    bool (*read_labels)(void *state, const struct runtime_sample *sample,
                        struct thread_labels *labels);
};
