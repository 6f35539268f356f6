/* What the state directory keeps beside profiles: name tables, and the totals of the metrics. */
#include "compat/file.h"
#include "export/formats/metrics.h"
#include "symbolize/table_builder.h"
#include "tests/fuzz/fuzz.h"

enum {
    IS_LEDGER = 1,
    KEEPS_CHECKSUMS = 2,
};

/* No fuzzer would guess them. */
static void mend_checksums(char *bytes, size_t size)
{
    struct name_table_header header;
    if (size < sizeof header)
        return;
    memcpy(&header, bytes, sizeof header);
    struct name_table_layout layout = name_table_layout(&header);
    for (size_t at = 0; layout.end == size && at < layout.checksums; at += NAME_TABLE_BLOCK)
        memcpy(bytes + layout.checksums + at / NAME_TABLE_BLOCK * sizeof(uint32_t),
               &(uint32_t){name_table_checksum(bytes + at)}, sizeof(uint32_t));
}

static size_t look_up(struct name_table *table, uint64_t address)
{
    size_t text_size = 0;
    uint32_t number = name_table_find(table, address).frame;
    while (number != FRAME_NONE && number != FRAME_NUMBER) {
        struct name_frame frame = name_table_frame(table, number);
        text_size += strlen(name_table_text(table, frame.name)) +
                     strlen(name_table_text(table, frame.system_name)) +
                     strlen(name_table_text(table, frame.file));
        REQUIRE(frame.caller < number);
        number = frame.caller;
    }
    return text_size;
}

static bool read_table(struct cursor part, bool keeps_checksums)
{
    if (!keeps_checksums)
        mend_checksums((char *)part.at, part.left);
    struct name_table table;
    if (!name_table_open(&table, part.at, part.left))
        return false;
    size_t text_size = 0;
    for (uint32_t i = 0; i < table.header.range_count; i++)
        text_size += look_up(&table, name_table_start(&table, i));
    name_table_close(&table);
    return text_size > 0;
}

static bool read_ledger(char *text)
{
    struct metrics metrics = {0}, again = {0};
    AUTO_BUFFER struct buffer saved = {0}, printed = {0};
    metrics_load(&metrics, text, 0);
    size_t count = metrics.series.count;
    if (count) {
        metrics_print(&metrics, &printed);
        metrics_save(&metrics, &saved);
        metrics_load(&again, saved.data, 0);
        REQUIRE(again.series.count <= count);
    }
    metrics_free(&metrics);
    metrics_free(&again);
    return count > 0;
}

static bool run(uint8_t mode, struct cursor *input)
{
    return mode & IS_LEDGER ? read_ledger(next_text(input))
                            : read_table(next_part(input), mode & KEEPS_CHECKSUMS);
}

static void add_table(seed_list *seeds)
{
    AUTO_TABLE_BUILDER struct table_builder builder = {0};
    struct name_frame inner = table_name_function(&builder, "_ZN4cart5totalEv");
    inner.file = table_add_text(&builder, "cart.cc");
    inner.caller = table_add_frame(&builder, table_name_function(&builder, "main"));
    table_add_piece(&builder, (struct table_piece){0x10, 0x20, inner.caller, 3});
    table_add_piece(&builder,
                    (struct table_piece){0x20, 0x28, table_add_frame(&builder, inner), 9});
    AUTO_CLOSE int fd = open_anonymous_file();
    AUTO_BUFFER struct buffer bytes = {0};
    REQUIRE(table_builder_write(&builder, fd) && lseek(fd, 0, SEEK_SET) == 0 &&
            read_all(fd, MIB, &bytes));
    seed_begin(seeds, 0);
    seed_part(seeds, bytes.data, bytes.size);
}

static void add_seeds(seed_list *seeds)
{
    add_table(seeds);
    struct metrics metrics = {0};
    AUTO_BUFFER struct buffer text = {0};
    metrics_record(&metrics, &(struct metric){"a_total", "Some help.", {{"key", "a \"value\""}}},
                   3);
    metrics_record(&metrics, &(struct metric){"b_ratio", "More."}, 0.25);
    metrics_save(&metrics, &text);
    metrics_free(&metrics);
    seed_begin(seeds, IS_LEDGER);
    seed_part(seeds, text.data, text.size);
}

const struct fuzz_target cache_target = {"cache", add_seeds, run};
