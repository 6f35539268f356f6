/* A window's cells are varints: for each type a divisor of all its values, and then for each sample
 * its position in the pool and its values over those divisors. */
#include "export/report/summary.h"

#include "export/formats/gzip.h"
#include "export/formats/pprof.h"
#include "export/report/addition.h"
#include "export/report/rounding.h"

/* These bound the memory of the worker that makes one. */
#define MAX_FRAMES (4 * MIB)
#define MAX_LABEL_SETS 100000
#define MAX_CELLS_SIZE (24 * MIB)
#define MAX_WINDOWS 100000
#define MAX_SIZE (128 * MIB)
#define MAX_VALUE (INT64_C(1) << 48)

void summary_free(struct summary *summary)
{
    pool_free(&summary->pool);
    ARRAY_FREE(summary->windows);
    index_free(&summary->window_index);
    buffer_free(&summary->cells);
    *summary = (struct summary){.windows = {0}};
}

const struct summary_window *summary_find(const struct summary *summary, const struct entry *entry)
{
    INDEX_EACH_MATCH (match, &summary->window_index,
                      hash_mix((uint64_t)entry->time_ns, entry->checksum)) {
        const struct summary_window *window = &summary->windows.items[match.id];
        if (window->filed_at == entry->time_ns && window->checksum == entry->checksum)
            return window;
    }
    return NULL;
}

static void push_window(struct summary *summary, struct summary_window window)
{
    index_insert(&summary->window_index, hash_mix((uint64_t)window.filed_at, window.checksum),
                 (uint32_t)summary->windows.count);
    ARRAY_PUSH(summary->windows, window);
}

static const char *host_of(const struct profile *profile, uint32_t label_set)
{
    return profile_text(profile, profile_label_text(profile, label_set, LABEL_HOST));
}

static bool is_like(const struct profile *pool, const struct profile *window)
{
    if (!pool->value_type_count)
        return window->value_type_count > 0;
    for (size_t i = 0; i < pool->value_type_count; i++)
        if (find_like_column(window, pool, i) != i)
            return false;
    return window->value_type_count == pool->value_type_count &&
           profile_default_column(window) == profile_default_column(pool);
}

static bool takes(const struct summary *summary, const struct profile *window)
{
    const struct profile *pool = &summary->pool.profile;
    const struct profile *first = pool->label_sets.count ? pool : window;
    for (uint32_t i = 0; i < window->label_sets.count; i++)
        if (profile_label_text(window, i, LABEL_TRIGGER) ||
            strcmp(host_of(window, i), host_of(first, 0)) != 0)
            return false;
    ARRAY_EACH (value, window->values)
        if (*value < 0 || *value > MAX_VALUE)
            return false;
    return is_like(pool, window) && span_of(window).start && window->comments.count <= 1 &&
           !window->drop_frames && pool->frames.count + window->frames.count <= MAX_FRAMES &&
           pool->label_sets.count + window->label_sets.count <= MAX_LABEL_SETS &&
           summary->cells.size < MAX_CELLS_SIZE;
}

static void adopt_types(struct import *import)
{
    struct profile *pool = &import->pool->profile;
    const struct profile *window = import->source;
    for (; pool->value_type_count < window->value_type_count; pool->value_type_count++)
        pool->value_types[pool->value_type_count] =
            import_type(import, window->value_types[pool->value_type_count]);
    pool->period_type = import_type(import, window->period_type);
    pool->default_value_type = import_string(import, window->default_value_type);
}

static uint32_t *import_label_sets(struct import *import)
{
    uint32_t *sets = allocate(import->source->label_sets.count, sizeof *sets);
    for (uint32_t i = 0; i < import->source->label_sets.count; i++) {
        size_t count = import->source->label_sets.items[i].label_count;
        AUTO_FREE struct profile_label *labels = allocate(count, sizeof *labels);
        import_labels(import, i, labels);
        sets[i] = profile_label_set(&import->pool->profile, labels, count);
    }
    return sets;
}

