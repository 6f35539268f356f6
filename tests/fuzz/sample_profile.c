#include "tests/fuzz/sample_profile.h"

#include "compat/clock.h"
#include "export/formats/gzip.h"
#include "export/formats/pprof.h"

static uint32_t add_labels(struct profile *profile, const char *service)
{
    const char *const texts[][2] = {
        {LABEL_HOST, "db1"},
        {LABEL_SERVICE, service},
        {LABEL_COMM, "w\xc3\xb6rker"},
        {LABEL_THREAD, "pool-1"},
        {LABEL_TRACE, "0123456789abcdef0123456789abcdef"},
        {LABEL_SPAN, "0123456789abcdef"},
    };
    struct profile_label labels[COUNT_OF(texts) + 2] = {
        {42, profile_string(profile, LABEL_PID)},
        {profile->time_ns + 1, profile_string(profile, LABEL_TIME)},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        labels[i + 2].key = profile_string(profile, texts[i][0]);
        labels[i + 2].text = profile_string(profile, texts[i][1]);
    }
    return profile_label_set(profile, labels, COUNT_OF(labels));
}

static void add_stacks(struct profile *profile)
{
    uint32_t program = profile_add_mapping(profile, "/usr/bin/shop", "00ff00ff");
    uint32_t kernel = profile_add_mapping(profile, MAPPING_KERNEL, "");
    const uint32_t mappings[] = {kernel, program, program, program, PROFILE_NONE};
    uint32_t stack[COUNT_OF(mappings)];
    for (size_t i = 0; i < COUNT_OF(stack); i++)
        stack[i] = profile_add_location(profile, mappings[i], 0x1000 + i);
    struct profile_function function = {.name = profile_string(profile, "cart::total<int>(a;b)")};
    function.filename = profile_string(profile, "src/cart.cc");
    const struct profile_line lines[] = {{profile_function(profile, function), 7},
                                         {profile_function(profile, function), 9}};
    profile_set_name(profile, stack[0], "do_syscall_64");
    profile_set_lines(profile, stack[1], lines, COUNT_OF(lines));
    profile_set_name(profile, stack[3], "main");
    profile_set_name(profile, stack[4], FRAME_TRUNCATED);
    profile_add_sample(profile, stack, 5, add_labels(profile, "shop"), (int64_t[]){3, 30000000});
    profile_add_sample(profile, stack + 1, 3, add_labels(profile, "db"), (int64_t[]){1, 10000000});
}

void append_sample_profile(bool is_packed, struct buffer *out)
{
    static const char *const types[][2] = {{"samples", "count"}, {"cpu", "nanoseconds"}};
    struct profile profile = {.value_type_count = COUNT_OF(types),
                              .period = 10 * NS_PER_MS,
                              .time_ns = 1700000000 * NS_PER_SECOND,
                              .duration_ns = 10 * NS_PER_SECOND};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        profile.value_types[i].type = profile_string(&profile, types[i][0]);
        profile.value_types[i].unit = profile_string(&profile, types[i][1]);
    }
    profile.period_type = profile.value_types[1];
    ARRAY_PUSH(profile.comments, profile_string(&profile, "oldflame 1.0: kept=4 lost_ring_full=1"));
    add_stacks(&profile);
    AUTO_BUFFER struct buffer packed = {0};
    struct error error;
    pprof_encode(&profile, is_packed ? out : &packed);
    REQUIRE(is_packed || gzip_inflate(packed.data, packed.size, MIB, out, &error));
    profile_free(&profile);
}
