#include "agent/metrics/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "agent/privilege/places.h"
#include "agent/shipping/outbox_parts.h"
#include "compat/log.h"
#include "compat/proc.h"
#include "compat/text.h"
#include "export/formats/metrics.h"

#define TOTALS_FILE "metrics.v1"
#define TOTALS_LOCK "metrics.lock"
#define MAX_TOTALS_SIZE (4 * MIB)
#define FORGET_AFTER_SECONDS (7 * 86400)
#define SERVICE_METRIC "oldflame_service_samples_total"
#define MAX_SERVICE_SERIES 300

struct agent_metrics {
    const char *path;
    const struct state *state;
    const struct outbox *outbox;
    struct buffer saved;    /* the totals as we last wrote them, in case their file is removed */
    struct metrics unsaved; /* since then */
    ARRAY(struct service_samples) services;
};

static const struct option_row rows[] = {
    {"metrics-file", .value_name = "FILE", .commands = FOR_CAPTURES | FOR_FLUSH,
     .parse = parse_text, .offset = offsetof(struct metrics_settings, metrics_file),
     .help = "keep oldflame's own metrics in this file, for node_exporter's textfile collector"},
};

const struct option_group metrics_options = {"Metrics", rows, COUNT_OF(rows)};

/* The caller closes place->folder_fd, even on failure. */
static bool find_file(const char *path, struct folder_modes modes, struct place *place)
{
    if (!place_find(path, modes, place))
        return false;
    errno = EINVAL;
    return !place->is_stream;
}

struct agent_metrics *agent_metrics_create(const struct metrics_settings *settings,
                                           const struct state *state, struct outbox *outbox,
                                           struct error *error)
{
    const char *path = settings->metrics_file;
    struct place place = {.folder_fd = -1};
    bool is_usable = !path || find_file(path, EXISTING_FOLDERS, &place);
    close_fd(&place.folder_fd);
    if (!is_usable) {
        error_set(error, "cannot write %s: %s; create its folder, or change --metrics-file", path,
                  place.is_stream ? "it is not a regular file" : path_strerror(errno));
        return NULL;
    }
    struct agent_metrics *agent_metrics = NEW(struct agent_metrics);
    *agent_metrics = (struct agent_metrics){path, state, outbox};
    return agent_metrics;
}

void agent_metrics_destroy(struct agent_metrics *agent_metrics)
{
    if (!agent_metrics)
        return;
    buffer_free(&agent_metrics->saved);
    metrics_free(&agent_metrics->unsaved);
    ARRAY_FREE(agent_metrics->services);
    free(agent_metrics);
}

#define RECORD(agent_metrics, value, ...)                                                          \
    metrics_record(&(agent_metrics)->unsaved, &(struct metric){"oldflame_" __VA_ARGS__},           \
                   (double)(value))

void agent_metrics_count(struct agent_metrics *agent_metrics, const char *name, const char *help,
                         const char *label, const char *value, uint64_t amount)
{
    if (!agent_metrics->path)
        return;
    AUTO_FREE char *whole_name = format_string("oldflame_%s_total", name);
    metrics_record(&agent_metrics->unsaved, &(struct metric){whole_name, help, {{label, value}}},
                   (double)amount);
}

struct usage {
    int64_t cpu_ns; /* with that of its ended children */
    int64_t resident;
};

static struct usage usage_of(pid_t pid)
{
    AUTO_CLOSE int proc_fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct task_stat stat = {.cpu_ns = 0};
    proc_read_process_stat(proc_fd, pid, &stat);
    return (struct usage){.cpu_ns = stat.cpu_ns + stat.children_cpu_ns,
                          .resident = stat.resident_bytes};
}

static uint64_t take(uint64_t *count)
{
    return __atomic_exchange_n(count, 0, __ATOMIC_RELAXED);
}

static void record_process(struct agent_metrics *agent_metrics, const char *role, int64_t cpu_ns,
                           int64_t resident)
{
    RECORD(agent_metrics, (double)MAX(cpu_ns, 0) / NS_PER_SECOND, "cpu_seconds_total",
           "CPU time of oldflame's own processes.", {{"process", role}});
    if (resident > 0)
        RECORD(agent_metrics, resident, "resident_memory_bytes",
               "Resident memory of oldflame's lasting processes.", {{"process", role}});
}

/* The CPU time counted so far is static, because processes outlive a reload and this struct does
 * not. */
static void record_sampler(struct agent_metrics *agent_metrics, pid_t sampler, struct usage usage)
{
    static pid_t last_sampler;
    static int64_t counted;
    counted = sampler == last_sampler ? counted : 0;
    last_sampler = sampler;
    usage.cpu_ns = MAX(usage.cpu_ns, counted);
    record_process(agent_metrics, "sampler", usage.cpu_ns - counted, usage.resident);
    counted = usage.cpu_ns;
}

