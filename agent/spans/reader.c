#include "agent/spans/reader.h"

#include "compat/clock.h"

/* A ring grows five times at most, and seldom twice within one search. */
#define MAX_SEARCHES 3
/* A log from further in the future is by another clock than it claims. */
#define MAX_LEAD (10 * NS_PER_SECOND)

static bool read_at(const struct span_reader *reader, uint64_t offset, void *out, size_t size)
{
    return offset + size <= SPAN_LOG_SIZE &&
           memory_reader_read(&reader->source, reader->base + offset, out, size) == size;
}

static bool refresh(struct span_reader *reader)
{
    struct span_header header;
    if (!read_at(reader, 0, &header, sizeof header) ||
        memcmp(header.magic, SPAN_LOG_MAGIC, sizeof header.magic) != 0 ||
        header.version != SPAN_LOG_VERSION || (size_t)header.slots_used > SPAN_MAX_SLOTS)
        return false;
    size_t used = (size_t)header.slots_used;
    if (header.claims != reader->header.claims || used != reader->slots.count) {
        reader->slots.count = 0;
        ARRAY_RESERVE(reader->slots, used);
        if (!read_at(reader, offsetof(struct span_log, slots), reader->slots.items,
                     used * sizeof(struct span_slot)))
            return false;
        reader->slots.count = used;
    }
    reader->header = header;
    return true;
}

bool span_reader_open(struct span_reader *reader, struct memory_reader source, uint64_t base)
{
    *reader = (struct span_reader){source, base};
    return refresh(reader);
}

void span_reader_close(struct span_reader *reader)
{
    memory_reader_close(&reader->source);
    ARRAY_FREE(reader->slots);
}

/* Threads reuse both numbers and stacks, so it is the last such thread to have begun by then. */
static const struct span_slot *find_slot(const struct span_reader *reader,
                                         const struct span_query *query)
{
    const struct span_slot *found = NULL;
    ARRAY_EACH (slot, reader->slots)
        if ((query->tid ? slot->tid == query->tid : slot->robust_list == query->robust_list) &&
            slot->claimed_at > (found ? found->claimed_at : 0) &&
            span_host_time(reader, slot->claimed_at) <= query->latest)
            found = slot;
    return found;
}

static bool read_switch(const struct span_reader *reader, const struct span_slot *slot,
                        uint64_t number, struct span_switch *out)
{
    return read_at(reader, span_switch_offset(slot->ring, number), out, sizeof *out);
}

/* The number of the oldest switch that the thread cannot be overwriting. */
static uint64_t oldest_of(const struct span_slot *slot)
{
    uint64_t capacity = span_ring_capacity(slot->ring);
    return slot->count < capacity ? 0 : slot->count - capacity + 1;
}

/* Finds the last switch that may precede the sample. It is often the newest, so that goes first. */
static enum span_miss search(const struct span_reader *reader, const struct span_slot *slot,
                             const struct span_query *query, uint64_t *number,
                             struct span_switch *found)
{
    *found = (struct span_switch){0};
    uint64_t low = oldest_of(slot);
    uint64_t high = slot->count;
    for (uint64_t at = high - 1; low < high; at = low + (high - low) / 2) {
        struct span_switch entry;
        if (!read_switch(reader, slot, at, &entry))
            return SPAN_UNREADABLE;
        if (entry.time && span_host_time(reader, entry.time) > query->now + MAX_LEAD)
            return SPAN_TIME_IN_DOUBT;
        if (entry.time && span_host_time(reader, entry.time) > query->latest) {
            high = at;
        } else {
            *found = entry;
            *number = at;
            low = at + 1;
        }
    }
    if (!found->time)
        return slot->count ? SPAN_OVERWRITTEN : SPAN_NOT_MISSED;
    return span_host_time(reader, found->time) > query->earliest ? SPAN_TIME_IN_DOUBT
                                                                 : SPAN_NOT_MISSED;
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

enum span_miss span_reader_find(struct span_reader *reader, const struct span_query *query,
                                struct span_ids *ids)
{
    *ids = (struct span_ids){{0}};
    if (!refresh(reader))
        return SPAN_UNREADABLE;
    const struct span_slot *known = find_slot(reader, query);
    if (!known) {
        int64_t until = reader->header.forgotten_until;
        if (span_host_time(reader, reader->header.created_at) > query->now + MAX_LEAD)
            return SPAN_TIME_IN_DOUBT;
        return until && span_host_time(reader, until) >= query->earliest ? SPAN_OVERWRITTEN
                                                                         : SPAN_NOT_MISSED;
    }
    uint64_t place =
        offsetof(struct span_log, slots) + (size_t)(known - reader->slots.items) * sizeof *known;
    for (int i = 0; i < MAX_SEARCHES; i++) {
        struct span_slot before;
        struct span_slot after;
        struct span_switch found;
        uint64_t number = 0;
        if (!read_at(reader, place, &before, sizeof before))
            return SPAN_UNREADABLE;
        enum span_miss miss = search(reader, &before, query, &number, &found);
        if (!read_at(reader, place, &after, sizeof after))
            return SPAN_UNREADABLE;
        if (after.ring != before.ring)
            continue;
        if (after.claimed_at != known->claimed_at || (found.time && number < oldest_of(&after)))
            return SPAN_OVERWRITTEN;
        if (miss == SPAN_NOT_MISSED && !is_zero(found.ids.trace, sizeof found.ids.trace) &&
            !is_zero(found.ids.span, sizeof found.ids.span))
            *ids = found.ids;
        return miss;
    }
    return SPAN_OVERWRITTEN;
}
