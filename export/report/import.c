#include "export/report/import.h"

void pool_free(struct pool *pool)
{
    profile_free(&pool->profile);
    index_free(&pool->mapping_index);
    index_free(&pool->location_index);
    index_free(&pool->sample_index);
    ARRAY_FREE(pool->lines);
}

uint32_t import_string(struct import *import, uint32_t string)
{
    if (!import->strings[string])
        import->strings[string] = 1 + string_table_add(&import->pool->profile.strings,
                                                       profile_text(import->source, string));
    return import->strings[string] - 1;
}

struct value_type import_type(struct import *import, struct value_type type)
{
    uint32_t name = import_string(import, type.type);
    return (struct value_type){name, import_string(import, type.unit)};
}

void import_labels(struct import *import, uint32_t label_set, struct profile_label *out)
{
    struct profile_label_set set = import->source->label_sets.items[label_set];
    for (uint32_t i = 0; i < set.label_count; i++) {
        out[i] = import->source->labels.items[set.first_label + i];
        out[i].key = import_string(import, out[i].key);
        out[i].text = import_string(import, out[i].text);
        out[i].unit = import_string(import, out[i].unit);
    }
}

static uint32_t pool_mapping(struct pool *pool, struct profile_mapping mapping)
{
    uint64_t hash = hash_mix(hash_pair(mapping.filename, mapping.build_id), mapping.memory_start);
    INDEX_EACH_MATCH (match, &pool->mapping_index, hash) {
        struct profile_mapping *held = &pool->profile.mappings.items[match.id];
        if (held->filename == mapping.filename && held->build_id == mapping.build_id &&
            held->memory_start == mapping.memory_start &&
            held->memory_limit == mapping.memory_limit &&
            held->file_offset == mapping.file_offset) {
            held->has_functions &= mapping.has_functions;
            held->has_filenames &= mapping.has_filenames;
            held->has_line_numbers &= mapping.has_line_numbers;
            held->has_inline_frames &= mapping.has_inline_frames;
            return match.id;
        }
    }
    uint32_t position = (uint32_t)pool->profile.mappings.count;
    ARRAY_PUSH(pool->profile.mappings, mapping);
    index_insert(&pool->mapping_index, hash, position);
    return position;
}

static uint32_t import_mapping(struct import *import, uint32_t position)
{
    if (position == PROFILE_NONE)
        return PROFILE_NONE;
    if (!import->mappings[position]) {
        const struct profile_mapping *original = &import->source->mappings.items[position];
        struct profile_mapping mapping = {0};
        if (import->pool->keeps_addresses)
            mapping = *original;
        mapping.htlhash = import_string(import, mapping.htlhash);
        mapping.build_id = import_string(import, original->build_id);
        mapping.filename = import_string(import, original->filename);
        import->mappings[position] = 1 + pool_mapping(import->pool, mapping);
    }
    return import->mappings[position] - 1;
}

static uint32_t import_function(struct import *import, uint32_t position)
{
    if (!import->functions[position]) {
        struct profile_function function = import->source->functions.items[position];
        function.name = import_string(import, function.name);
        function.system_name = import_string(import, function.system_name);
        function.filename = import_string(import, function.filename);
        function.defined_in = import_string(import, function.defined_in);
        import->functions[position] = 1 + profile_function(&import->pool->profile, function);
    }
    return import->functions[position] - 1;
}

static uint32_t import_location(struct import *import, const struct profile_location *original)
{
    struct pool *pool = import->pool;
    struct profile *profile = &pool->profile;
    uint32_t mapping = import_mapping(import, original->mapping);
    uint64_t address = pool->keeps_addresses ? original->address : 0;
    uint64_t hash = hash_pair(mapping, address);
    size_t count = original->line_count;
    ARRAY_RESERVE(pool->lines, count);
    struct profile_line *lines = pool->lines.items;
    for (size_t i = 0; i < count; i++) {
        lines[i] = import->source->lines.items[original->first_line + i];
        lines[i].function = import_function(import, lines[i].function);
        hash = hash_mix(hash, (uint64_t)lines[i].function << 32 | lines[i].line);
    }
    INDEX_EACH_MATCH (match, &pool->location_index, hash) {
        const struct profile_location *held = &profile->locations.items[match.id];
        if (held->mapping == mapping && held->address == address && held->line_count == count &&
            (!count ||
             !memcmp(&profile->lines.items[held->first_line], lines, count * sizeof *lines)))
            return match.id;
    }
    uint32_t position = profile_add_location(profile, mapping, address);
    profile_set_lines(profile, position, lines, count);
    index_insert(&pool->location_index, hash, position);
    return position;
}

uint32_t import_sample(struct import *import, const struct profile_sample *sample,
                       uint32_t label_set)
{
    const struct profile *source = import->source;
    struct profile *profile = &import->pool->profile;
    /* The stack is put where it will stay if it is new. */
    ARRAY_RESERVE(profile->frames, sample->frame_count);
    uint32_t *stack = profile->frames.items + profile->frames.count;
    for (uint32_t i = 0; i < sample->frame_count; i++) {
        uint32_t location = source->frames.items[sample->first_frame + i];
        if (!import->locations[location])
            import->locations[location] =
                1 + import_location(import, &source->locations.items[location]);
        stack[i] = import->locations[location] - 1;
    }
    size_t size = sample->frame_count * sizeof *stack;
    uint64_t hash = hash_mix(hash_bytes(stack, size), label_set);
    INDEX_EACH_MATCH (match, &import->pool->sample_index, hash) {
        const struct profile_sample *held = &profile->samples.items[match.id];
        if (held->label_set == label_set && held->frame_count == sample->frame_count &&
            memcmp(&profile->frames.items[held->first_frame], stack, size) == 0)
            return match.id;
    }
    uint32_t position = (uint32_t)profile->samples.count;
    ARRAY_PUSH(profile->samples, (struct profile_sample){(uint32_t)profile->frames.count,
                                                         sample->frame_count, label_set});
    profile->frames.count += sample->frame_count;
    for (size_t i = 0; i < profile->value_type_count; i++)
        ARRAY_PUSH(profile->values, 0);
    index_insert(&import->pool->sample_index, hash, position);
    return position;
}

void import_begin(struct import *import, struct pool *pool, const struct profile *source)
{
    *import = (struct import){
        .pool = pool,
        .source = source,
        .strings = allocate(string_table_count(&source->strings), sizeof(uint32_t)),
        .mappings = allocate(source->mappings.count, sizeof(uint32_t)),
        .functions = allocate(source->functions.count, sizeof(uint32_t)),
        .locations = allocate(source->locations.count, sizeof(uint32_t)),
    };
    /* pprof takes the first mapping for the main program. */
    if (source->mappings.count)
        import_mapping(import, 0);
}

void import_end(struct import *import)
{
    free(import->strings);
    free(import->mappings);
    free(import->functions);
    free(import->locations);
}
