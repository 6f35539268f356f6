#include "export/formats/pprof.h"

#include "export/formats/gzip.h"
#include "export/formats/protobuf.h"
#include "export/proto/pprof.pb-c.h"

#define BATCH_SIZE (32 * KIB)

/* Each item is packed as a profile of its own, so memory does not grow with the profile. */
struct pprof_encoder {
    const struct profile *profile;
    struct gzip_writer gzip;
    struct buffer batch;
    ARRAY(uint64_t) ids;
    ARRAY(Pprof__Line) lines;
    ARRAY(Pprof__Line *) line_list;
    /* Label sets are few and much repeated, so each is packed once. */
    struct buffer packed_labels;
    ARRAY(size_t) label_set_ends;
};

static void flush_batch(struct pprof_encoder *encoder)
{
    gzip_write(&encoder->gzip, encoder->batch.data, encoder->batch.size);
    encoder->batch.size = 0;
}

static void emit(struct pprof_encoder *encoder, const ProtobufCMessage *part)
{
    proto_append(&encoder->batch, part);
    if (encoder->batch.size >= BATCH_SIZE)
        flush_batch(encoder);
}

#define EMIT_ITEM(encoder, field, item)                                                            \
    do {                                                                                           \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                \
        __typeof__(item) only = (item);                                                            \
        PROTO_LIST(part, field, &only, 1);                                                         \
        emit(encoder, &part.base);                                                                 \
    } while (0)

static Pprof__ValueType value_type_message(struct value_type type)
{
    Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;
    PROTO_SET(message, type, type.type);
    PROTO_SET(message, unit, type.unit);
    return message;
}

static void emit_header(struct pprof_encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    for (size_t i = 0; i < profile->value_type_count; i++) {
        Pprof__ValueType type = value_type_message(profile->value_types[i]);
        EMIT_ITEM(encoder, value_types, &type);
    }
    Pprof__Profile header = PPROF__PROFILE__INIT;
    Pprof__ValueType period_type = value_type_message(profile->period_type);
    header.period_type = &period_type;
    PROTO_SET(header, period, profile->period);
    PROTO_SET(header, time_ns, profile->time_ns);
    PROTO_SET(header, duration_ns, profile->duration_ns);
    PROTO_SET(header, default_value_type, profile->default_value_type);
    AUTO_FREE int64_t *comments = allocate(profile->comments.count, sizeof *comments);
    for (size_t i = 0; i < profile->comments.count; i++)
        comments[i] = profile->comments.items[i];
    PROTO_LIST(header, comments, comments, profile->comments.count);
    emit(encoder, &header.base);
}

static void pack_label(const struct profile_label *label, struct buffer *out)
{
    Pprof__Label message = PPROF__LABEL__INIT;
    PROTO_SET(message, key, label->key);
    PROTO_SET(message, text, label->text);
    PROTO_SET(message, number, label->number);
    PROTO_SET(message, unit, label->unit);
    Pprof__Sample part = PPROF__SAMPLE__INIT;
    Pprof__Label *only = &message;
    PROTO_LIST(part, labels, &only, 1);
    proto_append(out, &part.base);
}

static void pack_label_sets(struct pprof_encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    buffer_reserve(&encoder->packed_labels, 0);
    ARRAY_PUSH(encoder->label_set_ends, 0);
    ARRAY_EACH (set, profile->label_sets) {
        for (uint32_t i = 0; i < set->label_count; i++)
            pack_label(&profile->labels.items[set->first_label + i], &encoder->packed_labels);
        ARRAY_PUSH(encoder->label_set_ends, encoder->packed_labels.size);
    }
}

static void emit_samples(struct pprof_encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    AUTO_BUFFER struct buffer packed = {0};
    ARRAY_EACH (sample, profile->samples) {
        ARRAY_RESERVE(encoder->ids, sample->frame_count);
        for (uint32_t i = 0; i < sample->frame_count; i++)
            encoder->ids.items[i] = (uint64_t)profile->frames.items[sample->first_frame + i] + 1;
        Pprof__Sample message = PPROF__SAMPLE__INIT;
        PROTO_LIST(message, location_ids, encoder->ids.items, sample->frame_count);
        PROTO_LIST(message, values, profile_values(profile, sample), profile->value_type_count);
        /* Room for the worst case saves the pass that would measure it. */
        packed.size = 0;
        size_t most = (sample->frame_count + profile->value_type_count + 4) * PROTO_MAX_VARINT;
        buffer_commit(&packed,
                      pprof__sample__pack(&message, (uint8_t *)buffer_reserve(&packed, most)));
        if (sample->label_set < profile->label_sets.count) {
            const size_t *ends = &encoder->label_set_ends.items[sample->label_set];
            buffer_append(&packed, encoder->packed_labels.data + ends[0], ends[1] - ends[0]);
        }
        Pprof__PackedSamples part = PPROF__PACKED_SAMPLES__INIT;
        part.sample = proto_bytes(packed.data, packed.size);
        emit(encoder, &part.base);
    }
}

