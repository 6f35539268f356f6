#include "agent/closer/convert.h"

#include <inttypes.h>

#include "agent/closer/seconds.h"
#include "compat/buffer.h"
#include "runtimes/thread_labels.h"

/* The numbers in these tables are one more than they stand for, so that 0 means "not yet". */
struct converter {
    const struct window *window;
    const struct modules *modules;
    const struct frame_names *names;
    const struct columns *columns;
    struct profile *profile;
    file_list *files;
    uint32_t *mapping_of_file, *location_of_node, *labels_of_set;
    struct index location_index;
};

static const char *marker_name(uint32_t file)
{
    return file == FILE_TRUNCATED   ? FRAME_TRUNCATED
           : file == FILE_OUTSIDE   ? FRAME_OUTSIDE
           : file == FILE_UNSAMPLED ? FRAME_UNSAMPLED
                                    : NULL;
}

static uint32_t mapping_of(struct converter *converter, uint32_t file)
{
    if (marker_name(file))
        return PROFILE_NONE;
    if (!converter->mapping_of_file[file]) {
        const struct module *module = modules_get(converter->modules, file);
        const char *name = module                                            ? module->path
                           : named_mapping(file)                             ? named_mapping(file)
                           : file == FILE_KERNEL || file == FILE_KERNEL_NAME ? MAPPING_KERNEL
                                                                             : MAPPING_ANONYMOUS;
        converter->mapping_of_file[file] =
            1 + profile_add_mapping(converter->profile, name, module ? module->build_id : "");
        converter->profile->mappings.items[converter->mapping_of_file[file] - 1].htlhash =
            profile_string(converter->profile, module ? module->htlhash : "");
        ARRAY_PUSH(*converter->files, file);
    }
    return converter->mapping_of_file[file] - 1;
}

/* Gives a location the function and line of the named frame that has this address. */
static void name_location(const struct converter *converter, uint64_t address, uint32_t location)
{
    struct profile *profile = converter->profile;
    const struct string_table *strings = &converter->names->strings;
    const struct named_function *named = frame_names_get(converter->names, address);
    if (!named) {
        profile_set_name(profile, location, "[unknown]");
        profile->locations.items[location].is_placeholder = true;
        return;
    }
    struct profile_function function = {.start_line = named->start_line};
    function.name = function.system_name =
        profile_string(profile, string_table_get(strings, named->name));
    function.filename = profile_string(profile, string_table_get(strings, named->file));
    struct profile_line line = {profile_function(profile, function), named_frame_line(address)};
    profile_set_lines(profile, location, &line, 1);
}

static uint32_t find_location(struct converter *converter, const struct stack_node *node)
{
    struct profile *profile = converter->profile;
    uint32_t mapping = mapping_of(converter, node->file);
    if (mapping == PROFILE_NONE) {
        uint32_t marker = profile_add_location(profile, mapping, 0);
        profile_set_name(profile, marker, marker_name(node->file));
        return marker;
    }
    uint64_t hash = hash_mix((uint64_t)mapping << 48, node->address);
    INDEX_EACH_MATCH (match, &converter->location_index, hash) {
        const struct profile_location *location = &profile->locations.items[match.id];
        if (location->address == node->address && location->mapping == mapping)
            return match.id;
    }
    uint32_t location = profile_add_location(profile, mapping, node->address);
    if (is_named_frame(node->file))
        name_location(converter, node->address, location);
    index_insert(&converter->location_index, hash, location);
    return location;
}

static uint32_t add_labels(struct converter *converter, const struct label_set *label_set,
                           bool is_inferred, enum off_cpu_state wait)
{
    struct profile *profile = converter->profile;
    const struct string_table *strings = &converter->window->strings;
    const char *service = string_table_get(strings, label_set->service_name);
    const char *const texts[][2] = {
        {LABEL_COMM, string_table_get(strings, label_set->comm)},
        {LABEL_THREAD, string_table_get(strings, label_set->thread_name)},
        {LABEL_SERVICE, *service ? service : "unknown"},
        {LABEL_UNIT, string_table_get(strings, label_set->unit)},
        {LABEL_CONTAINER, string_table_get(strings, label_set->container_id)},
        {LABEL_TRACE, string_table_get(strings, label_set->trace_id)},
        {LABEL_SPAN, string_table_get(strings, label_set->span_id)},
        {LABEL_STACK, is_inferred ? "inferred" : ""},
        {LABEL_STATE, off_cpu_state_names[wait]},
    };
    struct profile_label labels[COUNT_OF(texts) + 3 + MAX_RESOURCE_ATTRIBUTES + MAX_THREAD_LABELS] =
        {{0}};
    size_t count =
        labels_of_lines(profile, "", string_table_get(strings, label_set->attributes), labels);
    count += labels_of_lines(profile, LABEL_PREFIX_PPROF,
                             string_table_get(strings, label_set->thread_labels), labels + count);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (*texts[i][1]) {
            labels[count].key = profile_string(profile, texts[i][0]);
            labels[count++].text = profile_string(profile, texts[i][1]);
        }
    }
    if (label_set->pid)
        labels[count++] = (struct profile_label){.key = profile_string(profile, LABEL_PID),
                                                 .number = label_set->pid};
    if (label_set->tid)
        labels[count++] =
            (struct profile_label){label_set->tid, profile_string(profile, LABEL_TID)};
    if (label_set->time) {
        labels[count] =
            (struct profile_label){label_set->time, profile_string(profile, LABEL_TIME)};
        labels[count++].unit = profile_string(profile, "nanoseconds");
    }
    return profile_label_set(profile, labels, count);
}

