/* From a place in bytecode or in compiled code to the functions that stand there. */
#pragma once

#include "runtimes/v8/v8.h"

#define MAX_INLINED 16

struct v8_code {
    uint64_t start; /* of its instructions */
    uint64_t deoptimization, positions;
    uint64_t shared; /* of the function, if it is optimized; else 0 */
};

/* The compiled code that holds an address. */
bool v8_find_code(struct v8 *v8, uint64_t address, struct v8_code *code);
/* Of optimized code, innermost first. Returns how many. Sets *may_lack_calls if the code has
 * inlined calls, but does not say where. */
size_t v8_frames_in_code(struct v8 *v8, const struct v8_code *code, uint64_t address,
                         struct frame frames[MAX_INLINED], bool *may_lack_calls);
/* These two give a position in the script, or NO_POSITION. The second is for unoptimized code. */
uint32_t v8_position_in_bytecode(struct v8 *v8, uint64_t bytecode, uint32_t offset);
uint32_t v8_position_in_baseline(struct v8 *v8, const struct v8_code *code, uint64_t bytecode,
                                 uint64_t address);
