#include "compat/sort.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_INSERTED 64

void sort_items_with(void *items, size_t count, size_t size,
                     int (*compare)(const void *, const void *, void *), void *context)
{
    char *bytes = items;
    char held[LARGEST_INSERTED];
    /* An insertion sort, for as long as items move by less than one place on average. */
    size_t moves_left = size <= sizeof held ? count : 0;
    for (size_t next = 1; next < count; next++) {
        size_t place = next;
        while (place && compare(bytes + (place - 1) * size, bytes + next * size, context) > 0) {
            if (!moves_left--) {
                qsort_r(items, count, size, compare, context);
                return;
            }
            place--;
        }
        if (place == next)
            continue;
        memcpy(held, bytes + next * size, size);
        memmove(bytes + (place + 1) * size, bytes + place * size, (next - place) * size);
        memcpy(bytes + place * size, held, size);
    }
}

struct plain_order {
    int (*compare)(const void *, const void *);
};

static int compare_plainly(const void *a, const void *b, void *order)
{
    return ((const struct plain_order *)order)->compare(a, b);
}

void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    sort_items_with(items, count, size, compare_plainly, &(struct plain_order){compare});
}
