#include "export/formats/metrics.h"

#include <inttypes.h>
#include <time.h>
#include <zlib.h>

#include "compat/text.h"

void metrics_free(struct metrics *metrics)
{
    ARRAY_FREE(metrics->series);
    index_free(&metrics->index);
    string_table_free(&metrics->texts);
}

static bool is_counter(const char *name)
{
    const char *last_word = strrchr(name, '_');
    return last_word && strcmp(last_word, "_total") == 0;
}

/* Equal texts get equal addresses. */
static const char *intern(struct metrics *metrics, const char *text)
{
    return string_table_get(&metrics->texts, string_table_add(&metrics->texts, text));
}

static uint64_t hash_of(const char *name, const char *labels)
{
    return hash_pair(hash_bytes(name, strlen(name)), hash_bytes(labels, strlen(labels)));
}

static struct metric_series *find(const struct metrics *metrics, const char *name,
                                  const char *labels)
{
    INDEX_EACH_MATCH (match, &metrics->index, hash_of(name, labels)) {
        struct metric_series *known = &metrics->series.items[match.id];
        if (strcmp(known->name, name) == 0 && strcmp(known->labels, labels) == 0)
            return known;
    }
    return NULL;
}

static void record(struct metrics *metrics, struct metric_series series)
{
    series.name = intern(metrics, series.name);
    series.labels = intern(metrics, series.labels);
    series.help = intern(metrics, series.help);
    struct metric_series *known = find(metrics, series.name, series.labels);
    if (known) {
        series.value += is_counter(series.name) ? known->value : 0;
        *known = series;
        return;
    }
    if (metrics->series.count == MAX_METRIC_SERIES)
        return;
    index_insert(&metrics->index, hash_of(series.name, series.labels),
                 (uint32_t)metrics->series.count);
    ARRAY_PUSH(metrics->series, series);
}

static void append_quoted(struct buffer *out, const char *value)
{
    AUTO_FREE char *printable = copy_string(value);
    text_make_printable(printable);
    buffer_append(out, "\"", 1);
    for (const char *at = printable; *at; at++) {
        buffer_append(out, "\\", *at == '"' || *at == '\\');
        buffer_append(out, at, 1);
    }
    buffer_append(out, "\"", 1);
}

static char *format_labels(const struct metric *metric)
{
    struct buffer labels = {0};
    for (size_t i = 0; i < COUNT_OF(metric->labels) && metric->labels[i].key; i++) {
        buffer_printf(&labels, "%s%s=", i ? "," : "{", metric->labels[i].key);
        append_quoted(&labels, metric->labels[i].value);
    }
    buffer_append(&labels, "}", labels.size > 0);
    return labels.data;
}

bool metrics_has(const struct metrics *metrics, const struct metric *metric)
{
    AUTO_FREE char *labels = format_labels(metric);
    return find(metrics, metric->name, labels);
}

void metrics_record(struct metrics *metrics, const struct metric *metric, double value)
{
    AUTO_FREE char *labels = format_labels(metric);
    record(metrics, (struct metric_series){metric->name, labels, metric->help, value, time(NULL)});
}

void metrics_merge(struct metrics *metrics, const struct metrics *more)
{
    for (size_t i = 0; i < more->series.count; i++)
        record(metrics, more->series.items[i]);
}

static int compare_series(const void *first, const void *second)
{
    const struct metric_series *a = first;
    const struct metric_series *b = second;
    return a->name != b->name ? strcmp(a->name, b->name) : strcmp(a->labels, b->labels);
}

void metrics_print(const struct metrics *metrics, struct buffer *out)
{
    size_t count = metrics->series.count;
    AUTO_FREE struct metric_series *sorted = allocate(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = metrics->series.items[i];
    qsort(sorted, count, sizeof *sorted, compare_series);
    for (const struct metric_series *at = sorted; at < sorted + count; at++) {
        if (at == sorted || at->name != at[-1].name)
            buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", at->name, at->help, at->name,
                          is_counter(at->name) ? "counter" : "gauge");
        buffer_printf(out, "%s%s %.15g\n", at->name, at->labels, at->value);
    }
}

/* One bad line would make node_exporter drop the whole file, so each has a checksum. */
static unsigned long checksum_of(const char *line)
{
    return crc32(0, (const Bytef *)line, (uInt)strlen(line));
}

void metrics_save(const struct metrics *metrics, struct buffer *out)
{
    for (size_t i = 0; i < metrics->series.count; i++) {
        const struct metric_series *series = &metrics->series.items[i];
        AUTO_FREE char *line =
            format_string("%" PRId64 "\t%.17g\t%s\t%s\t%s", series->changed, series->value,
                          series->name, series->labels, series->help);
        buffer_printf(out, "%08lx\t%s\n", checksum_of(line), line);
    }
}

void metrics_load(struct metrics *metrics, char *saved, int64_t since)
{
    while (saved) {
        char *line = strsep(&saved, "\n");
        unsigned long checksum = strtoul(strsep(&line, "\t"), NULL, 16);
        if (!line || checksum != checksum_of(line))
            continue;
        const char *fields[5];
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = line ? strsep(&line, "\t") : "";
        struct metric_series series = {fields[2], fields[3], fields[4], strtod(fields[1], NULL),
                                       strtoll(fields[0], NULL, 10)};
        if (series.changed >= since)
            record(metrics, series);
    }
}
