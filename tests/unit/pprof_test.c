#include "tests/unit/unit.h"

#include <inttypes.h>
#include <stdio.h>

#include "export/backends/slicer.h"
#include "export/formats/gzip.h"
#include "export/formats/pprof.h"

static uint32_t random_text(struct profile *profile, uint64_t *seed, uint64_t choices)
{
    char text[200];
    uint64_t choice = seeded_below(seed, choices);
    snprintf(text, sizeof text, "%0*" PRIu64, (int)(choice % 150), choice);
    return profile_string(profile, text);
}

static void make_profile(struct profile *profile, uint64_t seed, size_t sample_count)
{
    profile->value_type_count = 2;
    profile->value_types[1].type = profile_string(profile, "cpu");
    profile->time_ns = 1700000000123456789;
    uint32_t mapping = profile_add_mapping(profile, "/bin/x", "abcd");
    for (uint32_t i = 0; i < sample_count; i++) {
        profile_add_location(profile, i % 5 ? mapping : PROFILE_NONE, seeded_below(&seed, ~0ULL));
        struct profile_line lines[2];
        for (size_t j = 0; j < COUNT_OF(lines); j++) {
            struct profile_function function = {.name = random_text(profile, &seed, 500)};
            lines[j] = (struct profile_line){profile_function(profile, function), i};
        }
        profile_set_lines(profile, i, lines, i % 3);
        uint32_t frames[8];
        for (size_t j = 0; j < COUNT_OF(frames); j++)
            frames[j] = (uint32_t)seeded_below(&seed, i + 1);
        struct profile_label labels[2] = {
            {.key = profile_string(profile, LABEL_SERVICE)},
            {.key = profile_string(profile, LABEL_PID), .number = -7}};
        labels[0].text = random_text(profile, &seed, 3);
        profile_add_sample(profile, frames, i % 9, profile_label_set(profile, labels, 2),
                           (int64_t[]){i, -(int64_t)i});
    }
}

/* The same for equal samples, whatever their order and numbering. */
static uint64_t fingerprint(const struct profile *profile)
{
    uint64_t sum = 0;
    ARRAY_EACH (sample, profile->samples) {
        AUTO_BUFFER struct buffer text = {0};
        for (size_t i = 0; i < profile->value_type_count; i++)
            buffer_printf(&text, "%" PRId64 " ", profile_values(profile, sample)[i]);
        struct profile_label_set set = profile->label_sets.items[sample->label_set];
        for (uint32_t i = 0; i < set.label_count; i++) {
            struct profile_label label = profile->labels.items[set.first_label + i];
            buffer_printf(&text, "%s=%s/%" PRId64, profile_text(profile, label.key),
                          profile_text(profile, label.text), label.number);
        }
        for (uint32_t i = 0; i < sample->frame_count; i++) {
            struct profile_location location =
                profile->locations.items[profile->frames.items[sample->first_frame + i]];
            uint32_t file = location.mapping == PROFILE_NONE
                                ? 0
                                : profile->mappings.items[location.mapping].filename;
            buffer_printf(&text, ";%s+%" PRIx64, profile_text(profile, file), location.address);
            for (uint32_t j = 0; j < location.line_count; j++) {
                struct profile_line line = profile->lines.items[location.first_line + j];
                buffer_printf(&text, " %s:%u",
                              profile_text(profile, profile->functions.items[line.function].name),
                              line.line);
            }
        }
        sum += hash_bytes(text.data, text.size);
    }
    return sum;
}

TEST(a_profile_survives_encoding)
{
    for (uint64_t seed = 0; seed < 5; seed++) {
        struct profile profile = {0};
        struct profile decoded = {0};
        make_profile(&profile, seed << 32, seed * 700);
        AUTO_BUFFER struct buffer bytes = {0};
        pprof_encode(&profile, &bytes);
        struct error error;
        assert_true(pprof_decode(bytes.data, bytes.size, &decoded, &error));
        assert_int_equal(fingerprint(&decoded), fingerprint(&profile));
        assert_int_equal(decoded.time_ns, profile.time_ns);
        profile_free(&profile);
        profile_free(&decoded);
    }
}

