/* Finds a frame's caller where no rule does: from a reading of its code, or by a search of the
 * stack. A guess counts only if it follows a call, and a walk from it bears it out.
 *
 * The functions that infer work on the walk's last frame. They move its position to the caller and
 * mark the walk as inferred, unless a frame pointer leads there too; or else they set its `end` and
 * return false. */
#pragma once

#include "unwind/walker.h"

/* Go's code switches stacks and makes up calls, and always has frame pointers. */
static inline bool infer_is_possible(const struct walker *walker)
{
    return walker->code.image && !walker->code.image->is_go;
}

/* Whether the call before this address cannot have led to the frame. */
bool infer_rules_out(struct walker *walker, uint64_t return_address);
/* Whoever makes a new stack puts zero where its first function would return to, or the start of
 * some code that ends the coroutine. */
bool infer_is_planted(const struct walker *walker, uint64_t return_address);

bool infer_from_code(struct walker *walker, const struct memory *stack);
/* For a step that ended as the walk's `end` says, at `failed`. May find the frame to be a root. */
bool infer_after_failure(struct walker *walker, const struct memory *stack,
                         const struct walk_position *failed);
bool infer_without_sp(struct walker *walker, const struct memory *stack);
