/* Growable arrays. A zeroed one is empty. Growth moves the items. */
#pragma once

#include "compat/memory.h"
#include "compat/sort.h"

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

static inline NEVER_NULL void *array_grow(void *items, size_t *capacity, size_t wanted, size_t size)
{
    if (items && wanted <= *capacity)
        return items;
    *capacity = MAX(wanted, *capacity + *capacity / 2 + 4);
    return reallocate(items, *capacity, size);
}

/* Makes room for `more` further items. */
#define ARRAY_RESERVE(array, more)                                                                 \
    ((array).items = array_grow((array).items, &(array).capacity, (array).count + (more),          \
                                sizeof *(array).items))

/* The value must not depend on the array's count or point into it. */
#define ARRAY_PUSH(array, ...)                                                                     \
    (ARRAY_RESERVE(array, 1), (void)((array).items[(array).count++] = (__VA_ARGS__)))

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define ARRAY_EACH(item, array)                                                                    \
    for (__typeof__(*(array).items) *item = (array).items;                                         \
         (item) && (item) < (array).items + (array).count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define ARRAY_SORT(array, compare)                                                                 \
    sort_items((array).items, (array).count, sizeof *(array).items, compare)

#define ARRAY_FREE(array)                                                                          \
    (free((array).items), (array).items = NULL, (void)((array).count = (array).capacity = 0))
