/* A walk in progress: what the two ways of walking share. Private to this folder. */
#pragma once

#include "unwind/walk.h"

struct walker {
    struct unwinder *unwinder;
    struct walk *walk;
    struct code_range code; /* of the last frame */
    struct rule rule;       /* of the last frame */
};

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
        return true;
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
