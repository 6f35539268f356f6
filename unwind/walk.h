/* Registers and stack bytes in; frames, and the reason why the walk ended, out. */
#pragma once

#include "unwind/rules.h"

#define MAX_FRAMES 8192

/* Executable memory of a process. */
struct code_range {
    uint64_t start, end;
    uint64_t bias;       /* a runtime address less this is the file's */
    struct image *image; /* NULL for generated code and for files that could not be read */
    uint32_t file;       /* the caller's number for it, copied into frames */
};

struct frame {
    uint64_t address; /* the file's; of a return address, less one */
    uint32_t file;
};

enum walk_end {
    WALK_ROOT,
    WALK_COPY_ENDED,  /* the rest of the stack lies beyond the bytes that we have */
    WALK_NO_CFI,      /* and neither the code nor a frame pointer led on */
    WALK_NO_FILE,     /* generated code, or a file that could not be read */
    WALK_BAD_CFI,     /* the rule could not be applied, or made no progress */
    WALK_NOT_IN_CODE, /* the next address is in no known mapping */
    WALK_TOO_DEEP,
    WALK_NO_SP, /* the kernel did not save it */
    WALK_END_COUNT,
};

/* Where a walk stands. It can go on from there with more of the stack. */
struct walk_position {
    const struct machine *machine;
    struct registers registers;
    bool is_return_address; /* else the thread was interrupted right at pc */
};

struct walk;

enum generated_step {
    GENERATED_UNKNOWN, /* nothing was changed, and frame pointers are tried next */
    GENERATED_STEPPED, /* the position is the caller's */
    GENERATED_STOPPED, /* the walk's `end` says why */
};

/* How language runtimes take part in a walk, for code that has no image, or no CFI in one
 * that `has_generated_code`. */
struct generated_code {
    /* May replace the frame for this runtime address (of a return address, less one). */
    void (*name)(void *context, uint64_t address, struct frame *frame);
    /* The walk's last frame is that of its position. This may replace it with any number, and moves
     * the position on. To be taken up again, a walk that ends with WALK_COPY_ENDED must leave the
     * position at a frame that is yet to be stepped, with exactly one frame for it. */
    enum generated_step (*step)(void *context, const struct memory *stack, struct walk *walk);
    void *context;
};

struct unwinder {
    struct rule_cache rules;
    bool uses_frame_pointers;
    /* The result must last until the next call. */
    const struct code_range *(*find_code)(void *context, uint64_t address);
    void *context;
    const struct generated_code *generated; /* may be NULL */
};

struct walk {
    struct walk_position position; /* of the last frame that the stack's bytes gave */
    enum walk_end end;
    bool is_inferred;     /* some step rests on a checked guess */
    uint32_t trial_steps; /* taken to check guesses */
    uint64_t first_sp;    /* as walk_without_sp found it */
    size_t count;
    struct frame frames[MAX_FRAMES]; /* leaf first */
};

/* The first frame is that of `start` itself. */
void walk_stack(struct unwinder *unwinder, const struct walk_position *start,
                const struct memory *stack, struct walk *walk);

/* Mends no step that fails. For bytes read after the sample, where that means they have changed. */
void walk_by_rules(struct unwinder *unwinder, const struct walk_position *start,
                   const struct memory *stack, struct walk *walk);

/* For a start whose SP is that of some earlier time, as is the address of `stack`. Ends with
 * WALK_NO_SP after the first frame, unless a search of the stack finds its caller. */
void walk_without_sp(struct unwinder *unwinder, const struct walk_position *start,
                     const struct memory *stack, struct walk *walk);

/* For a runtime that has its own source of rules: moves the position on, or sets the walk's `end`.
 */
bool walk_step_by(struct walk *walk, const struct rule *rule, const struct memory *stack);

/* The address just above the frame at this position, or 0 if no simple rule gives it. */
uint64_t walk_frame_top(struct unwinder *unwinder, const struct walk_position *at);

/* Walks again, slowly, and shows any `visit` each frame's position until that returns false. */
typedef bool position_visitor(void *context, const struct walk *so_far);
void walk_retrace(struct unwinder *unwinder, const struct walk_position *start,
                  const struct memory *stack, struct walk *scratch, position_visitor *visit,
                  void *context);

/* The return addresses that the kernel found by frame pointers; the first entry is the pc. */
struct pointer_chain {
    const uint64_t *addresses;
    size_t count;
};

/* Lengthens a walk that began at `start` and ran out of stack, as far as the chain provably is
 * its continuation. */
void walk_join_chain(struct unwinder *unwinder, const struct walk_position *start,
                     const struct memory *stack, struct pointer_chain chain, struct walk *walk);
/* For samples without a stack copy. */
void walk_chain(struct unwinder *unwinder, struct pointer_chain chain, struct walk *walk);

static inline bool frames_equal(struct frame a, struct frame b)
{
    return a.address == b.address && a.file == b.file;
}