static void measure_processes(struct agent_metrics *agent_metrics, pid_t sampler)
{
    static int64_t counted;
    int64_t own = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    record_process(agent_metrics, "supervisor", own - counted, usage_of(getpid()).resident);
    counted = own;
    record_process(agent_metrics, "shipper",
                   (int64_t)take(&agent_metrics->outbox->counts->shipper_cpu_ns), 0);
    if (sampler > 0)
        record_sampler(agent_metrics, sampler, usage_of(sampler));
}

static void add_tally(struct agent_metrics *agent_metrics, const struct tally *tally)
{
    RECORD(agent_metrics, tally->kept, "samples_total", "Samples that are in a profile.");
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        RECORD(agent_metrics, tally->lost[reason], "lost_samples_total",
               "Samples that were taken but are in no profile.",
               {{"reason", loss_reason_names[reason]}});
    RECORD(agent_metrics, tally->excluded, "excluded_samples_total",
           "Samples that a rule left out.");
    RECORD(agent_metrics, tally->surplus, "surplus_samples_total",
           "Samples beyond the chosen rate, or of a CPU that idled.");
    RECORD(agent_metrics, tally->throttles, "throttles_total",
           "Times that the kernel paused sampling.");
    RECORD(agent_metrics, tally->outside, "outside_samples_total",
           "Samples of tasks in another PID namespace, which have no stack.");
    RECORD(agent_metrics, tally->whole, "whole_samples_total",
           "Samples whose stack reached its root.");
    RECORD(agent_metrics, tally->inferred, "inferred_samples_total",
           "Whole stacks that were completed by inference.");
    RECORD(agent_metrics, tally->in_spans, "span_samples_total",
           "Samples that carry a span's ids.");
    for (int reason = 0; reason < SPAN_MISS_COUNT; reason++)
        RECORD(agent_metrics, tally->missed_spans[reason], "missed_span_samples_total",
               "Samples whose span could not be told.", {{"reason", span_miss_names[reason]}});
    RECORD(agent_metrics, tally->frames, "frames_total", "Frames of all samples.");
    RECORD(agent_metrics, tally->named_frames, "named_frames_total", "Frames that have a name.");
    if (tally->kept > tally->outside)
        RECORD(agent_metrics, (double)tally->whole / (double)(tally->kept - tally->outside),
               "whole_stack_ratio", "The share of whole stacks in the last window that had any.");
    if (tally->frames)
        RECORD(agent_metrics, (double)tally->named_frames / (double)tally->frames,
               "named_frame_ratio", "The share of named frames in the last window that had any.");
}

void agent_metrics_add_window(struct agent_metrics *agent_metrics, const struct tally *tally,
                              const struct window_metrics *window)
{
    if (!agent_metrics->path)
        return;
    add_tally(agent_metrics, tally);
    RECORD(agent_metrics, window != NULL, "windows_total", "Windows or captures that were stored.");
    RECORD(agent_metrics, window == NULL, "lost_windows_total",
           "Windows or captures that are in no profile.");
    if (!window)
        return;
    RECORD(agent_metrics, time(NULL), "last_window_timestamp_seconds",
           "When the last window was stored.");
    /* The sampler closes its last window itself, and is gone before /proc can be asked. */
    if (window->parent == getpid())
        record_sampler(agent_metrics, window->pid, (struct usage){(int64_t)window->cpu_ns});
    RECORD(agent_metrics, window->peak_memory, "closer_peak_memory_bytes",
           "Peak resident memory of the process that named and encoded the last window.");
    for (size_t i = 0;
         i < MAX_METRICS_SERVICES && agent_metrics->services.count < MAX_METRIC_SERIES; i++) {
        struct service_samples service = window->services[i];
        service.name[sizeof service.name - 1] = '\0';
        if (service.name[0])
            ARRAY_PUSH(agent_metrics->services, service);
    }
}

/* Past MAX_SERVICE_SERIES, further ones count as "[other]". */
static void merge_services(const struct agent_metrics *agent_metrics, struct metrics *totals)
{
    size_t series_count = 0;
    ARRAY_EACH (series, totals->series)
        series_count += strcmp(series->name, SERVICE_METRIC) == 0;
    for (size_t i = 0; i < agent_metrics->services.count * FRAME_KIND_COUNT; i++) {
        const struct service_samples *service =
            &agent_metrics->services.items[i / FRAME_KIND_COUNT];
        size_t kind = i % FRAME_KIND_COUNT;
        if (!service->samples[kind])
            continue;
        struct metric metric = {SERVICE_METRIC,
                                "Samples by service, and by the kind of their innermost frame.",
                                {{LABEL_SERVICE, service->name}, {"kind", frame_kind_names[kind]}}};
        if (!metrics_has(totals, &metric) && series_count++ >= MAX_SERVICE_SERIES)
            metric.labels[0].value = LABEL_OTHER;
        metrics_record(totals, &metric, (double)service->samples[kind]);
    }
}