static void add_cells(struct summary *summary, struct import *import, struct summary_window *added)
{
    const struct profile *window = import->source;
    int64_t divisors[PROFILE_MAX_VALUE_TYPES] = {0};
    for (size_t i = 0; i < window->value_type_count; i++) {
        ARRAY_EACH (sample, window->samples)
            divisors[i] = common_divisor(profile_values(window, sample)[i], divisors[i]);
        buffer_put_varint(&summary->cells, (uint64_t)divisors[i]);
    }
    AUTO_FREE uint32_t *sets = import_label_sets(import);
    ARRAY_EACH (sample, window->samples) {
        buffer_put_varint(&summary->cells, import_sample(import, sample, sets[sample->label_set]));
        for (size_t i = 0; i < window->value_type_count; i++) {
            int64_t value = profile_values(window, sample)[i];
            buffer_put_varint(&summary->cells, divisors[i] ? (uint64_t)(value / divisors[i]) : 0);
            added->magnitude += (double)value;
        }
    }
}

/* What was read from a file has no indexes. Its samples keep their positions if they are distinct,
 * as they are unless the file was forged. */
static void index_pool(struct summary *summary)
{
    struct profile read = summary->pool.profile;
    summary->pool.profile = (struct profile){0};
    struct import import;
    import_begin(&import, &summary->pool, &read);
    adopt_types(&import);
    AUTO_FREE uint32_t *sets = import_label_sets(&import);
    ARRAY_EACH (sample, read.samples)
        import_sample(&import, sample, sets[sample->label_set]);
    ARRAY_EACH (comment, read.comments)
        ARRAY_PUSH(summary->pool.profile.comments, import_string(&import, *comment));
    import_end(&import);
    profile_free(&read);
}

void summary_add(struct summary *summary, const struct entry *entry, const struct profile *window)
{
    if (summary->windows.count == MAX_WINDOWS)
        return;
    if (summary->pool.profile.samples.count && !summary->pool.sample_index.count)
        index_pool(summary);
    struct summary_window added = {
        entry->time_ns,      entry->checksum, !takes(summary, window),     window->time_ns,
        window->duration_ns, window->period,  .start = summary->cells.size};
    uint32_t comment = 0;
    if (!added.is_left_out) {
        struct import import;
        import_begin(&import, &summary->pool, window);
        adopt_types(&import);
        add_cells(summary, &import, &added);
        comment = window->comments.count ? import_string(&import, window->comments.items[0]) : 0;
        import_end(&import);
    }
    ARRAY_PUSH(summary->pool.profile.comments, comment);
    added.end = summary->cells.size;
    push_window(summary, added);
}

void summary_encode(const struct summary *summary, struct buffer *out)
{
    AUTO_BUFFER struct buffer pprof = {0}, head = {0};
    pprof_encode(&summary->pool.profile, &pprof);
    buffer_put_varint(&head, pprof.size);
    buffer_append(&head, pprof.data, pprof.size);
    ARRAY_EACH (window, summary->windows) {
        const uint64_t fields[] = {(uint64_t)window->filed_at,    window->checksum,
                                   window->is_left_out,           (uint64_t)window->time_ns,
                                   (uint64_t)window->duration_ns, (uint64_t)window->period,
                                   (uint64_t)window->magnitude,   window->end - window->start};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            buffer_put_varint(&head, fields[i]);
    }
    struct gzip_writer writer;
    gzip_begin(&writer, out);
    gzip_write(&writer, head.data, head.size);
    gzip_write(&writer, summary->cells.data, summary->cells.size);
    gzip_end(&writer);
}

static bool decode_windows(struct cursor *bytes, struct summary *out)
{
    size_t size = 0;
    for (size_t left = out->pool.profile.comments.count; left && !bytes->failed; left--) {
        struct summary_window window = {.filed_at = (int64_t)cursor_varint(bytes), .start = size};
        window.checksum = (uint32_t)cursor_varint(bytes);
        window.is_left_out = cursor_varint(bytes);
        window.time_ns = (int64_t)cursor_varint(bytes);
        window.duration_ns = (int64_t)cursor_varint(bytes);
        window.period = (int64_t)cursor_varint(bytes);
        window.magnitude = (double)cursor_varint(bytes);
        uint64_t own_size = cursor_varint(bytes);
        window.end = size += MIN(own_size, MAX_SIZE);
        push_window(out, window);
    }
    return !bytes->failed && bytes->left == size;
}

