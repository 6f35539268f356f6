#include "agent/report/reader.h"

#include <errno.h>

#include "agent/report/inventory.h"
#include "compat/channel.h"
#include "compat/file.h"
#include "compat/log.h"
#include "export/formats/pprof.h"
#include "export/report/formats.h"
#include "export/report/overview.h"

struct reader {
    const struct reader_job *job;
    struct merge merge;
    enum site_view view;
    struct buffer bytes;
    bool *is_skipped; /* by input */
    size_t skipped_count;
    struct inventory inventories[SIDE_COUNT];
};

static void plan(struct reader *reader)
{
    static const char *const views[] = {"function", "line", "file", "module"};
    const struct report_settings *settings = reader->job->settings;
    while (reader->view < VIEW_GROUP && strcmp(settings->by, views[reader->view]) != 0)
        reader->view++;
    reader->merge.plan = (struct merge_plan){
        .detail = reader->job->format == FORMAT_PPROF  ? KEEP_ALL
                  : reader->job->format == FORMAT_HTML ? KEEP_TIMELINE
                                                       : KEEP_STACKS,
        .group_key = reader->view == VIEW_GROUP ? settings->by : LABEL_SERVICE,
        .value_type = settings->value_type,
        .normalization = settings->normalization,
    };
    struct filter *filter = &reader->merge.filter;
    for (size_t i = 0; i < settings->where.count; i++)
        filter_add_condition(filter, settings->where.items[i]);
    pattern_set(&filter->focus, settings->focus);
    pattern_set(&filter->ignore, settings->ignore);
}

/* Sets errno. */
static bool fetch(struct reader *reader, size_t position)
{
    int cause = EPIPE;
    AUTO_CLOSE int fd = -1;
    if (channel_send(reader->job->channel, &position, sizeof position, -1))
        channel_receive(reader->job->channel, &cause, sizeof cause, &fd);
    reader->bytes.size = 0;
    errno = cause;
    return fd >= 0 && read_all(fd, PPROF_MAX_SIZE, &reader->bytes);
}

static void skip(struct reader *reader, size_t position, const char *reason)
{
    reader->is_skipped[position] = true;
    reader->skipped_count++;
    /* Warnings of one kind stop after a few. */
    (log_shows(LOG_DETAILS) ? log_detail : log_warning)(
        "skipped %s: %s", reader->job->inputs->files.items[position].path, reason);
}

static bool load(struct reader *reader, size_t position, struct profile *profile)
{
    struct error error;
    if (reader->is_skipped[position])
        return false;
    if (fetch(reader, position)) {
        if (pprof_decode(reader->bytes.data, reader->bytes.size, profile, &error))
            return true;
    } else if (errno == ENOENT && reader->job->inputs->files.items[position].was_listed) {
        return false; /* the agent has just trimmed its history */
    } else if (errno == EBADMSG) {
        error_set(&error, "it is not a plain file of the history's owner");
    } else if (errno == EFBIG) {
        error_set(&error, "it is larger than the limit of %zu MiB", PPROF_MAX_SIZE / MIB);
    } else {
        error_set(&error, "%s", strerror(errno));
    }
    skip(reader, position, error.text);
    return false;
}

static bool is_on_side(const struct inputs *inputs, size_t position, enum side side)
{
    return position >= inputs->first[side] && position < inputs->end[side];
}

static bool is_in_range(const struct reader *reader, enum side side, const struct time_span *span)
{
    return time_range_takes(reader->job->settings->ranges[side], span->start, span->end);
}

/* False if the report cannot go on. */
static bool add(struct reader *reader, size_t position, const struct profile *profile,
                enum side side)
{
    struct error error;
    if (!merge_matches(&reader->merge, profile, &error)) {
        log_warning("cannot merge %s: %s", reader->job->inputs->files.items[position].path,
                    error.text);
        return false;
    }
    if (!merge_add(&reader->merge, profile, side, &error))
        skip(reader, position, error.text);
    return true;
}

static bool has_groups(const struct merge *merge)
{
    ARRAY_EACH (class, merge->classes)
        if (class->group)
            return true;
    return false;
}

static bool lacks_label(const struct reader *reader)
{
    return reader->view == VIEW_GROUP && reader->job->format != FORMAT_PPROF &&
           !has_groups(&reader->merge);
}

