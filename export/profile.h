/* A profile in memory: pprof's model, with positions in arrays where pprof has ids.
 * Every uint32_t that stands for text is a number in `strings`. A zeroed profile is empty. */
#pragma once

#include "compat/string_table.h"
#include "export/seconds.h"

#define PROFILE_NONE UINT32_MAX
#define PROFILE_MAX_VALUE_TYPES 16

/* File names of mappings that are not files. */
#define MAPPING_KERNEL "[kernel.kallsyms]"
#define MAPPING_VDSO "[vdso]"
#define MAPPING_ANONYMOUS "[anon]"
#define MAPPING_JVM "[jvm]"
#define MAPPING_CPYTHON "[cpython]"
#define MAPPING_PHP "[php]"
#define MAPPING_RUBY "[ruby]"
#define MAPPING_PERL "[perl]"
#define MAPPING_V8 "[v8js]"
#define MAPPING_DOTNET "[dotnet]"
#define MAPPING_LUAJIT "[luajit]"
#define MAPPING_JIT "[jit]"

/* Keys of sample labels. */
#define LABEL_HOST "host"
#define LABEL_SERVICE "service_name"
#define LABEL_UNIT "unit"
#define LABEL_CONTAINER "container_id"
#define LABEL_COMM "comm"
#define LABEL_THREAD "thread_name"
#define LABEL_PID "pid"
#define LABEL_STACK "stack"
#define LABEL_STATE "state" /* of a wait */
#define LABEL_WAIT "waits_for"
#define LABEL_TRIGGER "trigger"
#define LABEL_TRACE "trace_id"
#define LABEL_SPAN "span_id"
#define LABEL_PREFIX_PPROF "pprof." /* of the labels that a Go program gives its goroutines */
#define LABEL_TID "tid"
#define LABEL_TIME "timestamp"
#define LABEL_BASE "pprof::base" /* in a comparison */

#define TYPE_SAMPLES "samples"
#define NO_COLUMN SIZE_MAX

/* Frames that stand for no code. Their locations have no mapping and no address. */
#define FRAME_TRUNCATED "[truncated]"
#define FRAME_OUTSIDE "[outside]"
#define FRAME_UNSAMPLED "[unsampled]"

struct value_type {
    uint32_t type, unit;
};

/* Ours span all addresses (0, UINT64_MAX, 0), since their locations hold ELF virtual addresses. */
struct profile_mapping {
    uint64_t memory_start, memory_limit, file_offset;
    uint32_t filename, build_id;
    bool has_functions, has_filenames, has_line_numbers, has_inline_frames;
    uint32_t htlhash; /* not in pprof: OpenTelemetry's id of the file */
};

struct profile_function {
    uint32_t name, system_name, filename, start_line;
    /* Not in pprof, whose `filename` is that of a line. Set if the function is defined in another
     * file, or if its binary has others of its name: then without DWARF it is the like of "a.c",
     * "a.c#2" or "global". */
    uint32_t defined_in;
};

static inline uint32_t function_source(const struct profile_function *function)
{
    return function->defined_in ? function->defined_in : function->filename;
}

struct profile_line {
    uint32_t function, line;
};

struct profile_location {
    uint64_t address;                /* of a return address, already less one */
    uint32_t mapping;                /* or PROFILE_NONE */
    uint32_t first_line, line_count; /* in `lines`, the innermost inlined call first */
    bool is_placeholder;             /* its line says only where it is; not stored in pprof */
};

struct profile_label {
    int64_t number; /* counts when `text` is 0 */
    uint32_t key, text, unit;
};

struct profile_label_set {
    uint32_t first_label, label_count; /* in `labels` */
};

struct profile_sample {
    uint32_t first_frame, frame_count; /* in `frames`, leaf first */
    uint32_t label_set;
};

struct profile {
    struct string_table strings;
    struct value_type value_types[PROFILE_MAX_VALUE_TYPES];
    size_t value_type_count;
    uint32_t default_value_type;
    struct value_type period_type;
    int64_t period, time_ns, duration_ns;
    ARRAY(uint32_t) comments;
    uint32_t drop_frames, keep_frames; /* patterns, which are read but not written */

    ARRAY(struct profile_mapping) mappings;
    ARRAY(struct profile_function) functions;
    ARRAY(struct profile_line) lines;
    ARRAY(struct profile_location) locations;
    ARRAY(struct profile_label) labels;
    ARRAY(struct profile_label_set) label_sets;
    ARRAY(uint32_t) frames; /* positions in `locations` */
    ARRAY(struct profile_sample) samples;
    ARRAY(int64_t) values;  /* value_type_count for each sample */
    struct seconds seconds; /* of all samples, or of none */

    struct index function_index, label_set_index;
};

void profile_free(struct profile *profile);

/* Bytes that are not UTF-8 are replaced, since one bad string makes servers refuse a profile. */
uint32_t profile_string(struct profile *profile, const char *text);
/* These two return the position of an equal entry if there is one. */
uint32_t profile_function(struct profile *profile, struct profile_function function);
uint32_t profile_label_set(struct profile *profile, const struct profile_label *labels,
                           size_t count);

uint32_t profile_add_mapping(struct profile *profile, const char *filename, const char *build_id);
uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address);
void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                       size_t count);
/* Gives a location one line that has only a name. */
void profile_set_name(struct profile *profile, uint32_t location, const char *name);
void profile_add_sample(struct profile *profile, const uint32_t *locations, size_t count,
                        uint32_t label_set, const int64_t *values);

/* The position of the values of this type, or NO_COLUMN. */
size_t profile_find_column(const struct profile *profile, const char *type);
/* Of the values that pprof shows unless told otherwise. */
size_t profile_default_column(const struct profile *profile);
/* Whether values of this type are a state at the profile's end, which does not add up over time. */
bool type_is_level(const char *type);

/* The text of a set's label, or 0. */
uint32_t profile_label_text(const struct profile *profile, uint32_t label_set, const char *key);

static inline const char *profile_text(const struct profile *profile, uint32_t string)
{
    return string_table_get(&profile->strings, string);
}

static inline int64_t *profile_values(const struct profile *profile,
                                      const struct profile_sample *sample)
{
    return &profile->values.items[(sample - profile->samples.items) * profile->value_type_count];
}
