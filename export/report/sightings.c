#include "export/report/sightings.h"

#include "compat/text.h"

enum {
    PENDING_MAIN = 1,
    PENDING_BASE = 2,
    HAS_HOMONYM = 4,
};

#define MAX_PAIRS (4 * MIB)
#define MAX_PAIRED_WITH_ONE 64

void sightings_begin(struct sightings *sightings, const struct profile *input)
{
    sightings->input = input;
    sightings->input_count++;
    sightings->pending = allocate(input->locations.count, 1);
    sightings->last_processes = allocate(input->locations.count, sizeof(uint64_t));
    AUTO_FREE uint32_t *uses = allocate(string_table_count(&input->strings), sizeof *uses);
    ARRAY_EACH (function, input->functions)
        uses[function->name]++;
    for (size_t i = 0; i < input->locations.count; i++) {
        const struct profile_location *location = &input->locations.items[i];
        sightings->pending[i] = PENDING_MAIN | PENDING_BASE;
        /* A build id says more than a process does. */
        if (location->mapping != PROFILE_NONE && input->mappings.items[location->mapping].build_id)
            continue;
        for (uint32_t at = 0; at < location->line_count; at++) {
            uint32_t function = input->lines.items[location->first_line + at].function;
            if (uses[input->functions.items[function].name] > 1)
                sightings->pending[i] |= HAS_HOMONYM;
        }
    }
}

static uint64_t hash_process(const struct profile *input, uint32_t label_set, bool is_base)
{
    struct profile_label_set set = input->label_sets.items[label_set];
    uint64_t hash = hash_pair(is_base, profile_label_text(input, label_set, LABEL_HOST));
    for (uint32_t i = set.first_label; i < set.first_label + set.label_count; i++) {
        const struct profile_label *label = &input->labels.items[i];
        if (strcmp(profile_text(input, label->key), LABEL_PID) == 0)
            hash = hash_mix(hash_mix(hash, label->text), (uint64_t)label->number);
    }
    return hash;
}

static void list_functions(struct sightings *sightings, uint64_t process, const struct profile *sum,
                           const struct profile_location *location)
{
    for (uint32_t at = 0; at < location->line_count; at++) {
        uint32_t position = sum->lines.items[location->first_line + at].function;
        const struct profile_function *function = &sum->functions.items[position];
        const char *file = path_basename(profile_text(sum, function_source(function)));
        uint64_t group = hash_mix(hash_pair(process, location->mapping), function->name);
        ARRAY_PUSH(sightings->list, (struct function_sighting){
                                        hash_mix(group, hash_bytes(file, strlen(file))), position});
    }
}

void sightings_add(struct sightings *sightings, const struct profile_sample *sample, bool is_base,
                   const struct profile *sum, const struct profile_sample *merged)
{
    while (sightings->locations.count < sum->locations.count)
        ARRAY_PUSH(sightings->locations, (struct input_range){0});
    uint8_t side = is_base ? PENDING_BASE : PENDING_MAIN;
    uint32_t number = 2 * sightings->input_count + is_base;
    uint64_t process = 0;
    for (uint32_t i = 0; i < sample->frame_count; i++) {
        uint32_t location = sightings->input->frames.items[sample->first_frame + i];
        if (!(sightings->pending[location] & (side | HAS_HOMONYM)))
            continue;
        uint32_t in_sum = sum->frames.items[merged->first_frame + i];
        input_range_add(&sightings->locations.items[in_sum], (struct input_range){number, number});
        sightings->pending[location] &= (uint8_t)~side;
        if (!(sightings->pending[location] & HAS_HOMONYM))
            continue;
        process = process ? process : hash_process(sightings->input, sample->label_set, is_base);
        if (sightings->last_processes[location] != process)
            list_functions(sightings, process, sum, &sum->locations.items[in_sum]);
        sightings->last_processes[location] = process;
    }
}

void sightings_prolong(struct sightings *sightings, uint32_t input, bool is_base,
                       const struct profile *sum, const struct profile_sample *merged)
{
    uint32_t number = 2 * input + is_base;
    for (uint32_t i = 0; i < merged->frame_count; i++)
        input_range_add(&sightings->locations.items[sum->frames.items[merged->first_frame + i]],
                        (struct input_range){number, number});
}

static uint64_t pair_of(uint32_t function, uint32_t other)
{
    return (uint64_t)MIN(function, other) << 32 | MAX(function, other);
}

bool ran_side_by_side(const struct sightings *sightings, uint32_t function, uint32_t other)
{
    uint64_t pair = pair_of(function, other);
    INDEX_EACH_MATCH (match, &sightings->pair_index, hash_mix(0, pair))
        if (sightings->pairs.items[match.id] == pair)
            return true;
    return false;
}

static void add_pair(struct sightings *sightings, uint32_t function, uint32_t other)
{
    if (sightings->pairs.count == MAX_PAIRS || ran_side_by_side(sightings, function, other))
        return;
    uint64_t pair = pair_of(function, other);
    index_insert(&sightings->pair_index, hash_mix(0, pair), (uint32_t)sightings->pairs.count);
    ARRAY_PUSH(sightings->pairs, pair);
}

static int compare_sightings(const void *left, const void *right)
{
    const struct function_sighting *a = left, *b = right;
    return a->group != b->group ? COMPARE(a->group, b->group) : COMPARE(a->function, b->function);
}

void sightings_end(struct sightings *sightings)
{
    ARRAY_SORT(sightings->list, compare_sightings);
    struct function_sighting *list = sightings->list.items;
    size_t kept = 0;
    for (size_t i = 0; i < sightings->list.count; i++) {
        if (kept && !compare_sightings(&list[kept - 1], &list[i]))
            continue;
        for (size_t back = 1;
             back <= MIN(kept, MAX_PAIRED_WITH_ONE) && list[kept - back].group == list[i].group;
             back++)
            add_pair(sightings, list[kept - back].function, list[i].function);
        list[kept++] = list[i];
    }
    ARRAY_FREE(sightings->list);
    free(sightings->pending);
    free(sightings->last_processes);
}

void sightings_free(struct sightings *sightings)
{
    ARRAY_FREE(sightings->locations);
    ARRAY_FREE(sightings->pairs);
    index_free(&sightings->pair_index);
}
