/* What a process publishes for traces: its span log, and its OpenTelemetry process context. */
#include "agent/spans/reader.h"
#include "agent/tracking/process_context.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/stand_ins.h"

enum {
    IS_CONTEXT = 1,
    TID = 7,
    ROBUST_LIST = 0x7000,
    ORDER = 2,
};

static bool find_spans(struct span_reader *reader)
{
    bool has_span = false;
    for (int64_t time = 50; time < 800; time += 100) {
        struct span_query query = {time % 200 == 50 ? TID : 0, ROBUST_LIST, time - 5, time + 5,
                                   time + 10};
        struct span_ids ids;
        enum span_miss miss = span_reader_find(reader, &query, &ids);
        REQUIRE(miss == SPAN_NOT_MISSED || !ids.span[0]);
        has_span |= ids.span[0] != 0;
    }
    return has_span;
}

/* The second part is written over the first, as by the process between two samples. */
static bool read_log(struct cursor *input)
{
    struct span_reader reader;
    struct memory_reader source = {refused_access(), .fd = file_with(next_part(input), 0)};
    bool has_span = span_reader_open(&reader, source, 0) && find_spans(&reader);
    struct cursor later = next_part(input);
    if (has_span && later.left && pwrite(source.fd, later.at, later.left, 0) > 0)
        find_spans(&reader);
    span_reader_close(&reader);
    return has_span;
}

static bool read_context(struct cursor message)
{
    struct process_context context = {0};
    struct profile profile = {0};
    struct profile_label labels[MAX_RESOURCE_ATTRIBUTES];
    bool has_labels = process_context_parse(&context, message.at, message.left) &&
                      context.attributes &&
                      labels_of_lines(&profile, "", context.attributes, labels);
    profile_free(&profile);
    process_context_forget(&context);
    return has_labels;
}

static bool run(uint8_t mode, struct cursor *input)
{
    return mode & IS_CONTEXT ? read_context(next_part(input)) : read_log(input);
}

static void add_log(seed_list *seeds)
{
    struct small_log {
        struct span_header header;
        struct span_slot slots[2];
        struct span_switch ring[1 << ORDER];
    } log = {
        {SPAN_LOG_MAGIC, SPAN_LOG_VERSION, .forgotten_until = 60, .slots_used = 2},
        {{100, ROBUST_LIST, 5, offsetof(struct small_log, ring) + ORDER, TID}, {700, .tid = TID}},
        {{500, {{5}, {5}}}, {200, {{2}, {2}}}, {300, {{3}, {3}}}, {400}},
    };
    seed_begin(seeds, 0);
    seed_part(seeds, &log, sizeof log);
    log.header.claims++;
    seed_part(seeds, &log.header, sizeof log.header);
}

/* A length-delimited field around `content`, which is shorter than 128 bytes. */
static void append_field(struct buffer *out, uint8_t number, const char *content, size_t size)
{
    buffer_append(out, (uint8_t[]){(uint8_t)(number << 3 | 2), (uint8_t)size}, 2);
    buffer_append(out, content, size);
}

static void add_context(seed_list *seeds)
{
    static const char *const attributes[][2] = {
        {"service.name", "\x0a\x04shop"}, {"zone", "\x0a\x01z"},
        {"is.canary", "\x10\x01"},        {"shard", "\x18\x07"},
        {"process.command", "\x0a\x01x"}, {"load", "\x21@@@@@@@@"},
    };
    AUTO_BUFFER struct buffer resource = {0}, message = {0};
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        AUTO_BUFFER struct buffer attribute = {0};
        append_field(&attribute, 1, attributes[i][0], strlen(attributes[i][0]));
        append_field(&attribute, 2, attributes[i][1], strlen(attributes[i][1]));
        append_field(&resource, 1, attribute.data, attribute.size);
    }
    append_field(&message, 1, resource.data, resource.size);
    seed_begin(seeds, IS_CONTEXT);
    seed_part(seeds, message.data, message.size);
}

static void add_seeds(seed_list *seeds)
{
    add_log(seeds);
    add_context(seeds);
}

const struct fuzz_target spans_target = {"spans", add_seeds, run};
