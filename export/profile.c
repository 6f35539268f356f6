#include "export/profile.h"

#include "compat/text.h"

void profile_free(struct profile *profile)
{
    string_table_free(&profile->strings);
    ARRAY_FREE(profile->comments);
    ARRAY_FREE(profile->mappings);
    ARRAY_FREE(profile->functions);
    ARRAY_FREE(profile->lines);
    ARRAY_FREE(profile->locations);
    ARRAY_FREE(profile->labels);
    ARRAY_FREE(profile->label_sets);
    ARRAY_FREE(profile->frames);
    ARRAY_FREE(profile->samples);
    ARRAY_FREE(profile->values);
    seconds_free(&profile->seconds);
    index_free(&profile->function_index);
    index_free(&profile->label_set_index);
    *profile = (struct profile){0};
}

uint32_t profile_string(struct profile *profile, const char *text)
{
    if (text_is_utf8(text))
        return string_table_add(&profile->strings, text);
    AUTO_FREE char *mended = copy_string(text);
    text_make_utf8(mended);
    return string_table_add(&profile->strings, mended);
}

uint32_t profile_function(struct profile *profile, struct profile_function function)
{
    uint64_t hash = hash_bytes(&function, sizeof function);
    INDEX_EACH_MATCH (match, &profile->function_index, hash)
        if (memcmp(&profile->functions.items[match.id], &function, sizeof function) == 0)
            return match.id;
    uint32_t position = (uint32_t)profile->functions.count;
    ARRAY_PUSH(profile->functions, function);
    index_insert(&profile->function_index, hash, position);
    return position;
}

static bool set_holds(const struct profile *profile, struct profile_label_set set,
                      const struct profile_label *labels, size_t count)
{
    if (set.label_count != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct profile_label *held = &profile->labels.items[set.first_label + i];
        if (held->key != labels[i].key || held->text != labels[i].text ||
            held->number != labels[i].number || held->unit != labels[i].unit)
            return false;
    }
    return true;
}

uint32_t profile_label_set(struct profile *profile, const struct profile_label *labels,
                           size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = hash_mix(hash_mix(hash, (uint64_t)labels[i].key << 32 | labels[i].text),
                        (uint64_t)labels[i].number);
    INDEX_EACH_MATCH (match, &profile->label_set_index, hash)
        if (set_holds(profile, profile->label_sets.items[match.id], labels, count))
            return match.id;
    struct profile_label_set set = {(uint32_t)profile->labels.count, (uint32_t)count};
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(profile->labels, labels[i]);
    uint32_t position = (uint32_t)profile->label_sets.count;
    ARRAY_PUSH(profile->label_sets, set);
    index_insert(&profile->label_set_index, hash, position);
    return position;
}

uint32_t profile_add_mapping(struct profile *profile, const char *filename, const char *build_id)
{
    struct profile_mapping mapping = {.memory_limit = UINT64_MAX};
    mapping.filename = profile_string(profile, filename);
    mapping.build_id = profile_string(profile, build_id);
    ARRAY_PUSH(profile->mappings, mapping);
    return (uint32_t)profile->mappings.count - 1;
}

uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address)
{
    ARRAY_PUSH(profile->locations,
               (struct profile_location){.address = address, .mapping = mapping});
    return (uint32_t)profile->locations.count - 1;
}

void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                       size_t count)
{
    profile->locations.items[location].first_line = (uint32_t)profile->lines.count;
    profile->locations.items[location].line_count = (uint32_t)count;
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(profile->lines, lines[i]);
}

void profile_set_name(struct profile *profile, uint32_t location, const char *name)
{
    struct profile_function function = {.name = profile_string(profile, name)};
    struct profile_line line = {.function = profile_function(profile, function)};
    profile_set_lines(profile, location, &line, 1);
}

void profile_add_sample(struct profile *profile, const uint32_t *locations, size_t count,
                        uint32_t label_set, const int64_t *values)
{
    struct profile_sample sample = {(uint32_t)profile->frames.count, (uint32_t)count, label_set};
    ARRAY_PUSH(profile->samples, sample);
    ARRAY_RESERVE(profile->frames, count);
    for (size_t i = 0; i < count; i++)
        profile->frames.items[profile->frames.count++] = locations[i];
    for (size_t i = 0; i < profile->value_type_count; i++)
        ARRAY_PUSH(profile->values, values[i]);
}

size_t profile_find_column(const struct profile *profile, const char *type)
{
    for (size_t i = 0; i < profile->value_type_count; i++)
        if (strcmp(profile_text(profile, profile->value_types[i].type), type) == 0)
            return i;
    return NO_COLUMN;
}

size_t profile_default_column(const struct profile *profile)
{
    size_t column =
        profile_find_column(profile, profile_text(profile, profile->default_value_type));
    return column == NO_COLUMN ? profile->value_type_count - 1 : column;
}

bool type_is_level(const char *type)
{
    return text_after(type, "inuse_") != NULL;
}

uint32_t profile_label_text(const struct profile *profile, uint32_t label_set, const char *key)
{
    struct profile_label_set set = profile->label_sets.items[label_set];
    for (uint32_t i = set.first_label; i < set.first_label + set.label_count; i++)
        if (strcmp(profile_text(profile, profile->labels.items[i].key), key) == 0)
            return profile->labels.items[i].text;
    return 0;
}
