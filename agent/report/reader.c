#include "agent/report/reader.h"

#include <errno.h>
#include <fcntl.h>

#include "agent/report/days.h"
#include "agent/report/inventory.h"
#include "agent/report/source_files.h"
#include "compat/channel.h"
#include "compat/file.h"
#include "compat/log.h"
#include "compat/text.h"
#include "export/formats/any_format.h"
#include "export/formats/pprof.h"
#include "export/report/formats.h"
#include "export/report/overview.h"

/* With fewer, a report is quick as it is, and keeps each window's seconds. */
#define LEAST_WINDOWS_TO_SUMMARIZE 1000

struct reader {
    const struct reader_job *job;
    const char *value_type; /* or NULL for the profiles' default */
    struct merge merge;
    struct top_options table;
    struct buffer bytes;
    bool *is_skipped;          /* by input; borrowed */
    struct string_table types; /* of all that were added */
    /* Only each host's newest profile counts, and so the inputs are read backwards. */
    bool shows_level;
    struct string_table hosts[SIDE_COUNT];
    struct inventory inventories[SIDE_COUNT];
};

/* Sets errno. */
static int ask_for_file(const struct reader *reader, const void *request, size_t size)
{
    int cause = EPIPE;
    int fd = -1;
    if (channel_send(reader->job->channel, request, size, -1))
        channel_receive(reader->job->channel, &cause, sizeof cause, &fd);
    errno = cause;
    return fd;
}

static bool fetch(struct reader *reader, size_t position)
{
    AUTO_CLOSE int fd = ask_for_file(reader, &position, sizeof position);
    reader->bytes.size = 0;
    return fd >= 0 && read_all(fd, PPROF_MAX_SIZE, &reader->bytes);
}

static int ask_for_source(void *reader, const char *path)
{
    struct file_request request = {SOURCE_POSITION};
    text_copy(request.path, sizeof request.path, path);
    return ask_for_file(reader, &request, sizeof request);
}

static bool read_source(void *context, const char *path, struct buffer *text)
{
    struct reader *reader = context;
    return source_read(path, &reader->job->settings->source_folders, ask_for_source, reader, text);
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
        if (profile_decode(reader->bytes.data, reader->bytes.size, profile, &error))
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

/* Some windows of a summary. */
struct summarized {
    const struct summary *summary;
    ARRAY(const struct summary_window *) windows;
};

/* False if the report cannot go on. With `part`, the profile is that summary's pool. */
static bool add(struct reader *reader, size_t position, const struct profile *profile,
                const struct summarized *part, enum side side)
{
    struct error error;
    if (!merge_matches(&reader->merge, profile, &error)) {
        log_warning("cannot merge %s: %s", reader->job->inputs->files.items[position].path,
                    error.text);
        return false;
    }
    if (!(part ? merge_add_summarized(&reader->merge, part->summary, part->windows.items,
                                      part->windows.count, side, &error)
               : merge_add(&reader->merge, profile, side, &error)))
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
    return reader->table.view == VIEW_GROUP && reader->job->format != FORMAT_PPROF &&
           !has_groups(&reader->merge);
}

/* A bit for each side that may want a part of it, as far as its name tells. */
static unsigned sides_wanting(const struct reader *reader, size_t position)
{
    const struct time_span *span = &reader->job->inputs->files.items[position].span;
    unsigned sides = 0;
    for (enum side side = 0; side < SIDE_COUNT; side++)
        if (is_on_side(reader->job->inputs, position, side) &&
            (!span->start || touches_range(reader, side, span) ||
             time_range_takes(reader->job->settings->ranges[side], span->start, span->end)))
            sides |= 1U << side;
    return sides;
}

static bool read_input(struct reader *reader, size_t position)
{
    const struct inputs *inputs = reader->job->inputs;
    struct time_span span = inputs->files.items[position].span;
    struct profile profile = {0};
    if (sides_wanting(reader, position) && !load(reader, position, &profile))
        return true;
    span = span.start ? span : span_of(&profile);
    bool goes_on = true;
    for (enum side side = 0; goes_on && side < SIDE_COUNT; side++) {
        if (!is_on_side(inputs, position, side))
            continue;
        span_add(&reader->inventories[side].times, &span);
        if (is_in_range(reader, side, &span, &profile) && merge_wants(&reader->merge, &profile) &&
            !is_outdated(reader, side, &profile))
            goes_on = add(reader, position, &profile, NULL, side);
        if (!reader->merge.sides[side].total || lacks_label(reader))
            inventory_add(&reader->inventories[side], &profile);
    }
    profile_free(&profile);
    return goes_on;
}

/* Whether it is a window of the history, of which each side wants all or nothing. */
static bool is_wanted_whole(const struct reader *reader, size_t position)
{
    const int64_t rounding = 2 * NS_PER_MS; /* of the two numbers in its name */
    const struct input *input = &reader->job->inputs->files.items[position];
    unsigned sides = sides_wanting(reader, position);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct time_range range = reader->job->settings->ranges[side];
        if (sides >> side & 1 &&
            (input->span.start < range.since || input->span.end > range.until - rounding))
            return false;
    }
    return sides && input->folder_fd >= 0 && input->span.start;
}

static struct entry entry_of(const struct input *input)
{
    return (struct entry){input->span.start, input->span.end - input->span.start, input->checksum};
}