TEST(other_writers_layouts_are_read)
{
    /* Unpacked lists, sparse ids, tables after their users, and an unknown field. */
    static const char bytes[] = "\x12\x06\x08\x63\x08\x63\x10\x05"
                                "\x22\x06\x08\x63\x22\x02\x08\x4d"
                                "\x2a\x04\x08\x4d\x10\x01"
                                "\xfd\x01wxyz\x0a\x00\x32\x00\x32\x01\xff";
    struct profile profile = {0};
    struct error error;
    assert_true(pprof_decode(bytes, sizeof bytes - 1, &profile, &error));
    assert_int_equal(profile.samples.items[0].frame_count, 2);
    assert_int_equal(profile.values.items[0], 5);
    assert_string_equal(profile_text(&profile, profile.functions.items[0].name), "?");
    profile_free(&profile);
}

TEST(damaged_input_is_refused_or_sound)
{
    struct profile profile = {0};
    make_profile(&profile, 1, 6);
    AUTO_BUFFER struct buffer packed = {0};
    AUTO_BUFFER struct buffer plain = {0};
    pprof_encode(&profile, &packed);
    profile_free(&profile);
    struct error error;
    assert_true(gzip_inflate(packed.data, packed.size, MIB, &plain, &error));
    for (size_t size = 0; size < packed.size; size++)
        assert_false(pprof_decode(packed.data, size, &profile, &error));
    uint64_t seed = 0;
    int refused = 0;
    for (int round = 0; round < 5000; round++) {
        AUTO_FREE char *copy = memcpy(allocate(plain.size, 1), plain.data, plain.size);
        copy[seeded_below(&seed, plain.size)] = (char)seeded_below(&seed, 256);
        refused += !pprof_decode(copy, plain.size, &profile, &error);
        fingerprint(&profile);
        profile_free(&profile);
    }
    assert_in_range(refused, 500, 4999);
}

TEST(inflating_stops_at_the_limit)
{
    AUTO_FREE char *zeros = allocate(4 * MIB, 1);
    AUTO_BUFFER struct buffer packed = {0};
    AUTO_BUFFER struct buffer plain = {0};
    struct gzip_writer writer;
    gzip_begin(&writer, &packed);
    gzip_write(&writer, zeros, 4 * MIB);
    gzip_end(&writer);
    struct error error;
    assert_false(gzip_inflate(packed.data, packed.size, MIB, &plain, &error));
    assert_contains(error.text, "limit of 1 MiB");
    assert_true(plain.size < 2 * MIB);
}

TEST(slices_keep_their_limits_and_add_up)
{
    struct profile profile = {0};
    make_profile(&profile, 9, 2000);
    const struct slice_limits limits[] = {{100, MIB}, {5000, 8 * KIB}, {5000, 100 * KIB}};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct slicer *slicer = slicer_create(&profile, limits[i]);
        uint64_t sum = 0;
        for (const struct slice *slice; (slice = slicer_next(slicer));) {
            AUTO_BUFFER struct buffer bytes = {0};
            assert_true(pprof_encode(&slice->profile, &bytes) <= limits[i].bytes);
            assert_in_range(slice->profile.samples.count, 1, limits[i].samples);
            sum += fingerprint(&slice->profile);
        }
        assert_int_equal(sum, fingerprint(&profile));
        slicer_destroy(slicer);
    }
    profile_free(&profile);
}

RUN_TESTS(cmocka_unit_test(a_profile_survives_encoding),
          cmocka_unit_test(other_writers_layouts_are_read),
          cmocka_unit_test(damaged_input_is_refused_or_sound),
          cmocka_unit_test(inflating_stops_at_the_limit),
          cmocka_unit_test(slices_keep_their_limits_and_add_up))
