#include "export/formats/pprof.h"

#include "export/formats/gzip.h"
#include "export/formats/wire.h"

/* Field numbers, as in proto/pprof.proto. */
enum {
    VALUE_TYPES = 1,
    SAMPLES,
    MAPPINGS,
    LOCATIONS,
    FUNCTIONS,
    STRINGS,
    DROP_FRAMES,
    KEEP_FRAMES,
    TIME,
    DURATION,
    PERIOD_TYPE,
    PERIOD,
    COMMENTS,
    DEFAULT_VALUE_TYPE,
    SECONDS = 1001,
};
enum {
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES,
    SAMPLE_LABELS,
    LOCATION_LINES = 4,
    OWN_TEXT = 1000, /* of a mapping and of a function */
    MOST_FLAT_FIELDS = 10,
};

#define MAX_SAMPLE_LABELS 1024

struct id_entry {
    uint64_t id;
    uint32_t position;
};

/* From the file's ids to our positions. Most writers count from 1, and those need no index. */
struct id_map {
    ARRAY(struct id_entry) entries;
    struct index index;
};

struct decoder {
    struct profile *profile;
    const char *fault; /* the first one found */
    ARRAY(uint32_t) strings;
    struct id_map mappings, functions, locations;
    struct buffer text;
    struct profile_label labels[MAX_SAMPLE_LABELS];
};

/* The varint fields of a message, by number. */
struct flat {
    uint64_t field[MOST_FLAT_FIELDS + 1];
};

static void require(struct decoder *decoder, bool holds, const char *fault)
{
    if (!holds && !decoder->fault)
        decoder->fault = fault;
}

static void require_whole(struct decoder *decoder, const struct cursor *message)
{
    require(decoder, !message->failed, "it is cut short, or is not protobuf");
}

static uint32_t find_id(const struct id_map *map, uint64_t id)
{
    if (id - 1 < map->entries.count && map->entries.items[id - 1].id == id)
        return map->entries.items[id - 1].position;
    INDEX_EACH_MATCH (match, &map->index, hash_mix(0, id))
        if (map->entries.items[match.id].id == id)
            return map->entries.items[match.id].position;
    return PROFILE_NONE;
}

static void add_id(struct decoder *decoder, struct id_map *map, uint64_t id, uint32_t position)
{
    require(decoder, id && find_id(map, id) == PROFILE_NONE, "an id is zero or is used twice");
    if (id != map->entries.count + 1)
        index_insert(&map->index, hash_mix(0, id), (uint32_t)map->entries.count);
    ARRAY_PUSH(map->entries, (struct id_entry){id, position});
}

static void free_ids(struct id_map *map)
{
    ARRAY_FREE(map->entries);
    index_free(&map->index);
}

static uint32_t string_at(struct decoder *decoder, uint64_t position)
{
    if (position < decoder->strings.count)
        return decoder->strings.items[position];
    require(decoder, false, "it refers to a string that it lacks");
    return 0;
}

static struct flat read_flat(struct decoder *decoder, struct cursor message)
{
    struct flat flat = {{0}};
    for (struct wire_field field; wire_next(&message, &field);)
        if (field.number <= MOST_FLAT_FIELDS)
            flat.field[field.number] = field.value;
    require_whole(decoder, &message);
    return flat;
}

/* A repeated number comes packed or one a field; `content` holds varints either way. */
static bool next_number(struct decoder *decoder, struct wire_field *field, uint64_t *number)
{
    if (!field->content.left || decoder->fault)
        return false;
    *number = cursor_varint(&field->content);
    require_whole(decoder, &field->content);
    return true;
}

static struct value_type read_value_type(struct decoder *decoder, struct cursor message)
{
    struct flat flat = read_flat(decoder, message);
    return (struct value_type){string_at(decoder, flat.field[1]),
                               string_at(decoder, flat.field[2])};
}

/* It stands in the message itself, since other tools would not renumber it. */
static uint32_t read_own_text(struct decoder *decoder, struct cursor message)
{
    decoder->text.size = 0;
    for (struct wire_field field; !decoder->text.size && wire_next(&message, &field);)
        if (field.number == OWN_TEXT && field.type == WIRE_BYTES)
            buffer_append(&decoder->text, field.content.at, field.content.left);
    return decoder->text.size ? profile_string(decoder->profile, decoder->text.data) : 0;
}

