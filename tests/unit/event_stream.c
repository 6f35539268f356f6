#include "tests/unit/event_stream.h"

#include "agent/privilege/paths.h"

#define RING_SIZE (64 * KIB)

static bool start_opener(void *rights, int channel)
{
    return opener_start(channel, rights) > 0;
}

static struct events events_of(enum event_kind kind)
{
    struct events events = {.kind = kind, .period_ns = STREAM_PERIOD_NS, .ring_size = RING_SIZE};
    events.rings.count = STREAM_CPUS;
    events.attr = (struct perf_event_attr){
        .sample_period = kind == EVENT_PAGE_FAULTS ? STREAM_FAULT_PERIOD : STREAM_PERIOD_NS,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
                       PERF_SAMPLE_CALLCHAIN,
        .flags = ATTR_SAMPLE_ID_ALL | ATTR_EXCLUDE_IDLE};
    return events;
}

struct event_stream *stream_open(const enum event_kind *kinds, size_t count)
{
    struct event_stream *stream = NEW(struct event_stream);
    stream->events = stream->set.items;
    stream->set.count = count;
    for (size_t i = 0; i < count; i++) {
        stream->events[i] = events_of(kinds[i]);
        stream->events[i].is_first = i == 0;
        event_list_add(&stream->set.chosen, kinds[i]);
        stream->dense[i] =
            events_of(kinds[i] == EVENT_OFF_CPU ? EVENT_SWITCH_STACKS : EVENT_EACH_PAGE_FAULT);
        if (kinds[i] == EVENT_OFF_CPU || kinds[i] == EVENT_PAGE_FAULTS)
            stream->events[i].dense = &stream->dense[i];
    }
    struct error error;
    stream->rights =
        (struct opener_rights){open_proc(&error), &stream->settings.symbolizer.debug_folders};
    access_init(&stream->access, start_opener, &stream->rights);
    stream->settings.capture.skips_runtimes = true;
    stream->state.fd = -1;
    stream->storage.symbolizer =
        symbolizer_open(&stream->settings.symbolizer, &stream->state, NULL);
    struct sampler_job job = {&stream->settings, &stream->storage,  &stream->target,
                              &stream->set,      &stream->progress, .channel = -1};
    stream->intake = intake_create(&job, &stream->access);
    for (size_t i = 0; i < count; i++)
        for (const struct events *events = &stream->events[i]; events; events = events->dense)
            for (int cpu = 0; cpu < STREAM_CPUS; cpu++)
                intake_add_ring(stream->intake, events, cpu,
                                allocate(1, (size_t)getpagesize() + RING_SIZE));
    return stream;
}

void stream_close(struct event_stream *stream)
{
    ARRAY_EACH (ring, stream->intake->rings.all)
        free(ring->control);
    intake_destroy(stream->intake);
    symbolizer_close(stream->storage.symbolizer);
    access_close(&stream->access);
    close(stream->rights.proc_fd);
    free(stream);
}

void stream_drain(struct event_stream *stream)
{
    stream->intake->next_census = NEVER; /* it would find that the processes do not exist */
    intake_drain(stream->intake);
}

static void put_record(struct event_stream *stream, const struct events *events, uint32_t type,
                       uint16_t misc, const void *body, size_t size)
{
    struct perf_event_header header = {type, misc, (uint16_t)(sizeof header + size)};
    AUTO_BUFFER struct buffer record = {0};
    buffer_append(&record, &header, sizeof header);
    buffer_append(&record, body, size);
    ARRAY_EACH (ring, stream->intake->rings.all) {
        if (ring->attr != &events->attr || ring->cpu != stream->cpu)
            continue;
        for (size_t i = 0; i < record.size; i++)
            ((char *)ring->data)[ring->control->data_head++ % RING_SIZE] = record.data[i];
        assert(ring->control->data_head - ring->control->data_tail <= RING_SIZE);
    }
}

static uint64_t pair(pid_t first, pid_t second)
{
    return (uint64_t)second << 32 | (uint32_t)first;
}

/* `fields`, then `name` unless it is NULL, then the sample_id. */
static void put_side_band(struct event_stream *stream, const struct events *events,
                          struct perf_event_header header, uint64_t task, const uint64_t *fields,
                          size_t count, const char *name)
{
    uint64_t body[8 + PATH_MAX / 8] = {0};
    memcpy(body, fields, count * sizeof *fields);
    if (name) {
        memcpy(body + count, name, strlen(name) + 1);
        count += strlen(name) / 8 + 1;
    }
    body[count++] = task;
    body[count++] = ++stream->time;
    put_record(stream, events, header.type, header.misc, body, count * sizeof *body);
}

static void put_task_event(struct event_stream *stream, uint32_t type, pid_t pid, pid_t tid,
                           pid_t parent)
{
    const uint64_t fields[] = {pair(pid, parent), pair(tid, parent), stream->time + 1};
    put_side_band(stream, stream->events, (struct perf_event_header){type}, pair(pid, tid), fields,
                  COUNT_OF(fields), NULL);
}

void put_fork(struct event_stream *stream, pid_t pid, pid_t tid, pid_t parent)
{
    put_task_event(stream, PERF_RECORD_FORK, pid, tid, parent);
}

void put_exit(struct event_stream *stream, pid_t pid, pid_t tid)
{
    put_task_event(stream, PERF_RECORD_EXIT, pid, tid, pid);
}

void put_comm(struct event_stream *stream, pid_t pid, pid_t tid, const char *name, bool is_exec)
{
    const uint64_t task = pair(pid, tid);
    struct perf_event_header header = {PERF_RECORD_COMM, is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0};
    put_side_band(stream, stream->events, header, task, &task, 1, name);
}

void put_mmap(struct event_stream *stream, pid_t pid, const struct mmap_event *mapping)
{
    const uint64_t fields[] = {pair(pid, pid), mapping->start, mapping->end - mapping->start,
                               mapping->offset};
    put_side_band(stream, stream->events, (struct perf_event_header){PERF_RECORD_MMAP}, fields[0],
                  fields, COUNT_OF(fields), mapping->path);
}

void put_lost(struct event_stream *stream, uint64_t count)
{
    const uint64_t fields[] = {0, count};
    put_side_band(stream, stream->events, (struct perf_event_header){PERF_RECORD_LOST}, 0, fields,
                  COUNT_OF(fields), NULL);
}

void put_switch(struct event_stream *stream, const struct events *events, pid_t pid, uint16_t misc)
{
    const uint64_t other_task = 0;
    put_side_band(stream, events, (struct perf_event_header){PERF_RECORD_SWITCH_CPU_WIDE, misc},
                  pair(pid, pid), &other_task, 1, NULL);
}

void put_sample(struct event_stream *stream, const struct events *events, pid_t pid, uint64_t ip,
                uint64_t addr)
{
    const uint64_t body[] = {ip, pair(pid, pid), ++stream->time, addr, 2, PERF_CONTEXT_KERNEL, ip};
    put_record(stream, events, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, body, sizeof body);
}

void put_user_sample(struct event_stream *stream, pid_t pid, uint64_t ip)
{
    const uint64_t body[] = {ip, pair(pid, pid), ++stream->time, 0, 2, PERF_CONTEXT_USER, ip};
    put_record(stream, stream->events, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, body,
               sizeof body);
}

void put_cut_sample(struct event_stream *stream)
{
    const uint64_t body[] = {1, pair(UNUSED_PID, UNUSED_PID), ++stream->time};
    put_record(stream, stream->events, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, body,
               sizeof body);
}
