#include "compat/perf/rings.h"

#include "compat/clock.h"

#include <limits.h>
#include <string.h>

enum {
    SAMPLE_TID_OFFSET = 16,
    SAMPLE_TIME_OFFSET = 24,
    SAMPLE_ADDR_OFFSET = 32,
    WORD = 8,
    CACHE_LINE = 64,
    PREFETCHED = 1536,
};

void rings_init(struct rings *rings, const struct perf_event_attr *attr)
{
    *rings = (struct rings){.attr = *attr, .joined = reallocate(NULL, UINT16_MAX, 1)};
}

void rings_free(struct rings *rings)
{
    ARRAY_FREE(rings->all);
    ARRAY_FREE(rings->by_time);
    free(rings->joined);
}

struct ring *rings_add(struct rings *rings, void *memory, size_t size)
{
    struct ring ring = {.control = memory, .data = (uint8_t *)memory + getpagesize(), .size = size};
    ring.tail = ring.control->data_tail;
    ring.attr = &rings->attr;
    ARRAY_PUSH(rings->all, ring);
    return &rings->all.items[rings->all.count - 1];
}

/* Acquiring the head makes the records below it visible. */
static uint64_t read_head(const struct ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* Releasing the tail keeps our reads ahead of the kernel's overwriting. */
static void set_tail(struct ring *ring, uint64_t tail)
{
    ring->tail = tail;
    __atomic_store_n(&ring->control->data_tail, tail, __ATOMIC_RELEASE);
}

/* Records are aligned to words, so a word never wraps. */
static const void *word_at(const struct ring *ring, uint64_t position)
{
    return ring->data + (position & (ring->size - 1));
}

/* NULL if no sound record starts there. */
static const struct perf_event_header *header_at(const struct ring *ring, uint64_t position,
                                                 uint64_t head)
{
    const struct perf_event_header *header = word_at(ring, position);
    bool is_sound = position != head && header->size >= sizeof *header &&
                    header->size % WORD == 0 && header->size <= MIN(head - position, ring->size);
    return is_sound ? header : NULL;
}

static uint64_t time_offset_of(const struct rings *rings, const struct ring *ring)
{
    return (uint64_t)(rings->time_offset -
                      (ring->attr->clockid == CLOCK_BOOTTIME ? rings->time_suspended : 0));
}

static bool parse_at(const struct rings *rings, const struct ring *ring,
                     const struct perf_event_header *header, void *room, struct perf_record *record)
{
    const void *bytes = header;
    size_t before_end = (size_t)(ring->data + ring->size - (const uint8_t *)header);
    if (header->size > before_end) {
        bytes = memcpy(room, header, before_end);
        memcpy((uint8_t *)room + before_end, ring->data, header->size - before_end);
    }
    bool is_sound = perf_record_parse(ring->attr, bytes, header->size, record);
    record->time += time_offset_of(rings, ring);
    return is_sound;
}

/* Reads the time of the ring's next record. False if there is none. */
static bool peek(struct rings *rings, struct ring *ring)
{
    const struct perf_event_header *header = header_at(ring, ring->tail, ring->visible);
    if (!header) {
        /* After a bad size there is no telling where the next record starts. */
        rings->malformed += ring->tail != ring->visible;
        set_tail(ring, ring->visible);
        return false;
    }
    size_t offset = header->type == PERF_RECORD_SAMPLE ? SAMPLE_TIME_OFFSET : header->size - WORD;
    bool has_time = header->type == PERF_RECORD_SAMPLE || ring->attr->flags & ATTR_SAMPLE_ID_ALL;
    ring->next_time = has_time && offset < header->size
                          ? *(const uint64_t *)word_at(ring, ring->tail + offset)
                          : 0;
    return true;
}

/* The kernel wrote it long ago, perhaps on another CPU. A walk would wait for each line in turn. */
static void prefetch_next(const struct ring *ring, const struct perf_event_header *header)
{
    uint64_t next = ring->tail + header->size;
    if (next == ring->visible)
        return;
    for (size_t offset = 0; offset < MIN((size_t)header->size, PREFETCHED); offset += CACHE_LINE)
        __builtin_prefetch(word_at(ring, next + offset));
    __builtin_prefetch(word_at(ring, next + header->size - WORD));
}

static void sift_down(struct rings *rings, size_t position)
{
    struct ring **heap = rings->by_time.items;
    for (size_t child; (child = 2 * position + 1) < rings->by_time.count; position = child) {
        if (child + 1 < rings->by_time.count && heap[child + 1]->next_time < heap[child]->next_time)
            child++;
        if (heap[position]->next_time <= heap[child]->next_time)
            break;
        struct ring *later = heap[position];
        heap[position] = heap[child];
        heap[child] = later;
    }
}

/* Whatever happened before a record of the first look was written before the second. Merging the
 * second until the first is used up therefore keeps cause before effect, without any clock. */
uint64_t rings_drain(struct rings *rings, record_handler *handle, void *context)
{
    if (rings->attr.clockid == CLOCK_BOOTTIME)
        rings->time_suspended = suspended_ns();
    uint64_t fullest = 0;
    size_t rings_due = 0;
    ARRAY_EACH (ring, rings->all) {
        ring->due = read_head(ring);
        fullest = MAX(fullest, ring->due - ring->tail);
    }
    rings->by_time.count = 0;
    ARRAY_EACH (ring, rings->all) {
        ring->visible = read_head(ring);
        if (peek(rings, ring))
            ARRAY_PUSH(rings->by_time, ring);
        rings_due += ring->tail < ring->due;
    }
    for (size_t position = rings->by_time.count / 2; position-- > 0;)
        sift_down(rings, position);

    while (rings_due && rings->by_time.count) {
        struct ring *ring = rings->by_time.items[0];
        const struct perf_event_header *header = word_at(ring, ring->tail);
        bool was_due = ring->tail < ring->due;
        struct perf_record record;
        prefetch_next(ring, header);
        rings->current = ring;
        if (!parse_at(rings, ring, header, rings->joined, &record))
            rings->malformed++;
        else if (record.type != PERF_RECORD_LOST || !ring->may_overflow)
            handle(context, &record);
        rings->current = NULL;
        /* It may hold the stack of any process, and would stay until the next one. */
        if ((ring->tail & (ring->size - 1)) + header->size > ring->size)
            memset(rings->joined, 0, header->size);
        set_tail(ring, ring->tail + header->size);
        if (!peek(rings, ring))
            rings->by_time.items[0] = rings->by_time.items[--rings->by_time.count];
        rings_due -= was_due && ring->tail >= ring->due;
        sift_down(rings, 0);
    }
    return fullest;
}

/* Returns how far it got. */
static uint64_t show_side_band(const struct rings *rings, const struct ring *ring, uint64_t at,
                               record_handler *handle, void *context)
{
    uint64_t room[(PATH_MAX + 256) / WORD];
    const uint64_t head = read_head(ring);
    struct perf_record record;
    for (const struct perf_event_header *header; (header = header_at(ring, at, head));
         at += header->size)
        if (header->type != PERF_RECORD_SAMPLE && header->size <= sizeof room &&
            parse_at(rings, ring, header, room, &record))
            handle(context, &record);
    return at;
}

void rings_look_ahead(const struct rings *rings, record_handler *handle, void *context)
{
    ARRAY_EACH (ring, rings->all)
        show_side_band(rings, ring, ring->tail, handle, context);
}

void rings_preview(struct rings *rings, record_handler *handle, void *context)
{
    ARRAY_EACH (ring, rings->all)
        ring->previewed =
            show_side_band(rings, ring, MAX(ring->previewed, ring->tail), handle, context);
}

bool rings_peek_sample(const struct rings *rings, const struct ring *ring,
                       struct perf_record *record)
{
    const struct perf_event_header *header = header_at(ring, ring->tail, read_head(ring));
    if (!header || header->type != PERF_RECORD_SAMPLE || header->size <= SAMPLE_ADDR_OFFSET)
        return false;
    const uint32_t *task = word_at(ring, ring->tail + SAMPLE_TID_OFFSET);
    const uint64_t *time = word_at(ring, ring->tail + SAMPLE_TIME_OFFSET);
    *record = (struct perf_record){PERF_RECORD_SAMPLE, *time + time_offset_of(rings, ring),
                                   (pid_t)task[0], (pid_t)task[1]};
    record->sample.addr = *(const uint64_t *)word_at(ring, ring->tail + SAMPLE_ADDR_OFFSET);
    return true;
}

bool rings_have_later_sample(const struct rings *rings)
{
    const struct ring *ring = rings->current;
    uint64_t head = read_head(ring);
    const struct perf_event_header *header;
    for (uint64_t at = ring->tail; (header = header_at(ring, at, head)); at += header->size)
        if (at != ring->tail && header->type == PERF_RECORD_SAMPLE)
            return true;
    return false;
}

void rings_abandon_record(const struct rings *rings)
{
    struct ring *ring = rings->current;
    if (ring)
        set_tail(ring,
                 ring->tail + ((const struct perf_event_header *)word_at(ring, ring->tail))->size);
}
