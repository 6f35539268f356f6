/* How much stack to copy, and how large a ring each CPU gets. */
#pragma once

#include "compat/base.h"

size_t least_ring_size(void);
/* What a sample takes in the ring. The kernel reserves the whole copy, however little it fills. */
size_t sample_size(size_t stack_copy);
/* A power of two, within `most` where that allows a ring at all. */
size_t choose_ring_size(int64_t frequency, size_t stack_copy, size_t most);
/* The largest copy, up to `wanted`, with which a ring of this size is not soon overrun. */
size_t choose_stack_copy(int64_t frequency, size_t ring_size, size_t wanted);
/* The highest rate, up to `wanted`, at which a ring still affords a copy that most stacks fit. */
int64_t affordable_frequency(int64_t wanted, size_t ring_size);