static bool read_input(struct reader *reader, size_t position)
{
    const struct inputs *inputs = reader->job->inputs;
    struct time_span span = inputs->files.items[position].span;
    bool is_wanted = !span.start;
    for (enum side side = 0; side < SIDE_COUNT; side++)
        is_wanted |= is_on_side(inputs, position, side) && is_in_range(reader, side, &span);
    struct profile profile = {0};
    if (is_wanted && !load(reader, position, &profile))
        return true;
    span = span.start ? span : span_of(&profile);
    bool goes_on = true;
    for (enum side side = 0; goes_on && side < SIDE_COUNT; side++) {
        if (!is_on_side(inputs, position, side))
            continue;
        span_add(&reader->inventories[side].times, &span);
        if (is_in_range(reader, side, &span) && merge_wants(&reader->merge, &profile))
            goes_on = add(reader, position, &profile, side);
        if (!reader->merge.sides[side].total || lacks_label(reader))
            inventory_add(&reader->inventories[side], &profile);
    }
    profile_free(&profile);
    return goes_on;
}

static void show_inventory(struct reader *reader, enum side side)
{
    struct inventory *inventory = &reader->inventories[side];
    size_t newest = reader->job->inputs->end[side] - 1;
    struct profile profile = {0};
    /* Where names ruled out every file, none has been read. */
    if (!inventory->types.value_count && reader->job->inputs->files.items[newest].span.start &&
        load(reader, newest, &profile))
        inventory_add(inventory, &profile);
    profile_free(&profile);
    AUTO_BUFFER struct buffer text = {0};
    inventory_print(inventory, &text);
    write_all(STDERR_FILENO, text.data, text.size);
}

static void describe_selection(const struct reader *reader, enum side side, struct buffer *out)
{
    const struct report_settings *settings = reader->job->settings;
    struct time_range range = settings->ranges[side];
    if (range.since)
        append_time(out, " from %F %T", range.since);
    if (range.until != NEVER)
        append_time(out, " until %F %T", range.until);
    if (settings->value_type)
        buffer_printf(out, " of type %s", settings->value_type);
    filter_describe(&reader->merge.filter, out);
}

/* One side of a comparison may have no samples, as when a function is new. */
static bool check_side(struct reader *reader, enum side side)
{
    if (reader->merge.sides[side].profiles && reader->merge.pool.profile.samples.count)
        return true;
    const char *whose = side == SIDE_BASE ? " in the base" : "";
    if (!reader->inventories[side].times.profiles) {
        log_warning("no profile%s could be read", whose);
        return false;
    }
    AUTO_BUFFER struct buffer selection = {0};
    buffer_printf(&selection, "%s", whose);
    describe_selection(reader, side, &selection);
    log_warning("there are no samples%s; this is what there is:", selection.data);
    show_inventory(reader, side);
    return false;
}

static bool read_inputs(struct reader *reader)
{
    const struct report_settings *settings = reader->job->settings;
    for (size_t i = 0; i < reader->job->inputs->files.count; i++)
        if (!read_input(reader, i))
            return false;
    if (!check_side(reader, SIDE_MAIN) || (settings->base.count && !check_side(reader, SIDE_BASE)))
        return false;
    if (!lacks_label(reader))
        return true;
    log_warning("no sample has the label '%s'; give --by function, line, file, module or one of "
                "these labels:",
                settings->by);
    show_inventory(reader, SIDE_MAIN);
    return false;
}

static bool write_report(struct reader *reader)
{
    const struct reader_job *job = reader->job;
    struct top_options top = {reader->view, job->settings->order == ORDER_TOTAL,
                              job->settings->is_exact, (size_t)job->settings->rows, job->terminal};
    AUTO_BUFFER struct buffer out = {0};
    if (job->format == FORMAT_FOLDED)
        format_folded(&reader->merge, reader->view, &out);
    else if (job->format == FORMAT_HTML)
        format_html(&reader->merge, &out);
    else if (job->format == FORMAT_PPROF)
        format_pprof(&reader->merge, &out);
    else
        format_top(&reader->merge, &top, &out);
    close(job->channel);
    if (write_all(job->output, out.data, out.size))
        return true;
    log_warning("cannot hand the report over: %s; try again", strerror(errno));
    return false;
}

enum reader_result reader_run(const struct reader_job *job)
{
    struct reader reader = {.job = job,
                            .is_skipped = allocate(job->inputs->files.count, sizeof(bool))};
    plan(&reader);
    bool is_done = read_inputs(&reader) && write_report(&reader);
    if (is_done && reader.skipped_count > 1)
        log_warning("the report lacks %zu files that were skipped", reader.skipped_count);
    merge_free(&reader.merge);
    buffer_free(&reader.bytes);
    free(reader.is_skipped);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        inventory_free(&reader.inventories[side]);
    return !is_done ? READER_FAILED : reader.skipped_count ? READER_SKIPPED_SOME : READER_DONE;
}
