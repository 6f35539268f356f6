#include "agent/closer/summary.h"

#include <inttypes.h>

#include "agent/capture/event_kinds.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/text.h"
#include "export/frame_kind.h"

enum {
    HOTTEST_SHOWN = 10,
    WALK_ENDS_SHOWN = 20,
    NAME_WIDTH = 70
};

static const char *const walk_end_texts[WALK_END_COUNT] = {
    [WALK_COPY_ENDED] = "stack copy ended",     [WALK_NO_CFI] = "no unwind information",
    [WALK_NO_FILE] = "no readable file",        [WALK_BAD_CFI] = "unusable unwind rule",
    [WALK_NOT_IN_CODE] = "address not in code", [WALK_TOO_DEEP] = "too many frames",
    [WALK_NO_SP] = "stack pointer not saved",
};

static const char *const loss_remedies[LOSS_REASON_COUNT] = {
    [LOSS_RING_FULL] = "a ring was full; lower -F or --stack-size",
    [LOSS_MALFORMED] = "the kernel's record made no sense",
    [LOSS_WINDOW_FULL] = "too many distinct stacks; capture for less time",
    [LOSS_WORKER_DIED] = "a worker died",
    [LOSS_NOT_STORED] = "they could not be stored",
};

static const char *const span_miss_texts[SPAN_MISS_COUNT] = {
    [SPAN_OVERWRITTEN] = "the log had been overwritten; mark fewer spans",
    [SPAN_TIME_IN_DOUBT] = "the clocks could not tell which it was",
    [SPAN_UNREADABLE] = "the process or thread had gone, or had no readable log",
    [SPAN_READ_LATE] = "the thread had run on before it could be read",
    [SPAN_WINDOW_FULL] = "too many distinct spans or timestamps; capture for less time",
};

struct summary_row {
    uint64_t count;
    const char *name, *reason;
};

typedef ARRAY(struct summary_row) row_list;

static int most_first(const void *a, const void *b)
{
    return COMPARE(((const struct summary_row *)b)->count, ((const struct summary_row *)a)->count);
}

static void append_name(struct buffer *out, const char *name, size_t width)
{
    AUTO_FREE char *shown = copy_string(name);
    if (strlen(shown) > width)
        memcpy(shown + width - 3, "...", sizeof "...");
    text_make_printable(shown);
    buffer_printf(out, "%s\n", shown);
}

static void add_ends(row_list *rows, const uint64_t *ends, const char *file)
{
    for (int end = WALK_ROOT + 1; end < WALK_END_COUNT; end++)
        if (ends[end])
            ARRAY_PUSH(*rows, (struct summary_row){ends[end], file, walk_end_texts[end]});
}

void describe_walk_ends(const struct window *window, const struct modules *modules,
                        struct buffer *out)
{
    row_list rows = {0};
    add_ends(&rows, window->stray_walk_ends, "(generated or unknown code)");
    ARRAY_EACH (module, modules->by_number)
        if (*module)
            add_ends(&rows, (*module)->walk_ends, (*module)->path);
    ARRAY_SORT(rows, most_first);
    if (rows.count)
        buffer_printf(out, "\nWalks that stopped short (%" PRIu64 " of them were then inferred):\n",
                      window->tally.inferred);
    for (size_t i = 0; i < MIN(rows.count, WALK_ENDS_SHOWN); i++) {
        buffer_printf(out, "%8" PRIu64 "  %-23s ", rows.items[i].count, rows.items[i].reason);
        append_name(out, rows.items[i].name, PATH_MAX);
    }
    ARRAY_FREE(rows);
}

/* Rounds down, so that 100% means all. */
static double percent(uint64_t part, uint64_t whole)
{
    uint64_t thousandths = whole ? (uint64_t)((__uint128_t)part * 1000 / whole) : 0;
    return (double)thousandths / 10;
}