/* pprof takes the first mapping for the main program. */
static void put_busiest_program_first(struct converter *converter)
{
    const struct module *busiest = NULL;
    ARRAY_EACH (module, converter->modules->by_number)
        if (*module && !(*module)->image.is_c_library &&
            (*module)->walk_ends[WALK_ROOT] > (busiest ? busiest->walk_ends[WALK_ROOT] : 0))
            busiest = *module;
    if (busiest)
        mapping_of(converter, busiest->number);
}

static void add_samples(struct converter *converter)
{
    const struct window *window = converter->window;
    ARRAY(uint32_t) locations = {0};
    ARRAY_EACH (count, window->counts) {
        if (count->key.completeness == STACK_MAYBE_IDLE)
            continue;
        locations.count = 0;
        for (uint32_t at = count->key.node; at != ROOT_NODE; at = window->nodes.items[at].parent) {
            if (!converter->location_of_node[at])
                converter->location_of_node[at] =
                    1 + find_location(converter, &window->nodes.items[at]);
            ARRAY_PUSH(locations, converter->location_of_node[at] - 1);
        }
        bool is_inferred = count->key.completeness == STACK_INFERRED ||
                           count->key.completeness == STACK_INFERRED_IN_PART;
        /* CPU time is always the first event. */
        enum off_cpu_state state = converter->columns->has_wall && count->key.event == 0
                                       ? ON_CPU
                                       : count->key.off_cpu_state;
        uint32_t *labels =
            &converter
                 ->labels_of_set[(2 * count->key.label_set + is_inferred) * OFF_CPU_STATE_COUNT +
                                 state];
        if (!*labels)
            *labels = 1 + add_labels(converter, &window->label_sets.items[count->key.label_set],
                                     is_inferred, state);
        int64_t values[PROFILE_MAX_VALUE_TYPES] = {count->count};
        for (uint32_t fed = converter->columns->fed[count->key.event][count->key.measure]; fed;
             fed &= fed - 1)
            values[__builtin_ctz(fed)] = (int64_t)count->weight;
        profile_add_sample(converter->profile, locations.items, locations.count, *labels - 1,
                           values);
    }
    ARRAY_FREE(locations);
}

void convert_window(const struct window *window, const struct modules *modules,
                    const struct frame_names *names, const struct columns *columns,
                    struct profile *profile, file_list *files)
{
    struct converter converter = {
        .window = window,
        .modules = modules,
        .names = names,
        .columns = columns,
        .profile = profile,
        .files = files,
        .mapping_of_file = allocate(FIRST_MODULE + modules->by_number.count, sizeof(uint32_t)),
        .location_of_node = allocate(window->nodes.count, sizeof(uint32_t)),
        .labels_of_set =
            allocate(2 * window->label_sets.count * OFF_CPU_STATE_COUNT, sizeof(uint32_t)),
    };
    put_busiest_program_first(&converter);
    add_samples(&converter);
    convert_seconds(window, profile);
    /* A named frame's address is a number of this window's, which would keep profiles from merging.
     */
    ARRAY_EACH (location, profile->locations)
        location->address = location->line_count ? 0 : location->address;
    free(converter.mapping_of_file);
    free(converter.location_of_node);
    free(converter.labels_of_set);
    index_free(&converter.location_index);
}

void convert_maybe_idle(const struct window *window, struct profile *profile)
{
    uint32_t kernel = profile_add_mapping(profile, MAPPING_KERNEL, "");
    ARRAY(uint32_t) locations = {0};
    profile->value_type_count = 1;
    ARRAY_EACH (count, window->counts) {
        if (count->key.completeness != STACK_MAYBE_IDLE)
            continue;
        locations.count = 0;
        for (uint32_t at = count->key.node; at != ROOT_NODE; at = window->nodes.items[at].parent)
            ARRAY_PUSH(locations,
                       profile_add_location(profile, kernel, window->nodes.items[at].address));
        profile_add_sample(profile, locations.items, locations.count, 0, &(int64_t){count->count});
    }
    ARRAY_FREE(locations);
}

void convert_slow_addresses(const struct window *window, const struct modules *modules,
                            const struct frame_names *names, struct profile *profile,
                            file_list *files)
{
    struct converter converter = {
        .modules = modules,
        .names = names,
        .profile = profile,
        .files = files,
        .mapping_of_file = allocate(FIRST_MODULE + modules->by_number.count, sizeof(uint32_t)),
    };
    ARRAY_EACH (node, window->nodes) {
        const struct module *module = modules_get(modules, node->file);
        if (module && module->is_slow_to_name)
            find_location(&converter, node);
    }
    free(converter.mapping_of_file);
    index_free(&converter.location_index);
}

void note_tally(struct profile *profile, struct tally *tally)
{
    ARRAY_EACH (sample, profile->samples) {
        uint64_t count = (uint64_t)profile_values(profile, sample)[0];
        for (size_t i = 0; i < sample->frame_count; i++) {
            const struct profile_location *location =
                &profile->locations.items[profile->frames.items[sample->first_frame + i]];
            if (location->mapping == PROFILE_NONE)
                continue;
            tally->frames += count;
            tally->named_frames += location->line_count && !location->is_placeholder ? count : 0;
        }
    }
    AUTO_BUFFER struct buffer comment = {0};
    buffer_printf(&comment,
                  "oldflame " PACKAGE_VERSION ": kept=%" PRIu64 " whole=%" PRIu64
                  " inferred=%" PRIu64 " throttles=%" PRIu64,
                  tally->kept, tally->whole, tally->inferred, tally->throttles);
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        if (tally->lost[reason])
            buffer_printf(&comment, " lost_%s=%" PRIu64, loss_reason_names[reason],
                          tally->lost[reason]);
    ARRAY_PUSH(profile->comments, profile_string(profile, comment.data));
}
