/* Takes the paths through x86 code one after another, and each branch once. */
#pragma once

#include "unwind/x86/path.h"

enum {
    X86_MAX_WAITING_PATHS = 96,
    X86_TARGET_SLOTS = 1024,
    /* OpenBLAS's unrolled kernels have tens of thousands of instructions, but jump over most. */
    X86_LONG_SCAN = 16000,
};

struct x86_flow {
    const struct scan_request *request;
    /* If not 0, a branch forward that does not pass this address is taken first. */
    uint64_t goal;
    struct x86_path path;
    uint64_t slot; /* of X86_JUMPS_BY_SLOT, or 0 */
    bool has_dropped_a_path;
    size_t waiting_count, target_count;
    uint32_t targets[X86_TARGET_SLOTS];
    struct x86_path waiting[X86_MAX_WAITING_PATHS];
};

enum x86_outcome {
    X86_GOES_ON,
    X86_CALLS, /* and goes on, if the callee returns */
    X86_RETURNS,
    X86_JUMPS_BY_SLOT,    /* a tail call through the GOT */
    X86_JUMPS_BY_POINTER, /* a switch or a tail call */
    X86_DEAD_END,
    X86_UNCLEAR,
};

void x86_flow_begin(struct x86_flow *flow, const struct scan_request *request, uint64_t pc,
                    uint64_t goal);
/* Executes one instruction of the path. Any outcome but the first two ends that path. */
enum x86_outcome x86_flow_step(struct x86_flow *flow);
/* False if none is left. */
bool x86_flow_next_path(struct x86_flow *flow);
/* Takes all others first. */
void x86_flow_put_off_path(struct x86_flow *flow);