static void read_mapping(struct decoder *decoder, struct cursor message)
{
    struct flat flat = read_flat(decoder, message);
    add_id(decoder, &decoder->mappings, flat.field[1], (uint32_t)decoder->profile->mappings.count);
    struct profile_mapping mapping = {
        .memory_start = flat.field[2],
        .memory_limit = flat.field[3],
        .file_offset = flat.field[4],
        .filename = string_at(decoder, flat.field[5]),
        .build_id = string_at(decoder, flat.field[6]),
        .has_functions = flat.field[7],
        .has_filenames = flat.field[8],
        .has_line_numbers = flat.field[9],
        .has_inline_frames = flat.field[10],
        .htlhash = read_own_text(decoder, message),
    };
    ARRAY_PUSH(decoder->profile->mappings, mapping);
}

static void read_function(struct decoder *decoder, struct cursor message)
{
    struct flat flat = read_flat(decoder, message);
    struct profile_function function = {
        .name = string_at(decoder, flat.field[2]),
        .system_name = string_at(decoder, flat.field[3]),
        .filename = string_at(decoder, flat.field[4]),
        .start_line = (uint32_t)flat.field[5],
    };
    function.defined_in = read_own_text(decoder, message);
    add_id(decoder, &decoder->functions, flat.field[1],
           profile_function(decoder->profile, function));
}

static void read_location(struct decoder *decoder, struct cursor message)
{
    struct profile *profile = decoder->profile;
    struct flat flat = read_flat(decoder, message);
    uint32_t position =
        profile_add_location(profile, find_id(&decoder->mappings, flat.field[2]), flat.field[3]);
    add_id(decoder, &decoder->locations, flat.field[1], position);
    struct profile_location *location = &profile->locations.items[position];
    location->first_line = (uint32_t)profile->lines.count;
    for (struct wire_field field; !decoder->fault && wire_next(&message, &field);) {
        if (field.number != LOCATION_LINES)
            continue;
        flat = read_flat(decoder, field.content);
        struct profile_line line = {find_id(&decoder->functions, flat.field[1]),
                                    (uint32_t)flat.field[2]};
        require(decoder, line.function != PROFILE_NONE, "a line refers to no function");
        ARRAY_PUSH(profile->lines, line);
        location->line_count++;
    }
}

static struct profile_label read_label(struct decoder *decoder, struct cursor message)
{
    struct flat flat = read_flat(decoder, message);
    return (struct profile_label){.key = string_at(decoder, flat.field[1]),
                                  .text = string_at(decoder, flat.field[2]),
                                  .number = (int64_t)flat.field[3],
                                  .unit = string_at(decoder, flat.field[4])};
}

static void read_sample(struct decoder *decoder, struct cursor message)
{
    struct profile *profile = decoder->profile;
    struct profile_sample sample = {.first_frame = (uint32_t)profile->frames.count};
    size_t label_count = 0;
    uint64_t number;
    for (struct wire_field field; !decoder->fault && wire_next(&message, &field);) {
        while (field.number == SAMPLE_LOCATIONS && next_number(decoder, &field, &number)) {
            uint32_t location = find_id(&decoder->locations, number);
            require(decoder, location != PROFILE_NONE, "a sample refers to no location");
            ARRAY_PUSH(profile->frames, location);
            sample.frame_count++;
        }
        while (field.number == SAMPLE_VALUES && next_number(decoder, &field, &number))
            ARRAY_PUSH(profile->values, (int64_t)number);
        if (field.number == SAMPLE_LABELS) {
            decoder->labels[label_count++] = read_label(decoder, field.content);
            require(decoder, label_count < MAX_SAMPLE_LABELS, "a sample has 1024 labels or more");
        }
    }
    require_whole(decoder, &message);
    sample.label_set = profile_label_set(profile, decoder->labels, label_count);
    ARRAY_PUSH(profile->samples, sample);
    require(decoder,
            profile->value_type_count &&
                profile->values.count == profile->samples.count * profile->value_type_count,
            "a sample's values do not match the sample types");
}

