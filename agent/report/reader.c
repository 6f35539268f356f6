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
    const char *value_type; /* or NULL for the profiles' default */
    struct merge merge;
    enum site_view view;
    struct buffer bytes;
    bool *is_skipped;          /* by input; borrowed */
    struct string_table types; /* of all that were added */
    /* Only each host's newest profile counts, and so the inputs are read backwards. */
    bool shows_level;
    struct string_table hosts[SIDE_COUNT];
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
        .value_type = reader->value_type,
        .normalization = settings->normalization,
    };
    for (enum side side = 0; side < SIDE_COUNT; side++)
        reader->merge.plan.clips[side] =
            (struct clip){settings->ranges[side].since, settings->ranges[side].until};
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

static bool touches_range(const struct reader *reader, enum side side, const struct time_span *span)
{
    struct time_range range = reader->job->settings->ranges[side];
    return span->start < range.until && span->end > range.since;
}

static bool is_in_range(const struct reader *reader, enum side side, const struct time_span *span,
                        const struct profile *profile)
{
    struct time_span exact = span_of(profile);
    return has_seconds(profile)
               ? touches_range(reader, side, &exact)
               : time_range_takes(reader->job->settings->ranges[side], span->start, span->end);
}

static bool is_outdated(struct reader *reader, enum side side, const struct profile *profile)
{
    if (!reader->shows_level || !profile->seconds.ends.count)
        return false;
    struct string_table *hosts = &reader->hosts[side];
    size_t known = string_table_count(hosts);
    return string_table_add(
               hosts, profile_text(profile, profile_label_text(profile, 0, LABEL_HOST))) < known;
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
    for (size_t i = 0; i < profile->value_type_count; i++)
        string_table_add(&reader->types, profile_text(profile, profile->value_types[i].type));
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
        is_wanted |= is_on_side(inputs, position, side) &&
                     (touches_range(reader, side, &span) ||
                      time_range_takes(reader->job->settings->ranges[side], span.start, span.end));
    struct profile profile = {0};
    if (is_wanted && !load(reader, position, &profile))
        return true;
    span = span.start ? span : span_of(&profile);
    bool goes_on = true;
    for (enum side side = 0; goes_on && side < SIDE_COUNT; side++) {
        if (!is_on_side(inputs, position, side))
            continue;
        span_add(&reader->inventories[side].times, &span);
        if (is_in_range(reader, side, &span, &profile) && merge_wants(&reader->merge, &profile) &&
            !is_outdated(reader, side, &profile))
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

static bool shows_level(struct reader *reader)
{
    size_t count = reader->job->inputs->files.count;
    if (reader->value_type)
        return type_is_level(reader->value_type);
    struct profile newest = {0};
    bool is_level = count > 1 && load(reader, count - 1, &newest) && newest.value_type_count &&
                    type_is_level(profile_text(
                        &newest, newest.value_types[profile_default_column(&newest)].type));
    profile_free(&newest);
    return is_level;
}

static bool read_inputs(struct reader *reader)
{
    size_t count = reader->job->inputs->files.count;
    plan(reader);
    reader->shows_level = shows_level(reader);
    for (size_t i = 0; i < count; i++)
        if (!read_input(reader, reader->shows_level ? count - 1 - i : i))
            return false;
    return true;
}

static bool check_result(struct reader *reader)
{
    const struct report_settings *settings = reader->job->settings;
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

static void free_reader(struct reader *reader)
{
    merge_free(&reader->merge);
    buffer_free(&reader->bytes);
    string_table_free(&reader->types);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        inventory_free(&reader->inventories[side]);
        string_table_free(&reader->hosts[side]);
    }
}

/* The inputs are read again for each further type, unless the user has chosen one. */
static void format_page(struct reader *reader, struct buffer *out)
{
    ARRAY(struct merge) merges = {0};
    ARRAY_PUSH(merges, reader->merge);
    reader->merge = (struct merge){.column = 0};
    for (uint32_t i = 1; !reader->value_type && i < string_table_count(&reader->types) &&
                         merges.count < PROFILE_MAX_VALUE_TYPES;
         i++) {
        const char *type = string_table_get(&reader->types, i);
        if (strcmp(type, TYPE_SAMPLES) == 0 || strcmp(type, shown_type(merges.items)) == 0)
            continue;
        struct reader other = {reader->job, type, .is_skipped = reader->is_skipped};
        if (read_inputs(&other) && other.merge.sides[SIDE_MAIN].total) {
            ARRAY_PUSH(merges, other.merge);
            other.merge = (struct merge){.column = 0};
        }
        free_reader(&other);
    }
    format_html(merges.items, merges.count, out);
    ARRAY_EACH (merge, merges)
        merge_free(merge);
    ARRAY_FREE(merges);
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
        format_page(reader, &out);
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
    AUTO_FREE bool *is_skipped = allocate(job->inputs->files.count, sizeof(bool));
    struct reader reader = {job, job->settings->value_type, .is_skipped = is_skipped};
    bool is_done = read_inputs(&reader) && check_result(&reader) && write_report(&reader);
    free_reader(&reader);
    size_t skipped = 0;
    for (size_t i = 0; i < job->inputs->files.count; i++)
        skipped += is_skipped[i];
    if (is_done && skipped > 1)
        log_warning("the report lacks %zu files that were skipped", skipped);
    return !is_done ? READER_FAILED : skipped ? READER_SKIPPED_SOME : READER_DONE;
}
