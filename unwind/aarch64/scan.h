/* Unwind rules for code without CFI, found by following it forward to its return. */
#pragma once

#include "unwind/machine.h"

enum {
    AARCH64_FP = 29,
    AARCH64_LR = 30,
    AARCH64_SP = 31,
};

struct rule aarch64_scan(const struct scan_request *request);
enum call_kind aarch64_call_before(const struct memory *code, uint64_t pc, uint64_t *target);
