/* "root;...;leaf COUNT". If every line has two counts, they are those of a comparison. */
#include <ctype.h>

#include "compat/text.h"
#include "export/formats/any_format.h"

#define MAX_COUNT 1e15

struct folded_line {
    char *stack;
    double counts[2]; /* the last, and the one before it */
};

/* Where the number that ends the line starts, after a blank; or NULL. */
static char *find_count(char *line)
{
    char *end = line + strlen(line), *at = end;
    while (at > line && (isdigit((unsigned char)at[-1]) || at[-1] == '.'))
        at--;
    return at < end && at > line && isdigit((unsigned char)*at) && isblank((unsigned char)at[-1])
               ? at
               : NULL;
}

static bool cut_count(struct folded_line *line, double *count)
{
    char *at = find_count(line->stack);
    if (!at)
        return false;
    char *end;
    *count = strtod(at, &end);
    bool is_sound = !*end && *count <= MAX_COUNT;
    *at = '\0';
    line->stack = text_trim(line->stack);
    return is_sound;
}

struct folded_reader {
    struct profile *profile;
    struct string_table names; /* a location's position is one less than its name's number */
    ARRAY(uint32_t) stack;     /* leaf first */
    double owed[2];
};

/* flamegraph.pl's suffixes tell kernel and Java frames. */
static uint32_t find_location(struct folded_reader *reader, char *name)
{
    struct profile *profile = reader->profile;
    uint32_t location = string_table_add(&reader->names, name) - 1;
    if (location < profile->locations.count)
        return location;
    char *suffix = strrchr(name, '_');
    uint32_t mapping = 0;
    if (suffix && suffix > name && (!strcmp(suffix, "_[k]") || !strcmp(suffix, "_[j]"))) {
        mapping = suffix[2] == 'k' ? 1 : 2;
        *suffix = '\0';
    }
    profile_set_name(profile, profile_add_location(profile, mapping, 0), name);
    return location;
}

static void add_line(struct folded_reader *reader, const struct folded_line *line, size_t sides)
{
    reader->stack.count = 0;
    for (char *mark = line->stack; mark;) {
        mark = strrchr(line->stack, ';');
        char *name = mark ? mark + 1 : line->stack;
        if (*name)
            ARRAY_PUSH(reader->stack, find_location(reader, name));
        if (mark)
            *mark = '\0';
    }
    for (uint32_t side = 0; side < sides; side++) {
        int64_t value = (int64_t)(line->counts[side] + reader->owed[side] + 0.5);
        reader->owed[side] += line->counts[side] - (double)value;
        profile_add_sample(reader->profile, reader->stack.items, reader->stack.count, side,
                           &(int64_t){side ? -value : value});
    }
}

static void begin_profile(struct profile *profile)
{
    profile->value_type_count = 1;
    profile->value_types[0].type = profile_string(profile, TYPE_SAMPLES);
    profile->value_types[0].unit = profile_string(profile, "count");
    profile_add_mapping(profile, "", "");
    profile_add_mapping(profile, MAPPING_KERNEL, "");
    profile_add_mapping(profile, MAPPING_JVM, "");
    struct profile_label base = {.key = profile_string(profile, LABEL_BASE)};
    base.text = profile_string(profile, "true");
    profile_label_set(profile, &base, 0);
    profile_label_set(profile, &base, 1);
}

bool folded_decode(const void *bytes, size_t size, struct profile *out, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, bytes, size);
    ARRAY(struct folded_line) lines = {0};
    bool is_sound = strlen(text.data) == size, is_comparison = true;
    char *rest = text.data;
    size_t number = 0;
    for (char *at; is_sound && (at = strsep(&rest, "\n"));) {
        struct folded_line line = {text_trim(at + (text_after(at, "\xef\xbb\xbf") ? 3 : 0))};
        number++;
        if (!*line.stack || (*line.stack == '#' && !find_count(line.stack)))
            continue;
        is_sound = cut_count(&line, &line.counts[0]);
        is_comparison &= find_count(line.stack) != NULL;
        ARRAY_PUSH(lines, line);
    }
    if (!is_sound || !lines.count) {
        ARRAY_FREE(lines);
        return FAIL(error,
                    "it is text, but line %zu is not a folded stack such as 'main;work 12'; name a "
                    "pprof, JFR or folded file",
                    MAX(number, 1));
    }
    struct folded_reader reader = {out};
    begin_profile(out);
    ARRAY_EACH (line, lines)
        add_line(&reader, line, is_comparison && cut_count(line, &line->counts[1]) ? 2 : 1);
    ARRAY_FREE(lines);
    ARRAY_FREE(reader.stack);
    string_table_free(&reader.names);
    return true;
}