static void count_shipping(struct agent_metrics *agent_metrics, const char *backend,
                           uint64_t *events)
{
    static const char *const results[EVENT_COUNT] = {
        [EVENT_DELIVERED] = "delivered",
        [EVENT_REFUSED] = "refused",
        [EVENT_DAMAGED] = "damaged",
        [EVENT_DROPPED_FOR_SIZE] = "dropped_for_size",
        [EVENT_DROPPED_FOR_AGE] = "dropped_for_age",
        [EVENT_NOT_STORED] = "not_stored",
        [EVENT_SYMBOLS_DELIVERED] = "delivered",
        [EVENT_SYMBOLS_REFUSED] = "refused",
    };
    for (int event = 0; event < EVENT_COUNT; event++) {
        uint64_t count = take(&events[event]);
        if (!backend && !count)
            continue;
        const char *name = backend ? backend : LABEL_OTHER;
        if (event < EVENT_FAILED_ATTEMPT)
            RECORD(agent_metrics, count, "deliveries_total",
                   "Profiles for the backend, by what became of them.",
                   {{"backend", name}, {"result", results[event]}});
        else if (event > EVENT_FAILED_ATTEMPT)
            RECORD(agent_metrics, count, "symbol_uploads_total",
                   "Symbol files that left the queue.",
                   {{"backend", name}, {"result", results[event]}});
        else
            RECORD(agent_metrics, count, "delivery_failures_total",
                   "Attempts that left something to be sent later.", {{"backend", name}});
        if (event == EVENT_DELIVERED && count)
            RECORD(agent_metrics, time(NULL), "last_delivery_timestamp_seconds",
                   "When the backend last took a profile.", {{"backend", name}});
    }
}

/* These are read afresh each time, so they stay out of the totals. */
static void measure_spool(const struct outbox *outbox, const char *backend, struct metrics *out)
{
    entry_list entries = {0};
    store_list(outbox->folders[FOLDER_SPOOL], backend, &entries);
    uint64_t size = store_measure(outbox->folders[FOLDER_SPOOL], &entries);
    int64_t age =
        entries.count ? unix_ns() - entries.items[0].time_ns - entries.items[0].duration_ns : 0;
    struct metric metric = {
        "oldflame_spool_profiles", "Profiles that wait for the backend.", {{"backend", backend}}};
    metrics_record(out, &metric, (double)entries.count);
    metric.name = "oldflame_spool_bytes";
    metric.help = "The size of the profiles that wait for the backend.";
    metrics_record(out, &metric, (double)size);
    metric.name = "oldflame_spool_oldest_age_seconds";
    metric.help = "How long the oldest profile has waited for the backend, or 0.";
    metrics_record(out, &metric, (double)MAX(age, 0) / NS_PER_SECOND);
    ARRAY_FREE(entries);
}

static int lock_totals(const struct state *state)
{
    AUTO_CLOSE int fd = state_open_lock(state, TOTALS_LOCK);
    return lock_briefly(fd) ? take_fd(&fd) : -1;
}

/* Adds the unsaved counts to the saved totals. If saving fails, they are added next time. */
static void update_totals(struct agent_metrics *agent_metrics, bool is_locked,
                          struct metrics *totals)
{
    int folder = agent_metrics->state->fd;
    AUTO_BUFFER struct buffer text = {0};
    if (!read_file(folder, TOTALS_FILE, MAX_TOTALS_SIZE, &text)) {
        text.size = 0;
        buffer_printf(&text, "%s", agent_metrics->saved.size ? agent_metrics->saved.data : "");
    }
    metrics_load(totals, text.data, time(NULL) - FORGET_AFTER_SECONDS);
    metrics_merge(totals, &agent_metrics->unsaved);
    merge_services(agent_metrics, totals);
    text.size = 0;
    metrics_save(totals, &text);
    if (is_locked && write_file_atomically(folder, TOTALS_FILE, 0600, text.data, text.size)) {
        agent_metrics->saved.size = 0;
        buffer_append(&agent_metrics->saved, text.data, text.size);
        metrics_free(&agent_metrics->unsaved);
        ARRAY_FREE(agent_metrics->services);
    }
}

void agent_metrics_write(struct agent_metrics *agent_metrics, pid_t sampler)
{
    if (!agent_metrics->path)
        return;
    const struct outbox *outbox = agent_metrics->outbox;
    measure_processes(agent_metrics, sampler);
    for (size_t i = 0; i <= outbox->backend_count; i++)
        count_shipping(agent_metrics, i < outbox->backend_count ? outbox->backends[i].name : NULL,
                       outbox->counts->events[i]);
    AUTO_CLOSE int lock = lock_totals(agent_metrics->state);
    struct metrics all = {0};
    update_totals(agent_metrics, lock >= 0, &all);
    for (size_t i = 0; i < outbox->backend_count; i++)
        measure_spool(outbox, outbox->backends[i].name, &all);
    AUTO_BUFFER struct buffer text = {0};
    metrics_print(&all, &text);
    metrics_free(&all);
    /* node_exporter runs as a user of its own, so a folder that was removed comes back readable. */
    struct place place;
    if (!find_file(agent_metrics->path, (struct folder_modes){0755, 0755}, &place) ||
        !write_file_atomically(place.folder_fd, place.name, 0644, text.data, text.size))
        log_warning("cannot write %s: %s; check --metrics-file", agent_metrics->path,
                    path_strerror(errno));
    close_fd(&place.folder_fd);
}
