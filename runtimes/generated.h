/* Steps over the small frames of generated code that keeps no frame pointer. `trial` is scratch. */
#pragma once

#include "runtimes/process.h"

/* Whether rules alone lead from a position to a root, to the end of the copy, or to more generated
 * code. */
bool generated_leads_on(const struct runtime_process *process, const struct walk_position *position,
                        const struct memory *stack, struct walk *trial);
/* Moves the walk to the first return address above its frame that does so, and follows a call
 * through a pointer. */
bool generated_step_by_search(const struct runtime_process *process, const struct memory *stack,
                              struct walk *walk, struct walk *trial);