static void emit_mapping(struct pprof_encoder *encoder, size_t position)
{
    const struct profile_mapping *mapping = &encoder->profile->mappings.items[position];
    Pprof__Mapping message = PPROF__MAPPING__INIT;
    PROTO_SET(message, id, position + 1);
    PROTO_SET(message, memory_start, mapping->memory_start);
    PROTO_SET(message, memory_limit, mapping->memory_limit);
    PROTO_SET(message, file_offset, mapping->file_offset);
    PROTO_SET(message, filename, mapping->filename);
    PROTO_SET(message, build_id, mapping->build_id);
    if (mapping->htlhash)
        message.htlhash = (char *)profile_text(encoder->profile, mapping->htlhash);
    PROTO_SET(message, with_functions, mapping->has_functions);
    PROTO_SET(message, with_filenames, mapping->has_filenames);
    PROTO_SET(message, with_line_numbers, mapping->has_line_numbers);
    PROTO_SET(message, with_inline_frames, mapping->has_inline_frames);
    EMIT_ITEM(encoder, mappings, &message);
}

static void emit_location(struct pprof_encoder *encoder, size_t position)
{
    const struct profile_location *location = &encoder->profile->locations.items[position];
    ARRAY_RESERVE(encoder->lines, location->line_count);
    ARRAY_RESERVE(encoder->line_list, location->line_count);
    for (uint32_t i = 0; i < location->line_count; i++) {
        struct profile_line line = encoder->profile->lines.items[location->first_line + i];
        Pprof__Line *message = encoder->line_list.items[i] = &encoder->lines.items[i];
        pprof__line__init(message);
        PROTO_SET(*message, function_id, (uint64_t)line.function + 1);
        PROTO_SET(*message, line, line.line);
    }
    Pprof__Location message = PPROF__LOCATION__INIT;
    PROTO_SET(message, id, position + 1);
    PROTO_SET(message, mapping_id, location->mapping == PROFILE_NONE ? 0 : location->mapping + 1);
    PROTO_SET(message, address, location->address);
    PROTO_LIST(message, lines, encoder->line_list.items, location->line_count);
    EMIT_ITEM(encoder, locations, &message);
}

static void emit_function(struct pprof_encoder *encoder, size_t position)
{
    const struct profile_function *function = &encoder->profile->functions.items[position];
    Pprof__Function message = PPROF__FUNCTION__INIT;
    PROTO_SET(message, id, position + 1);
    PROTO_SET(message, name, function->name);
    PROTO_SET(message, system_name, function->system_name);
    PROTO_SET(message, filename, function->filename);
    PROTO_SET(message, start_line, function->start_line);
    if (function->defined_in)
        message.defined_in = (char *)profile_text(encoder->profile, function->defined_in);
    EMIT_ITEM(encoder, functions, &message);
}

static void emit_seconds(struct pprof_encoder *encoder)
{
    AUTO_BUFFER struct buffer bytes = {0};
    seconds_encode(&encoder->profile->seconds, &bytes);
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.has_seconds = bytes.size > 0;
    part.seconds = proto_bytes(bytes.data, bytes.size);
    emit(encoder, &part.base);
}

size_t pprof_encode(const struct profile *profile, struct buffer *out)
{
    struct pprof_encoder encoder = {.profile = profile};
    gzip_begin(&encoder.gzip, out);
    emit_header(&encoder);
    pack_label_sets(&encoder);
    emit_samples(&encoder);
    for (size_t i = 0; i < profile->mappings.count; i++)
        emit_mapping(&encoder, i);
    for (size_t i = 0; i < profile->locations.count; i++)
        emit_location(&encoder, i);
    for (size_t i = 0; i < profile->functions.count; i++)
        emit_function(&encoder, i);
    for (uint32_t i = 0; i < string_table_count(&profile->strings); i++) {
        const char *text = profile_text(profile, i);
        EMIT_ITEM(&encoder, strings, proto_bytes(text, strlen(text)));
    }
    emit_seconds(&encoder);
    flush_batch(&encoder);
    size_t plain_size = encoder.gzip.stream.total_in;
    gzip_end(&encoder.gzip);
    buffer_free(&encoder.batch);
    buffer_free(&encoder.packed_labels);
    ARRAY_FREE(encoder.ids);
    ARRAY_FREE(encoder.lines);
    ARRAY_FREE(encoder.line_list);
    ARRAY_FREE(encoder.label_set_ends);
    return plain_size;
}
