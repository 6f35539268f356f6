/* Unwind rules for code without CFI, found by following it forward to its return. */
#pragma once

#include "unwind/machine.h"

struct rule x86_scan(const struct scan_request *request);
/* Goes much further, and takes a CFA that is kept in any register, or on the stack. */
struct frame_layout x86_read_epilogue(const struct scan_request *request);
enum call_kind x86_call_before(const struct memory *code, uint64_t pc, uint64_t *target);