static void read_string(struct decoder *decoder, struct cursor text)
{
    require(decoder, decoder->strings.count || !text.left, "its first string is not empty");
    decoder->text.size = 0;
    buffer_append(&decoder->text, text.at, text.left);
    ARRAY_PUSH(decoder->strings, profile_string(decoder->profile, decoder->text.data));
}

static void read_each(struct decoder *decoder, struct cursor message, uint64_t number,
                      void (*read_item)(struct decoder *, struct cursor))
{
    for (struct wire_field field; !decoder->fault && wire_next(&message, &field);)
        if (field.number == number)
            read_item(decoder, field.content);
    require_whole(decoder, &message);
}

static void read_header_field(struct decoder *decoder, struct wire_field *field)
{
    struct profile *profile = decoder->profile;
    switch (field->number) {
    case VALUE_TYPES:
        require(decoder, profile->value_type_count < PROFILE_MAX_VALUE_TYPES,
                "it has more than 16 sample types");
        if (!decoder->fault)
            profile->value_types[profile->value_type_count++] =
                read_value_type(decoder, field->content);
        break;
    case MAPPINGS:
        read_mapping(decoder, field->content);
        break;
    case FUNCTIONS:
        read_function(decoder, field->content);
        break;
    case DROP_FRAMES:
        profile->drop_frames = string_at(decoder, field->value);
        break;
    case KEEP_FRAMES:
        profile->keep_frames = string_at(decoder, field->value);
        break;
    case TIME:
        require(decoder, !profile->time_ns, "it is several profiles joined end to end");
        profile->time_ns = (int64_t)field->value;
        break;
    case DURATION:
        profile->duration_ns = (int64_t)field->value;
        break;
    case PERIOD_TYPE:
        profile->period_type = read_value_type(decoder, field->content);
        break;
    case PERIOD:
        profile->period = (int64_t)field->value;
        break;
    case COMMENTS:
        for (uint64_t number; next_number(decoder, field, &number);)
            ARRAY_PUSH(profile->comments, string_at(decoder, number));
        break;
    case DEFAULT_VALUE_TYPE:
        profile->default_value_type = string_at(decoder, field->value);
        break;
    default:
        break;
    }
}

/* Fields come in any order, so each table is read after those that it refers to. */
static void read_profile(struct decoder *decoder, struct cursor whole)
{
    read_each(decoder, whole, STRINGS, read_string);
    require(decoder, decoder->strings.count, "it has no string table");
    struct cursor message = whole;
    struct cursor seconds = {0};
    for (struct wire_field field; !decoder->fault && wire_next(&message, &field);) {
        read_header_field(decoder, &field);
        seconds = field.number == SECONDS ? field.content : seconds;
    }
    read_each(decoder, whole, LOCATIONS, read_location);
    read_each(decoder, whole, SAMPLES, read_sample);
    seconds_decode(seconds, decoder->profile->samples.count, &decoder->profile->seconds);
}

bool pprof_unpack(const void **bytes, size_t *size, struct buffer *plain, struct error *error)
{
    if (!is_gzip(*bytes, *size))
        return true;
    if (!gzip_inflate(*bytes, *size, PPROF_MAX_SIZE, plain, error))
        return FAIL_IN(error, "not a usable pprof profile");
    *bytes = plain->data;
    *size = plain->size;
    return true;
}

bool pprof_decode(const void *bytes, size_t size, struct profile *out, struct error *error)
{
    AUTO_BUFFER struct buffer plain = {0};
    if (!pprof_unpack(&bytes, &size, &plain, error))
        return false;
    AUTO_FREE struct decoder *decoder = NEW(struct decoder);
    decoder->profile = out;
    require(decoder, size, "it is empty");
    require(decoder, size <= PPROF_MAX_SIZE, "it is larger than the limit of 256 MiB");
    read_profile(decoder, cursor_over(bytes, size));
    ARRAY_FREE(decoder->strings);
    free_ids(&decoder->mappings);
    free_ids(&decoder->functions);
    free_ids(&decoder->locations);
    buffer_free(&decoder->text);
    if (!decoder->fault)
        return true;
    profile_free(out);
    return FAIL(error, "not a usable pprof profile: %s", decoder->fault);
}
