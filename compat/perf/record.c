#include "compat/perf/record.h"

#include <sys/sysmacros.h>

#include "compat/cursor.h"

static void read_task(struct cursor *cursor, struct perf_record *record)
{
    record->pid = (pid_t)cursor_u32(cursor);
    record->tid = (pid_t)cursor_u32(cursor);
}

static void read_chains(struct cursor *cursor, struct perf_sample *sample)
{
    uint64_t count = cursor_u64(cursor);
    const uint64_t *entries = cursor_take(cursor, MIN(count, UINT16_MAX) * sizeof *entries);
    struct address_list *chain = NULL;
    for (size_t i = 0; entries && i < count; i++) {
        if (entries[i] < PERF_CONTEXT_MAX) {
            if (chain)
                chain->count++;
        } else if (chain == &sample->user_chain) {
            break; /* a wild frame pointer can yield anything, markers too */
        } else {
            chain = entries[i] == PERF_CONTEXT_KERNEL ? &sample->kernel_chain
                    : entries[i] == PERF_CONTEXT_USER ? &sample->user_chain
                                                      : NULL;
            if (chain)
                *chain = (struct address_list){&entries[i + 1], 0};
        }
    }
}

static void read_stack(struct cursor *cursor, struct perf_sample *sample)
{
    uint64_t room = cursor_u64(cursor);
    if (room == 0)
        return;
    sample->stack = cursor_take(cursor, room);
    uint64_t valid = cursor_u64(cursor);
    cursor->failed |= valid > room;
    sample->stack_size = valid;
}

static void read_sample(const struct perf_event_attr *attr, struct cursor *cursor, uint16_t misc,
                        struct perf_record *record)
{
    struct perf_sample *sample = &record->sample;
    sample->is_in_kernel = (misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    uint64_t ip = cursor_u64(cursor);
    sample->ip = (misc & PERF_RECORD_MISC_CPUMODE_MASK) > PERF_RECORD_MISC_USER ? 0 : ip;
    read_task(cursor, record);
    record->time = cursor_u64(cursor);
    if (attr->sample_type & PERF_SAMPLE_ADDR)
        sample->addr = cursor_u64(cursor);
    if (attr->sample_type & PERF_SAMPLE_PERIOD)
        sample->period = cursor_u64(cursor);
    if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
        read_chains(cursor, sample);
    if (attr->sample_type & PERF_SAMPLE_REGS_USER) {
        sample->register_abi = cursor_u64(cursor);
        size_t count = (size_t)__builtin_popcountll(attr->sample_regs_user);
        if (sample->register_abi != PERF_SAMPLE_REGS_ABI_NONE)
            sample->registers = cursor_take(cursor, count * sizeof(uint64_t));
    }
    if (attr->sample_type & PERF_SAMPLE_STACK_USER)
        read_stack(cursor, sample);
    if (attr->sample_type & PERF_SAMPLE_DATA_PAGE_SIZE)
        sample->data_page_size = cursor_u64(cursor);
}

static void read_mapping(struct cursor *cursor, struct perf_record *record)
{
    struct mmap_event *mapping = &record->mapping;
    read_task(cursor, record);
    mapping->start = cursor_u64(cursor);
    mapping->end = mapping->start + cursor_u64(cursor);
    mapping->offset = cursor_u64(cursor);
    if (record->type == PERF_RECORD_MMAP2) {
        uint32_t device_major = cursor_u32(cursor);
        uint32_t device_minor = cursor_u32(cursor);
        mapping->device = makedev(device_major, device_minor);
        mapping->inode = cursor_u64(cursor);
        mapping->generation = cursor_u64(cursor);
        cursor_u64(cursor); /* protection and flags */
    }
    mapping->path = cursor_string(cursor);
    cursor->failed |= mapping->end <= mapping->start;
    record->type = PERF_RECORD_MMAP;
}

static void read_body(struct cursor *cursor, uint16_t misc, struct perf_record *record)
{
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        read_mapping(cursor, record);
        break;
    case PERF_RECORD_COMM:
        read_task(cursor, record);
        record->comm.name = cursor_string(cursor);
        record->comm.is_exec = misc & PERF_RECORD_MISC_COMM_EXEC;
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->pid = (pid_t)cursor_u32(cursor);
        record->parent.pid = (pid_t)cursor_u32(cursor);
        record->tid = (pid_t)cursor_u32(cursor);
        record->parent.tid = (pid_t)cursor_u32(cursor);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE: /* of the task in the trailer */
        record->type = PERF_RECORD_SWITCH;
        record->switched.is_out = misc & PERF_RECORD_MISC_SWITCH_OUT;
        record->switched.is_preempted = misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        break;
    case PERF_RECORD_LOST:
        cursor_u64(cursor); /* the event's id */
        record->lost = cursor_u64(cursor);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        record->lost = cursor_u64(cursor);
        record->type = PERF_RECORD_LOST;
        break;
    default:
        break;
    }
}

bool perf_record_parse(const struct perf_event_attr *attr, const void *bytes, size_t size,
                       struct perf_record *record)
{
    struct cursor cursor = cursor_over(bytes, size);
    memset(record, 0, sizeof *record);
    record->type = cursor_u32(&cursor);
    uint16_t misc = cursor_u16(&cursor);
    cursor_u16(&cursor); /* the size */
    if (record->type == PERF_RECORD_SAMPLE) {
        read_sample(attr, &cursor, misc, record);
        return !cursor.failed;
    }
    if (attr->flags & ATTR_SAMPLE_ID_ALL) {
        const size_t trailer_size = 16; /* the task, then the time */
        if (cursor.left < trailer_size)
            return false;
        cursor.left -= trailer_size;
        struct cursor trailer = cursor_over(cursor.at + cursor.left, trailer_size);
        read_task(&trailer, record);
        record->time = cursor_u64(&trailer);
    }
    read_body(&cursor, misc, record);
    return !cursor.failed;
}
