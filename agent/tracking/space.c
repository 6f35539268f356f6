#include "agent/tracking/space.h"

/* As vm.max_map_count is by default. */
#define MAX_MAPPINGS 65530

struct space *space_create(bool is_complete)
{
    struct space *space = NEW(struct space);
    *space = (struct space){.users = 1, .is_complete = is_complete};
    return space;
}

struct space *space_share(struct space *space)
{
    space->users++;
    return space;
}

void space_release(struct space *space)
{
    if (!space || --space->users)
        return;
    ARRAY_FREE(space->mappings);
    free(space);
}

struct space *space_unshare(struct space *space)
{
    if (space->users == 1)
        return space;
    struct space *copy = space_create(space->is_complete);
    ARRAY_EACH (mapping, space->mappings)
        ARRAY_PUSH(copy->mappings, *mapping);
    copy->files_mapped = space->files_mapped;
    space->users--;
    return copy;
}

/* The position of the first mapping that ends after this address. */
static size_t first_after(const struct space *space, uint64_t address)
{
    size_t low = 0;
    for (size_t high = space->mappings.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (space->mappings.items[middle].code.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct mapping part_of(struct mapping mapping, uint64_t start, uint64_t end)
{
    mapping.offset += start - mapping.code.start;
    mapping.code.start = start;
    mapping.code.end = end;
    return mapping;
}

void space_map(struct space *space, struct mapping mapping)
{
    /* The kernel tells us of no munmap, so a process that keeps moving its code would grow this
     * without end. Start again from /proc. */
    if (space->mappings.count >= MAX_MAPPINGS) {
        space->mappings.count = 0;
        space->is_complete = false;
    }
    space->files_mapped += mapping.file != NULL;
    ARRAY_RESERVE(space->mappings, 2);
    struct mapping *all = space->mappings.items;
    size_t first = first_after(space, mapping.code.start);
    size_t last = first; /* one past those that it overlaps */
    while (last < space->mappings.count && all[last].code.start < mapping.code.end)
        last++;
    struct mapping pieces[3];
    size_t count = 0;
    if (first < last && all[first].code.start < mapping.code.start)
        pieces[count++] = part_of(all[first], all[first].code.start, mapping.code.start);
    pieces[count++] = mapping;
    if (first < last && all[last - 1].code.end > mapping.code.end)
        pieces[count++] = part_of(all[last - 1], mapping.code.end, all[last - 1].code.end);
    memmove(all + first + count, all + last, (space->mappings.count - last) * sizeof *all);
    memcpy(all + first, pieces, count * sizeof *all);
    space->mappings.count += count - (last - first);
}

void space_fill(struct space *space, struct mapping mapping)
{
    for (uint64_t at = mapping.code.start; at < mapping.code.end;) {
        size_t position = first_after(space, at);
        struct code_range next = {.start = UINT64_MAX, .end = UINT64_MAX};
        if (position < space->mappings.count)
            next = space->mappings.items[position].code;
        if (at < next.start)
            space_map(space, part_of(mapping, at, LESSER(next.start, mapping.code.end)));
        at = next.end;
    }
}

struct mapping *space_find(const struct space *space, uint64_t address)
{
    size_t position = first_after(space, address);
    if (position == space->mappings.count || space->mappings.items[position].code.start > address)
        return NULL;
    return &space->mappings.items[position];
}

bool space_overlaps(const struct space *space, uint64_t start, uint64_t end)
{
    size_t position = first_after(space, start);
    return position < space->mappings.count && space->mappings.items[position].code.start < end;
}
