/* Sorting that takes one pass where the items are nearly in order, as most tables of code are. */
#pragma once

#include "compat/base.h"

void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
void sort_items_with(void *items, size_t count, size_t size,
                     int (*compare)(const void *, const void *, void *), void *context);
