#include "agent/spans/spans.h"

#include <errno.h>

#include "agent/spans/reader.h"
#include "agent/tracking/named_mappings.h"
#include "agent/tracking/process_context.h"
#include "compat/clock.h"
#include "compat/log_file.h"
#include "compat/text.h"

/* The logs of further processes are read through the opener, which fails once they have exited. */
#define MAX_HELD_LOGS 512
/* Past this much text in a window, a thread's labels are left out, though not its ids. */
#define MOST_TEXT_FOR_LABELS (8 * MIB)
#define READERS_LIFETIME (30 * NS_PER_SECOND)
#define FIRST_RETRY NS_PER_MS
#define LAST_RETRY (10 * NS_PER_SECOND)

/* A process that has the library. */
struct traced {
    struct spans *spans;
    struct span_reader reader;
    bool has_log;
    uint64_t address;  /* of the log in the process */
    int64_t forked_at; /* an older log is its parent's */
    int64_t next_look, retry;
    uint32_t losses_seen;
};

static void drop_log(struct traced *traced)
{
    if (!traced->has_log)
        return;
    traced->spans->held_logs -= traced->reader.source.fd >= 0;
    span_reader_close(&traced->reader);
    traced->has_log = false;
    traced->next_look = traced->retry = 0;
}

static void stop_tracing(struct process *process)
{
    if (process->traced)
        drop_log(process->traced);
    free(process->traced);
    process->traced = NULL;
}

static void forget_process(void *context, struct process *process)
{
    (void)context;
    stop_tracing(process);
    process->files_seen_by_spans = 0;
}

static bool is_library(const char *path)
{
    return text_after(path_basename(path), SPAN_LIBRARY_NAME);
}

static bool is_log(const char *path)
{
    return log_file_is_at(path, SPAN_LOG_NAME);
}

static void notice_library(struct spans *spans, struct process *process)
{
    process->files_seen_by_spans = process->space->files_mapped;
    ARRAY_EACH (mapping, process->space->mappings) {
        if (!process->traced && mapping->file && is_library(mapping->file->path)) {
            process->traced = NEW(struct traced);
            *process->traced = (struct traced){spans, .losses_seen = spans->tracker->losses};
        }
    }
}

/* A descriptor of the log's file keeps it readable after the process has gone. */
static bool open_log(struct traced *traced, pid_t tid)
{
    struct spans *spans = traced->spans;
    struct found_log log;
    if (!find_log(spans->tracker->access, tid, is_log, spans->held_logs < MAX_HELD_LOGS, &log))
        return false;
    struct span_reader *reader = &traced->reader;
    if (!span_reader_open(reader, log.source, log.base) ||
        span_host_time(reader, reader->header.created_at) < traced->forked_at) {
        span_reader_close(reader);
        return false;
    }
    spans->held_logs += log.source.fd >= 0;
    traced->address = log.address;
    return true;
}

/* The log of a process that has ended is all that is left of it, and so is kept. */
static bool has_left_log(const struct traced *traced, pid_t tid)
{
    const struct memory_reader memory = {traced->spans->tracker->access, tid, -1};
    struct span_header header;
    if (memory_reader_read(&memory, traced->address, &header, sizeof header) != sizeof header)
        return errno == EFAULT;
    return header.created_at != traced->reader.header.created_at;
}

/* The library makes its log as it is loaded, so a second look is seldom needed. */
static bool hold_log(struct traced *traced, pid_t tid)
{
    struct tracker *tracker = traced->spans->tracker;
    /* The record of an exec may be among those lost. */
    if (traced->losses_seen != tracker->losses && traced->has_log && has_left_log(traced, tid))
        drop_log(traced);
    traced->losses_seen = tracker->losses;
    if (traced->has_log || tracker->now < traced->next_look)
        return traced->has_log;
    if (!task_exists(tid)) {
        /* Makes record drain more often, so as to catch the next such process alive. */
        tracker->modules.vanished++;
        return false;
    }
    traced->retry = MIN(MAX(2 * traced->retry, FIRST_RETRY), LAST_RETRY);
    traced->next_look = tracker->now + traced->retry;
    return traced->has_log = open_log(traced, tid);
}

/* RHEL 6 reports an exec as no more than a change of name. */
static void doubt_program(void *context, struct process *process)
{
    const struct spans *spans = context;
    if (!(spans->tracker->rings->attr.flags & ATTR_COMM_EXEC) && process->traced)
        drop_log(process->traced);
}

/* Takes hold of a new log while its process lives. `fork_time` is NULL unless it was just forked.
 */
static void start_tracing(struct spans *spans, struct task *task, const uint64_t *fork_time)
{
    struct tracker *tracker = spans->tracker;
    struct process *process = task->process;
    stop_tracing(process);
    notice_library(spans, process);
    struct moment moment;
    if (!process->traced)
        return;
    if (fork_time && sample_clock_convert(spans->clock, *fork_time, &moment))
        process->traced->forked_at = moment.time - moment.doubt;
    if (task_exists(task->tid) &&
        describe_task(spans->describer, &tracker->tasks, task, tracker->now))
        hold_log(process->traced, task->tid);
}

static void follow_fork(void *spans, struct task *child, uint64_t time)
{
    struct process *process = child->process;
    /* A parent that has been searched tells whether the child need be. */
    if (process->parent && !process->parent->traced &&
        process->parent->files_seen_by_spans == process->space->files_mapped)
        process->files_seen_by_spans = process->space->files_mapped;
    else
        start_tracing(spans, child, &time);
}

static void follow_map(void *spans, struct task *task, const char *path)
{
    if (is_library(path))
        start_tracing(spans, task, NULL);
}

