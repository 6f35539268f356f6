/* A walk in progress: what the ways of walking share. Private to this folder. */
#pragma once

#include "unwind/walk.h"

/* A CFA or frame pointer further above SP than this is taken for some other value. */
#define MAX_FRAME_SIZE (8 << 20)

/* How many frames a library of coroutines may leave between its stack's end and a coroutine. */
#define OUTERMOST_FRAMES 4

struct walker {
    struct unwinder *unwinder;
    struct walk *walk;
    struct code_range code;                     /* of the last frame */
    struct rule rule;                           /* of the last frame */
    struct code_place passed[OUTERMOST_FRAMES]; /* by walker_advance, the last first */
    uint8_t trial_depth;                        /* how many guesses this walk is checking */
    bool is_searching;                          /* one of them comes from a search of the stack */
};

/* These move the walk's position on, or set its `end` and return false. */

/* To the caller, by a rule of the simple kind. */
bool walker_step_by(struct walker *walker, const struct rule *rule, const struct memory *stack,
                    struct walk_position *at);
/* To the caller, given the CFA. Any CFI tells where the registers are saved. */
bool walker_step_from_cfa(struct walker *walker, uint64_t cfa, const struct memory *stack,
                          struct walk_position *at);
/* Adds the frame of the walk's position. */
bool walker_enter_position(struct walker *walker);
/* A step by whatever serves, and then the frame that it leads to. */
bool walker_advance(struct walker *walker, const struct memory *stack);

static inline struct code_place walker_place(const struct walker *walker)
{
    const struct walk_position *at = &walker->walk->position;
    return (struct code_place){walker->code.image, at->registers.pc - walker->code.bias,
                               at->is_return_address};
}

static inline uint64_t sp_of(const struct walk_position *at)
{
    return at->registers.value[at->machine->sp];
}

static inline bool walker_stop(struct walker *walker, enum walk_end end)
{
    walker->walk->end = end;
    return false;
}

/* Adds the frame at `pc` and looks up its rule. */
static inline bool walker_enter(struct walker *walker, uint64_t pc, bool is_return_address)
{
    struct walk *walk = walker->walk;
    uint64_t address = pc - is_return_address;
    if (address - walker->code.start >= walker->code.end - walker->code.start) {
        const struct code_range *code =
            walker->unwinder->find_code(walker->unwinder->context, address);
        if (!code)
            return walker_stop(walker, WALK_NOT_IN_CODE);
        walker->code = *code;
    }
    if (walk->count == MAX_FRAMES)
        return walker_stop(walker, WALK_TOO_DEEP);
    address -= walker->code.bias;
    walk->frames[walk->count++] = (struct frame){address, walker->code.file};
    if (walker->code.image) {
        walker->rule =
            *rule_for(&walker->unwinder->rules, walker->code.image, address, is_return_address);
        if (walker->rule.kind != RULE_NOT_CALLED)
            return true;
        walk->count--;
        return walker_stop(walker, WALK_NOT_IN_CODE);
    }
    walker->rule = (struct rule){.kind = RULE_NONE};
    const struct generated_code *generated = walker->unwinder->generated;
    if (generated)
        generated->name(generated->context, pc - is_return_address, &walk->frames[walk->count - 1]);
    return true;
}

static inline enum walk_end walker_lack(const struct walker *walker)
{
    return walker->code.image ? WALK_NO_CFI : WALK_NO_FILE;
}

static inline bool walker_is_in_go(const struct walker *walker)
{
    return walker->code.image && walker->code.image->is_go;
}
