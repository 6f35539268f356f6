/* The part of the metrics that is worked out in the process that holds the profile. */
#include <sys/resource.h>

#include "agent/metrics/metrics.h"
#include "compat/text.h"

struct service_row {
    uint32_t name;
    uint64_t total, samples[FRAME_KIND_COUNT];
};

static int compare_totals(const void *first, const void *second)
{
    return COMPARE(((const struct service_row *)second)->total,
                   ((const struct service_row *)first)->total);
}

static void count_services(const struct profile *profile, struct window_metrics *out)
{
    size_t count = profile->label_sets.count;
    AUTO_FREE struct service_row *services = allocate(count, sizeof *services);
    AUTO_FREE uint32_t *row_of_set = allocate(count, sizeof *row_of_set);
    struct string_table names = {0};
    for (uint32_t set = 0; set < count; set++) {
        uint32_t name = profile_label_text(profile, set, LABEL_SERVICE);
        row_of_set[set] =
            string_table_add(&names, name ? profile_text(profile, name) : LABEL_OTHER) - 1;
        services[row_of_set[set]].name = row_of_set[set] + 1;
    }
    ARRAY_EACH (sample, profile->samples) {
        enum frame_kind kind =
            sample->frame_count ? frame_kind_of(profile, profile->frames.items[sample->first_frame])
                                : FRAME_KIND_NONE;
        struct service_row *row = &services[row_of_set[sample->label_set]];
        row->samples[kind] += (uint64_t)profile_values(profile, sample)[0];
        row->total += (uint64_t)profile_values(profile, sample)[0];
    }
    qsort(services, names.strings.count, sizeof *services, compare_totals);
    for (size_t i = 0; i < names.strings.count; i++) {
        struct service_samples *slot = &out->services[MIN(i, MAX_METRICS_SERVICES - 1)];
        text_copy(slot->name, sizeof slot->name,
                  i < MAX_METRICS_SERVICES ? string_table_get(&names, services[i].name)
                                           : LABEL_OTHER);
        for (int kind = 0; kind < FRAME_KIND_COUNT; kind++)
            slot->samples[kind] += services[i].samples[kind];
    }
    string_table_free(&names);
}

static int64_t cpu_ns_of(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_SECOND +
           (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000;
}

void window_metrics_measure(const struct profile *profile, struct window_metrics *out)
{
    memset(out, 0, sizeof *out);
    count_services(profile, out);
    struct rusage own;
    struct rusage children;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    out->pid = getpid();
    out->parent = getppid();
    out->cpu_ns = (uint64_t)(cpu_ns_of(&own) + cpu_ns_of(&children));
    out->peak_memory = (uint64_t)MAX(own.ru_maxrss, children.ru_maxrss) * KIB;
}
