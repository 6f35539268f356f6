/* Ranges of ELF virtual addresses that may nest or overlap, and how they become disjoint. */
#pragma once

#include "compat/array.h"

struct address_span {
    uint64_t start, end;
    uint32_t priority, value;
};

typedef ARRAY(struct address_span) span_list;

/* Leaves sorted, disjoint spans. An address goes to the span of highest priority, then to the
 * one that starts last, ends first, and has the least value. */
void spans_flatten(span_list *spans);
/* In flattened spans, the one that covers an address, or NULL. */
const struct address_span *spans_find(const span_list *spans, uint64_t address);
