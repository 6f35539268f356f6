/* Where a function's frame is, found by following its code from the entry. */
#pragma once

#include "unwind/machine.h"

struct prologue x86_read_prologue(const struct scan_request *request, uint64_t entry, uint64_t end);
bool x86_moves_sp(const struct scan_request *request, uint64_t end);