/* The inputs from `first` up to `end` are all in the summary. */
static bool read_summarized(struct reader *reader, const struct summary *summary, size_t first,
                            size_t end)
{
    const struct inputs *inputs = reader->job->inputs;
    const struct profile *pool = &summary->pool.profile;
    bool goes_on = true;
    for (enum side side = 0; goes_on && side < SIDE_COUNT; side++) {
        struct summarized part = {summary};
        for (size_t i = first; i < end; i++) {
            struct entry entry = entry_of(&inputs->files.items[i]);
            if (is_on_side(inputs, i, side))
                span_add(&reader->inventories[side].times, &inputs->files.items[i].span);
            if (sides_wanting(reader, i) >> side & 1)
                ARRAY_PUSH(part.windows, summary_find(summary, &entry));
        }
        if (part.windows.count && merge_wants(&reader->merge, pool))
            goes_on = add(reader, first, pool, &part, side);
        if (part.windows.count && (!reader->merge.sides[side].total || lacks_label(reader)))
            inventory_add(&reader->inventories[side], pool);
        ARRAY_FREE(part.windows);
    }
    return goes_on;
}

/* Moves *position past the day of the window there. */
static bool read_day(struct reader *reader, size_t *position)
{
    const struct inputs *inputs = reader->job->inputs;
    struct day day;
    day_open(&day, inputs->history_fd, inputs->files.items[*position].span.start);
    size_t first = *position;
    bool goes_on = true;
    for (; goes_on && *position < inputs->files.count; ++*position) {
        struct entry entry = entry_of(&inputs->files.items[*position]);
        if (entry.time_ns / NS_PER_DAY != day.number)
            break;
        if (is_wanted_whole(reader, *position) && day_take(&day, &entry))
            continue;
        goes_on = read_summarized(reader, &day.summary, first, *position) &&
                  read_input(reader, *position);
        first = *position + 1;
    }
    goes_on = goes_on && read_summarized(reader, &day.summary, first, *position);
    day_close(&day);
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

/* Also tells the timeline how long a time is coming. */
static bool uses_summaries(struct reader *reader)
{
    const struct inputs *inputs = reader->job->inputs;
    struct time_span whole = {0};
    for (size_t i = 0; i < inputs->files.count; i++)
        if (is_wanted_whole(reader, i) && sides_wanting(reader, i) >> SIDE_MAIN & 1)
            span_add(&whole, &inputs->files.items[i].span);
    size_t count = 0;
    for (size_t i = 0; i < inputs->files.count; i++)
        count += is_wanted_whole(reader, i);
    if (whole.profiles >= LEAST_WINDOWS_TO_SUMMARIZE)
        timeline_expect(&reader->merge.timeline, whole.end - whole.start);
    return count >= LEAST_WINDOWS_TO_SUMMARIZE && !reader->shows_level &&
           reader->merge.plan.detail != KEEP_ALL &&
           faccessat(inputs->history_fd, ".", W_OK, 0) == 0;
}

static bool read_inputs(struct reader *reader)
{
    const struct reader_job *job = reader->job;
    size_t count = job->inputs->files.count;
    report_plan(job->settings, job->settings->by, job->format, &reader->merge);
    reader->merge.plan.value_type = reader->value_type;
    reader->table = report_table_options(job->settings, job->settings->by, job->terminal);
    reader->table.sources = (struct source_reader){read_source, reader};
    reader->shows_level = shows_level(reader);
    bool has_summaries = uses_summaries(reader);
    bool goes_on = true;
    for (size_t i = 0; goes_on && i < count;)
        goes_on = has_summaries && is_wanted_whole(reader, i)
                      ? read_day(reader, &i)
                      : read_input(reader, reader->shows_level ? count - ++i : i++);
    return goes_on;
}

static bool check_functions(struct reader *reader)
{
    if (!top_shows_functions(&reader->table))
        return true;
    struct sites sites;
    sites_build(&sites, &reader->merge.pool.profile, &reader->merge.sightings);
    bool has_all = true;
    for (enum relation relation = 0; has_all && relation < RELATION_COUNT; relation++) {
        ranking found = {0};
        top_find_functions(&reader->merge, &sites, &reader->table, relation, &found);
        has_all = found.count || !reader->table.functions[relation];
        if (!has_all)
            log_warning("no function in these samples matches '%s'; --sort total lists them",
                        reader->table.functions[relation]);
        ARRAY_FREE(found);
    }
    sites_free(&sites);
    return has_all;
}

static bool check_result(struct reader *reader)
{
    const struct report_settings *settings = reader->job->settings;
    if (!check_side(reader, SIDE_MAIN) || (settings->base.count && !check_side(reader, SIDE_BASE)))
        return false;
    if (!lacks_label(reader))
        return check_functions(reader);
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
    AUTO_BUFFER struct buffer out = {0};
    if (job->format == FORMAT_FOLDED)
        format_folded(&reader->merge, reader->table.view, &out);
    else if (job->format == FORMAT_HTML)
        format_page(reader, &out);
    else if (job->format == FORMAT_PPROF)
        format_pprof(&reader->merge, &out);
    else if (job->format == FORMAT_JFR)
        format_jfr(&reader->merge, &out);
    else if (job->format == FORMAT_SPEEDSCOPE)
        format_speedscope(&reader->merge, reader->table.view, &out);
    else
        (job->format == FORMAT_JSON ? format_json : format_top)(&reader->merge, &reader->table,
                                                                &out);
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
