#include "agent/sampler/heap_reader.h"

#include "agent/tracking/named_mappings.h"
#include "compat/log_file.h"

static bool is_log(const char *path)
{
    return log_file_is_at(path, HEAP_LOG_NAME);
}

static bool read_at(const struct heap_reader *reader, uint64_t offset, void *out, size_t size)
{
    return memory_reader_read(&reader->source, reader->base + offset, out, size) == size;
}

bool heap_reader_open(struct heap_reader *reader, struct access *access, pid_t pid, bool holds_file)
{
    struct found_log log;
    if (!find_log(access, pid, is_log, holds_file, &log))
        return false;
    *reader = (struct heap_reader){log.source, log.base, .tail = HEAP_RING_SIZE};
    if (log.source.fd >= 0)
        ARRAY_PUSH(access->memory_fds, log.source.fd);
    if (read_at(reader, 0, &reader->header, sizeof reader->header) &&
        reader->header.version == HEAP_LOG_VERSION)
        return true;
    heap_reader_close(reader);
    return false;
}

void heap_reader_close(struct heap_reader *reader)
{
    memory_reader_close(&reader->source);
}

bool heap_reader_refresh(struct heap_reader *reader)
{
    struct heap_header header;
    if (!read_at(reader, 0, &header, sizeof header) ||
        header.created_at != reader->header.created_at)
        return false;
    reader->header = header;
    return true;
}

static uint64_t offset_of_sample(uint64_t position)
{
    return offsetof(struct heap_log, ring) + position % HEAP_RING_SIZE;
}

/* Goes on from the first sample in the younger half of the ring, or else from the head. */
static void catch_up(struct heap_reader *reader, struct heap_sample_copy *scratch)
{
    uint64_t head = reader->header.head;
    uint64_t from = (head - HEAP_RING_SIZE / 2) & ~(uint64_t)(HEAP_SAMPLE_ALIGNMENT - 1);
    size_t size = MIN(sizeof scratch->stack, HEAP_RING_SIZE - from % HEAP_RING_SIZE);
    reader->was_overrun = true;
    reader->tail = head;
    if (!read_at(reader, offset_of_sample(from), scratch->stack, size))
        return;
    for (size_t at = 0; at < size && reader->tail == head; at += HEAP_SAMPLE_ALIGNMENT)
        if (memcmp(scratch->stack + at, &(uint64_t){from + at}, sizeof from) == 0)
            reader->tail = from + at;
    memset(scratch->stack, 0, size);
}

static bool is_overrun(const struct heap_reader *reader)
{
    return reader->header.head - reader->tail > HEAP_RING_SIZE;
}

static bool is_sound(const struct heap_sample *sample)
{
    return sample->stack_size <= HEAP_MAX_STACK &&
           sample->size >= sizeof *sample + sample->stack_size && sample->size < HEAP_RING_SIZE &&
           sample->size % HEAP_SAMPLE_ALIGNMENT == 0 && sample->slot <= HEAP_NO_SLOT;
}

bool heap_reader_next(struct heap_reader *reader, int64_t until, struct heap_sample_copy *copy)
{
    struct heap_sample *sample = &copy->sample;
    if (is_overrun(reader))
        catch_up(reader, copy);
    uint64_t offset = offset_of_sample(reader->tail);
    /* The position comes first, so what is read after it is at least as new. */
    if (reader->tail == reader->header.head || !read_at(reader, offset, sample, sizeof *sample) ||
        sample->position != reader->tail || !is_sound(sample) || sample->time >= until)
        return false;
    if (!read_at(reader, offset + sizeof *sample, copy->stack, sample->stack_size) ||
        !heap_reader_refresh(reader) || is_overrun(reader)) {
        memset(copy->stack, 0, sample->stack_size);
        return false;
    }
    reader->tail += sample->size;
    return true;
}

bool heap_reader_slots(const struct heap_reader *reader, struct heap_slot slots[HEAP_SLOTS])
{
    return read_at(reader, offsetof(struct heap_log, slots), slots, HEAP_SLOTS * sizeof *slots);
}