/* A location without a name counts under its file. */
static uint32_t leaf_name(const struct profile *profile, const struct profile_sample *sample)
{
    const uint32_t *frame = &profile->frames.items[sample->first_frame];
    const uint32_t *outermost = frame + sample->frame_count - 1;
    /* Every wait ends in the scheduler, so tell where the program was. */
    const char *type =
        profile_text(profile, profile->value_types[profile_default_column(profile)].type);
    bool is_wait = strcmp(type, event_values_of(EVENT_OFF_CPU)->type) == 0 ||
                   strcmp(type, event_values_of(EVENT_WALL)->type) == 0;
    while (is_wait && frame < outermost && frame_kind_of(profile, *frame) == FRAME_KIND_KERNEL)
        frame++;
    const struct profile_location *leaf = &profile->locations.items[*frame];
    if (leaf->line_count == 0)
        return profile->mappings.items[leaf->mapping].filename;
    return profile->functions.items[profile->lines.items[leaf->first_line].function].name;
}

static void append_hottest(struct buffer *out, const struct profile *profile)
{
    uint64_t total = 0;
    size_t column = profile_default_column(profile);
    size_t count = string_table_count(&profile->strings);
    AUTO_FREE struct summary_row *rows = allocate(count, sizeof *rows);
    ARRAY_EACH (sample, profile->samples) {
        uint32_t name = leaf_name(profile, sample);
        rows[name].name = profile_text(profile, name);
        rows[name].count += (uint64_t)profile_values(profile, sample)[column];
        total += (uint64_t)profile_values(profile, sample)[column];
    }
    qsort(rows, count, sizeof *rows, most_first);
    buffer_printf(out, "\nHottest functions:\n");
    for (size_t i = 0; i < MIN(count, HOTTEST_SHOWN) && rows[i].count; i++) {
        buffer_printf(out, "%7.1f%%  ", percent(rows[i].count, total));
        append_name(out, rows[i].name, NAME_WIDTH);
    }
}

static void append_losses(struct buffer *out, const struct tally *tally)
{
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        if (tally->lost[reason])
            buffer_printf(out, "%" PRIu64 " lost: %s\n", tally->lost[reason],
                          loss_remedies[reason]);
    if (tally->in_spans)
        buffer_printf(out, "%" PRIu64 " in spans\n", tally->in_spans);
    for (int reason = 0; reason < SPAN_MISS_COUNT; reason++)
        if (tally->missed_spans[reason])
            buffer_printf(out, "%" PRIu64 " got no span: %s\n", tally->missed_spans[reason],
                          span_miss_texts[reason]);
    if (tally->throttles)
        buffer_printf(out, "The kernel throttled sampling %" PRIu64 " times; lower -F\n",
                      tally->throttles);
}

void print_summary(const struct profile *profile, const struct tally *tally,
                   const struct buffer *details)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_printf(&out, "%s%" PRIu64 " samples in %.1f s", isatty(STDERR_FILENO) ? "\r\033[K" : "",
                  tally->kept, (double)profile->duration_ns / NS_PER_SECOND);
    if (tally->kept > tally->outside)
        buffer_printf(&out, ": %.1f%% whole stacks, %.1f%% of frames named",
                      percent(tally->whole, tally->kept - tally->outside),
                      percent(tally->named_frames, tally->frames));
    buffer_printf(&out, ", %" PRIu64 " lost\n", tally_lost(tally));
    append_losses(&out, tally);
    if (profile->samples.count)
        append_hottest(&out, profile);
    else if (profile_find_column(profile, event_values_of(EVENT_HEAP)->type) != NO_COLUMN)
        buffer_printf(&out, "No allocation was sampled; the target must be dynamically linked, and "
                            "have liboldflame-heap.so in LD_PRELOAD\n");
    else
        buffer_printf(&out, "The target used next to no CPU; capture for longer, or raise -F\n");
    buffer_append(&out, details->data, details->size);
    write_all(STDERR_FILENO, out.data, out.size);
}