bool summary_decode(const void *bytes, size_t size, struct summary *out)
{
    struct error error;
    bool is_whole = gzip_inflate(bytes, size, MAX_SIZE, &out->cells, &error);
    struct cursor rest = cursor_over(out->cells.data, out->cells.size);
    uint64_t pprof_size = cursor_varint(&rest);
    const void *pprof = cursor_take(&rest, pprof_size);
    if (!is_whole || !pprof || !pprof_decode(pprof, pprof_size, &out->pool.profile, &error) ||
        !decode_windows(&rest, out)) {
        summary_free(out);
        return false;
    }
    memmove(out->cells.data, rest.at, out->cells.size = rest.left);
    return true;
}

/* Notes for each sample the number of the last input that had it. */
static void add_window(struct addition *addition, const struct summary *summary,
                       const struct summary_window *window, uint32_t *last_inputs)
{
    struct merge *merge = addition->merge;
    const struct profile *pool = &summary->pool.profile;
    struct time_span span =
        span_of(&(struct profile){.time_ns = window->time_ns, .duration_ns = window->duration_ns});
    uint32_t comment = pool->comments.items[window - summary->windows.items];
    addition_add_span(addition, &span, window->period);
    if (addition->side == SIDE_MAIN) {
        if (comment)
            addition_add_comment(addition, comment);
        timeline_widen_for(&merge->timeline, span.end - span.start);
    }
    struct time_slice *slice = addition_slice(addition, &span);
    struct cursor cells =
        cursor_over(summary->cells.data + window->start, window->end - window->start);
    uint64_t divisors[PROFILE_MAX_VALUE_TYPES] = {0}, values[PROFILE_MAX_VALUE_TYPES] = {0};
    for (size_t i = 0; i < pool->value_type_count; i++)
        divisors[i] = cursor_varint(&cells);
    double room = 2 * window->magnitude;
    const uint32_t input = ++merge->sightings.input_count;
    while (cells.left) {
        uint64_t sample = cursor_varint(&cells);
        for (size_t i = 0; i < pool->value_type_count; i++)
            room -= (double)(values[i] = cursor_varint(&cells) * divisors[i]);
        if (cells.failed || sample >= pool->samples.count || room < 0)
            return;
        int64_t value = (int64_t)values[addition->columns[0]];
        if (!value)
            continue;
        addition_add(addition, (uint32_t)sample, &value,
                     addition->count_column == NO_COLUMN ? 0
                                                         : (int64_t)values[addition->count_column],
                     slice);
        last_inputs[sample] = input;
    }
}

bool merge_add_summarized(struct merge *merge, const struct summary *summary,
                          const struct summary_window *const *windows, size_t count, enum side side,
                          struct error *error)
{
    const struct profile *pool = &summary->pool.profile;
    double magnitude = 0;
    for (size_t i = 0; i < count; i++)
        magnitude += windows[i]->magnitude;
    if (!merge_has_room(merge, pool, magnitude, error))
        return false;
    struct addition addition;
    addition_begin(&addition, merge, pool, side);
    AUTO_FREE uint32_t *last_inputs = allocate(pool->samples.count, sizeof *last_inputs);
    for (size_t i = 0; i < count; i++)
        add_window(&addition, summary, windows[i], last_inputs);
    const struct profile *sum = &merge->pool.profile;
    for (size_t i = 0; i < pool->samples.count; i++)
        if (addition.places[i] >= FIRST_PLACE)
            sightings_prolong(&merge->sightings, last_inputs[i], side == SIDE_BASE, sum,
                              &sum->samples.items[addition.places[i] - FIRST_PLACE]);
    addition_end(&addition);
    return true;
}
