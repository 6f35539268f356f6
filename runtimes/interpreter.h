/* Pairs an interpreter's frames with native ones, for any language that keeps its frames off the
 * native stack.
 *
 * Such frames are read after the sample. They fall into groups, one for each call of the evaluator,
 * and each takes the place of its call's native frame. If the thread has stood still, they go
 * together in their order. If it may have run on, a group is used only if the words of its call in
 * the sample confirm it:
 *
 *     sample:     deflate < EVALUATOR < sorted < EVALUATOR < main
 *     read later:           [key]                [sort, <module>]
 *     result:     deflate < key < sorted < sort < <module> < main
 */
#pragma once

#include "runtimes/evaluator.h"
#include "runtimes/runtime.h"

typedef ARRAY(struct frame) frame_list;

/* What is known of a group's innermost frame. */
enum frame_motion {
    FRAME_UNMOVED,        /* it stands where it stood in the sample */
    FRAME_MAY_HAVE_MOVED, /* the call's words may tell better where it stood */
    FRAME_HAS_MOVED,      /* its callee has changed */
};

/* What pairing asks of a language. A thread state is the structure that leads to a thread's frames,
 * and that every call of the evaluator holds. Groups are numbered from the innermost. */
struct interpreter_ops {
    /* A quick test, which may let lookalikes pass. */
    bool (*is_thread_state)(void *state, uint64_t address);
    /* Reads the frames that the next two are about. Returns how many groups they make, or 0. */
    size_t (*read_groups)(void *state, uint64_t thread_state);
    /* Whether this call was running the group's innermost frame. A language that cannot tell has
     * neither this nor `frame_of_call`, and is read only of a stopped thread. */
    bool (*confirms)(void *state, const struct evaluator_call *call, size_t group);
    /* Appends named frames, innermost first. `call` is NULL for a group that has none. False if
     * they can no longer be read. */
    bool (*add_frames)(void *state, size_t group, enum frame_motion motion,
                       const struct evaluator_call *call, frame_list *frames);
    /* For a call without a group: the frame that it was running, if its words alone tell. */
    bool (*frame_of_call)(void *state, const struct evaluator_call *call, struct frame *frame);
};

#define REMEMBERED_THREADS 256

/* One process's interpreter. */
struct interpreter {
    const struct interpreter_ops *ops;
    void *state;
    struct runtime_process *process;
    struct evaluator_code evaluator; /* if it is empty, `read_groups` must find it */
    uint64_t bias;                   /* of the evaluator's file */
    bool has_one_frame_per_call;     /* else it calls its own functions within one call */
    uint64_t only_thread_state;      /* where it is a global; else 0 */

    /* The rest starts as zeros. */
    uint64_t stack_start, stack_end;             /* of the sample in hand, for `is_thread_state` */
    const struct evaluator_call *innermost_call; /* likewise, for `read_groups`; or NULL */
    size_t call_count;                           /* from that one outward */
    size_t foreign_groups; /* `read_groups` may set it: the outermost, of another native stack */
    uint32_t doubts;       /* samples that their thread state did not fully explain */
    uint64_t thread_states[REMEMBERED_THREADS]; /* where each was last found, by tid's remainder */
};

/* The memory that pairing works in, which any number of interpreters may share. A forked child must
 * neither use nor destroy it. */
struct pairing *pairing_create(void);
void pairing_destroy(struct pairing *pairing);

/* Serves as a runtime's `finish`. */
enum added_frames interpreter_finish(struct interpreter *interpreter, struct pairing *pairing,
                                     const struct runtime_sample *sample);
/* A walk for a runtime's own use, until the next call of the function above. */
struct walk *pairing_spare_walk(struct pairing *pairing);
