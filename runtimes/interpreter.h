/* Pairs an interpreter's frames with native ones, for any language that keeps its frames off the
 * native stack.
 *
 * Such frames are read after the sample, when the thread may have run on. They fall into groups,
 * one for each call of the evaluator. The sample has those calls as they were. So a group is used
 * only if the words of its call confirm it, and then takes the place of the call's native frame:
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
    /* Whether this call was running the group's innermost frame. */
    bool (*confirms)(void *state, const struct evaluator_call *call, size_t group);
    /* Appends named frames, innermost first. `call` is NULL with FRAME_UNMOVED. False if they can
     * no longer be read. */
    bool (*add_frames)(void *state, size_t group, enum frame_motion motion,
                       const struct evaluator_call *call, frame_list *frames);
    /* For a call without a group: the frame that it was running, if its words alone tell. */
    bool (*frame_of_call)(void *state, const struct evaluator_call *call, struct frame *frame);
};

#define REMEMBERED_THREADS 256

/* One process's interpreter. The last two start as zeros. */
struct interpreter {
    const struct interpreter_ops *ops;
    void *state;
    const struct runtime_process *process;
    struct evaluator_code evaluator;
    uint64_t bias;               /* of the evaluator's file */
    bool has_one_frame_per_call; /* else it calls its own functions within one call */

    uint32_t doubts; /* samples that their thread state did not fully explain */
    uint64_t thread_states[REMEMBERED_THREADS]; /* where each was last found, by tid's remainder */
};

/* The memory that pairing works in, which any number of interpreters may share. A forked child must
 * neither use nor destroy it. */
struct pairing *pairing_create(void);
void pairing_destroy(struct pairing *pairing);

/* Serves as a runtime's `finish`. Returns whether it changed the walk. */
bool interpreter_finish(struct interpreter *interpreter, struct pairing *pairing,
                        const struct runtime_sample *sample);
