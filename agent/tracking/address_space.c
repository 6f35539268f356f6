#include "agent/tracking/address_space.h"

/* As vm.max_map_count is by default. */
#define MAX_MAPPINGS 65530

struct address_space *address_space_create(bool is_complete)
{
    struct address_space *space = NEW(struct address_space);
    *space = (struct address_space){.users = 1, .is_complete = is_complete};
    return space;
}

struct address_space *address_space_share(struct address_space *space)
{
    space->users++;
    return space;
}

static void free_details(const struct address_space *space, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        free(space->mappings.items[i].detail);
}

void address_space_release(struct address_space *space)
{
    if (!space || --space->users)
        return;
    free_details(space, 0, space->mappings.count);
    free(space->room);
    free(space);
}

/* One mapping that splits another adds two. */
#define MOST_ADDED 2

static void move_to_new_room(struct address_space *space, const struct mapping *items, size_t count)
{
    size_t margin = count / 32 + MOST_ADDED;
    space->capacity = count + 2 * margin;
    struct mapping *room = reallocate(NULL, space->capacity, sizeof *room);
    if (count)
        memcpy(room + margin, items, count * sizeof *items);
    free(space->room);
    space->room = room;
    space->mappings.items = room + margin;
    space->mappings.count = count;
}

static void keep_margins(struct address_space *space)
{
    size_t before = space->room ? (size_t)(space->mappings.items - space->room) : 0;
    if (before < MOST_ADDED || space->capacity - before - space->mappings.count < MOST_ADDED)
        move_to_new_room(space, space->mappings.items, space->mappings.count);
}

static struct mapping part_of(struct mapping mapping, uint64_t start, uint64_t end)
{
    mapping.offset += start - mapping.start;
    mapping.start = start;
    mapping.end = end;
    return mapping;
}

static void own_detail(struct mapping *mapping)
{
    const struct mapping_detail *borrowed = mapping->detail;
    if (!borrowed)
        return;
    mapping->detail = NEW(struct mapping_detail);
    *mapping->detail = *borrowed;
    mapping->detail->code.start = mapping->start;
    mapping->detail->code.end = mapping->end;
}

struct address_space *address_space_unshare(struct address_space *space)
{
    if (space->users == 1)
        return space;
    struct address_space *copy = address_space_create(space->is_complete);
    move_to_new_room(copy, space->mappings.items, space->mappings.count);
    ARRAY_EACH (mapping, copy->mappings)
        own_detail(mapping);
    copy->files_mapped = space->files_mapped;
    space->users--;
    return copy;
}

/* The position of the first mapping that ends after this address. */
static size_t first_after(const struct address_space *space, uint64_t address)
{
    size_t low = 0;
    for (size_t high = space->mappings.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (space->mappings.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void address_space_map(struct address_space *space, struct mapping mapping)
{
    /* The kernel tells us of no munmap, so a process that keeps moving its code would grow this
     * without end. Start again from /proc. */
    if (space->mappings.count >= MAX_MAPPINGS) {
        free_details(space, 0, space->mappings.count);
        space->mappings.count = 0;
        space->is_complete = false;
    }
    space->files_mapped += mapping.file != NULL;
    keep_margins(space);
    struct mapping *all = space->mappings.items;
    size_t first = first_after(space, mapping.start);
    size_t last = first; /* one past those that it overlaps */
    while (last < space->mappings.count && all[last].start < mapping.end)
        last++;
    struct mapping pieces[3];
    size_t count = 0;
    if (first < last && all[first].start < mapping.start)
        pieces[count++] = part_of(all[first], all[first].start, mapping.start);
    pieces[count++] = mapping;
    if (first < last && all[last - 1].end > mapping.end)
        pieces[count++] = part_of(all[last - 1], mapping.end, all[last - 1].end);
    for (size_t i = 0; i < count; i++)
        own_detail(&pieces[i]);
    free_details(space, first, last);
    /* The kernel places mappings downward and /proc lists them upward, so the shorter side moves.
     */
    if (first < space->mappings.count - last)
        space->mappings.items = memmove(all + last - count - first, all, first * sizeof *all);
    else
        memmove(all + first + count, all + last, (space->mappings.count - last) * sizeof *all);
    memcpy(space->mappings.items + first, pieces, count * sizeof *all);
    space->mappings.count += count - (last - first);
}

void address_space_fill(struct address_space *space, struct mapping mapping)
{
    for (uint64_t at = mapping.start; at < mapping.end;) {
        size_t position = first_after(space, at);
        struct mapping next = {.start = UINT64_MAX, .end = UINT64_MAX};
        if (position < space->mappings.count)
            next = space->mappings.items[position];
        if (at < next.start)
            address_space_map(space, part_of(mapping, at, MIN(next.start, mapping.end)));
        at = next.end;
    }
}

struct mapping *address_space_first_in(const struct address_space *space, uint64_t start,
                                       uint64_t end)
{
    size_t position = first_after(space, start);
    if (position == space->mappings.count || space->mappings.items[position].start >= end)
        return NULL;
    return &space->mappings.items[position];
}

struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    return address_space_first_in(space, address, address + 1);
}