void spans_init(struct spans *spans, struct tracker *tracker, const struct describer *describer,
                struct sample_clock *clock, bool keeps_times)
{
    *spans =
        (struct spans){tracker, describer, clock, own_namespace("/proc/self/ns/pid"), keeps_times};
    tracker_add_observer(tracker, (struct process_observer){.context = spans,
                                                            .on_fork = follow_fork,
                                                            .on_exec = forget_process,
                                                            .on_rename = doubt_program,
                                                            .on_map = follow_map,
                                                            .on_exit = forget_process});
}

/* In another PID namespace a thread has another number, which RHEL 7 does not disclose. The address
 * of its list of robust futexes is the same for everyone. */
static bool identify(const struct traced *traced, struct task *task, struct span_query *query)
{
    const struct span_header *header = &traced->reader.header;
    uint64_t ours = traced->spans->pid_namespace;
    if (header->pid == task->process->pid &&
        (!header->pid_namespace || !ours || header->pid_namespace == ours))
        query->tid = task->tid;
    else if (task->tid == task->process->pid)
        query->tid = header->pid;
    else
        task_robust_list(task, traced->spans->tracker->access);
    query->robust_list = task->robust_list;
    return query->tid || query->robust_list;
}

static enum span_miss find_span(struct traced *traced, struct task *task, uint64_t record_time,
                                int64_t held_since, struct span_ids *ids)
{
    struct sample_clock *clock = traced->spans->clock;
    struct moment moment;
    if (!hold_log(traced, task->tid))
        return SPAN_UNREADABLE;
    if (!clock->is_exact)
        traced->spans->needed_readers_at = traced->spans->tracker->now;
    if (held_since && !clock->is_exact)
        moment = (struct moment){held_since - clock->own_offset, 0};
    else if (!sample_clock_convert(clock, record_time, &moment) || clock->follows_ticks)
        return SPAN_TIME_IN_DOUBT;
    struct span_query query = {.earliest = moment.time - moment.doubt,
                               .latest = moment.time + moment.doubt,
                               .now = monotonic_ns() - clock->own_offset};
    if (!identify(traced, task, &query))
        return SPAN_UNREADABLE;
    traced->reader.source.tid = task->tid;
    return span_reader_find(&traced->reader, &query, ids);
}

static int64_t unix_time_of(const struct spans *spans, uint64_t record_time)
{
    const struct tracker *tracker = spans->tracker;
    struct moment moment;
    if (!sample_clock_convert(spans->clock, record_time, &moment))
        return tracker->unix_now;
    return moment.time + spans->clock->own_offset - tracker->now + tracker->unix_now;
}

static uint32_t add_id(struct window *window, const uint8_t *id, size_t size)
{
    char text[2 * sizeof(struct span_ids) + 1];
    text_hex(text, id, size);
    return string_table_add(&window->strings, text);
}

bool spans_need_readers(const struct spans *spans)
{
    return spans->needed_readers_at &&
           spans->tracker->now - spans->needed_readers_at < READERS_LIFETIME;
}

uint32_t spans_refine(struct spans *spans, struct window *window, uint32_t label_set,
                      struct task *task, uint64_t record_time, int64_t held_since)
{
    if (!task || !spans->clock)
        return label_set;
    struct process *process = task->process;
    if (process->files_seen_by_spans != process->space->files_mapped)
        notice_library(spans, process);
    if (!process->traced && !spans->keeps_times)
        return label_set;
    static const struct span_ids none;
    struct span_ids ids = none;
    enum span_miss miss = process->traced
                              ? find_span(process->traced, task, record_time, held_since, &ids)
                              : SPAN_NOT_MISSED;
    bool has_span = memcmp(&ids, &none, sizeof ids) != 0;
    if (miss != SPAN_NOT_MISSED)
        window->tally.missed_spans[miss]++;
    if (!has_span && !spans->keeps_times)
        return label_set;
    if (window->label_sets.count >= MAX_REFINED_LABEL_SETS) {
        window->tally.missed_spans[SPAN_WINDOW_FULL]++;
        return label_set;
    }
    struct label_set refined = window->label_sets.items[label_set];
    if (has_span) {
        window->tally.in_spans += !refined.trace_id && !refined.span_id;
        refined.trace_id = add_id(window, ids.trace, sizeof ids.trace);
        refined.span_id = add_id(window, ids.span, sizeof ids.span);
    }
    if (spans->keeps_times) {
        refined.tid = (uint32_t)task->tid;
        refined.time = unix_time_of(spans, record_time);
    }
    return window_add_label_set(window, refined);
}

uint32_t spans_add_thread_labels(struct window *window, uint32_t label_set,
                                 const struct thread_labels *labels)
{
    if (thread_labels_are_empty(labels))
        return label_set;
    const bool has_span = labels->trace_id[0] || labels->span_id[0];
    if (window->label_sets.count >= MAX_REFINED_LABEL_SETS) {
        window->tally.missed_spans[SPAN_WINDOW_FULL] += has_span;
        return label_set;
    }
    struct label_set refined = window->label_sets.items[label_set];
    window->tally.in_spans += has_span;
    refined.trace_id = string_table_add(&window->strings, labels->trace_id);
    refined.span_id = string_table_add(&window->strings, labels->span_id);
    const size_t known = string_table_count(&window->strings);
    if (window->thread_label_bytes < MOST_TEXT_FOR_LABELS)
        refined.thread_labels = string_table_add(&window->strings, labels->lines);
    if (refined.thread_labels >= known)
        window->thread_label_bytes += strlen(labels->lines);
    return window_add_label_set(window, refined);
}
