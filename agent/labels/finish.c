/* Backends make a series of each combination of labels, so a profile may have only so many. */
#include <sys/utsname.h>

#include "agent/labels/labels.h"

/* The service is first, since it outlasts the others. */
static const char *const varying_keys[] = {LABEL_SERVICE, LABEL_UNIT, LABEL_CONTAINER, LABEL_COMM,
                                           LABEL_THREAD};

#define KEY_COUNT COUNT_OF(varying_keys)

/* A label set's value for each of those keys, or 0. */
struct row {
    uint32_t values[KEY_COUNT];
    int64_t weight;
};

/* The rows that agree on some columns. */
struct group {
    const uint32_t *values;
    int64_t weight;
    uint32_t number;
};

struct table {
    struct row *rows;
    size_t row_count;
    uint32_t other;
};

static int compare_weights(const void *first, const void *second)
{
    const struct group *a = first;
    const struct group *b = second;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->number, b->number);
}

/* Groups the rows by `width` columns, and returns for each row its group's rank by weight. Rows
 * with nothing in the first of those columns rank last. */
static uint32_t *rank_rows(const struct table *table, size_t column, size_t width)
{
    ARRAY(struct group) groups = {0};
    struct index index = {0};
    uint32_t *ranks = allocate(table->row_count, sizeof *ranks);
    size_t size = width * sizeof(uint32_t);
    for (size_t i = 0; i < table->row_count; i++) {
        const uint32_t *values = &table->rows[i].values[column];
        uint64_t hash = hash_bytes(values, size);
        uint32_t number = (uint32_t)groups.count;
        INDEX_EACH_MATCH (match, &index, hash)
            if (match.id < groups.count && !memcmp(groups.items[match.id].values, values, size))
                number = match.id;
        if (number == groups.count) {
            ARRAY_PUSH(groups, (struct group){values, 0, number});
            index_insert(&index, hash, number);
        }
        groups.items[number].weight += values[0] ? table->rows[i].weight : 0;
        ranks[i] = number;
    }
    ARRAY_SORT(groups, compare_weights);
    AUTO_FREE uint32_t *rank_of_group = allocate(groups.count, sizeof *rank_of_group);
    for (uint32_t rank = 0; rank < groups.count; rank++)
        rank_of_group[groups.items[rank].number] = rank;
    for (size_t i = 0; i < table->row_count; i++)
        ranks[i] = rank_of_group[ranks[i]];
    ARRAY_FREE(groups);
    index_free(&index);
    return ranks;
}

static void fold(const struct table *table, uint32_t *value)
{
    if (*value)
        *value = table->other;
}

static void fold_rare(const struct label_settings *settings, const struct table *table)
{
    for (size_t column = 0; column < KEY_COUNT; column++) {
        AUTO_FREE uint32_t *ranks = rank_rows(table, column, 1);
        for (size_t i = 0; i < table->row_count; i++)
            if (ranks[i] >= settings->max_values)
                fold(table, &table->rows[i].values[column]);
    }
    AUTO_FREE uint32_t *ranks = rank_rows(table, 0, KEY_COUNT);
    for (size_t i = 0; i < table->row_count; i++)
        for (size_t column = 1; ranks[i] >= settings->max_series && column < KEY_COUNT; column++)
            fold(table, &table->rows[i].values[column]);
}

static size_t make_host_labels(const struct label_settings *settings, struct profile *profile,
                               struct profile_label *out)
{
    struct utsname system;
    uname(&system);
    out[0].key = profile_string(profile, LABEL_HOST);
    out[0].text = profile_string(profile, settings->host[0] ? settings->host : system.nodename);
    for (size_t i = 0; i < settings->label_count; i++) {
        out[i + 1].key = profile_string(profile, settings->labels[i].key);
        out[i + 1].text = profile_string(profile, settings->labels[i].value);
    }
    return settings->label_count + 1;
}

/* Replaces the profile's label sets with the table's, each followed by the host's labels. */
static void rewrite_sets(const struct label_settings *settings, const char *trigger,
                         const struct table *table, struct profile *profile)
{
    struct profile_label host[MAX_HOST_LABELS + 2] = {{0}};
    size_t host_count = make_host_labels(settings, profile, host);
    if (trigger) {
        host[host_count].key = profile_string(profile, LABEL_TRIGGER);
        host[host_count++].text = profile_string(profile, trigger);
    }
    AUTO_FREE struct profile_label *old_labels = profile->labels.items;
    AUTO_FREE struct profile_label_set *old_sets = profile->label_sets.items;
    memset(&profile->labels, 0, sizeof profile->labels);
    memset(&profile->label_sets, 0, sizeof profile->label_sets);
    index_free(&profile->label_set_index);

    AUTO_FREE uint32_t *new_set = allocate(table->row_count, sizeof *new_set);
    ARRAY(struct profile_label) labels = {0};
    for (size_t set = 0; set < table->row_count; set++) {
        labels.count = 0;
        for (uint32_t i = 0; i < old_sets[set].label_count; i++) {
            struct profile_label label = old_labels[old_sets[set].first_label + i];
            for (size_t column = 0; column < KEY_COUNT; column++)
                if (strcmp(profile_text(profile, label.key), varying_keys[column]) == 0)
                    label.text = table->rows[set].values[column];
            ARRAY_PUSH(labels, label);
        }
        for (size_t i = 0; i < host_count; i++)
            ARRAY_PUSH(labels, host[i]);
        new_set[set] = profile_label_set(profile, labels.items, labels.count);
    }
    ARRAY_FREE(labels);
    ARRAY_EACH (sample, profile->samples)
        sample->label_set = new_set[sample->label_set];
}

void labels_finish(const struct label_settings *settings, const char *trigger,
                   struct profile *profile)
{
    AUTO_FREE struct row *rows = allocate(profile->label_sets.count, sizeof *rows);
    struct table table = {rows, profile->label_sets.count, profile_string(profile, LABEL_OTHER)};
    for (uint32_t set = 0; set < table.row_count; set++)
        for (size_t column = 0; column < KEY_COUNT; column++)
            rows[set].values[column] = profile_label_text(profile, set, varying_keys[column]);
    ARRAY_EACH (sample, profile->samples)
        rows[sample->label_set].weight += profile_values(profile, sample)[0];
    fold_rare(settings, &table);
    rewrite_sets(settings, trigger, &table, profile);
}
