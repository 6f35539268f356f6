#include "export/report/qualifiers.h"

#include "compat/text.h"
#include "export/report/path_forms.h"

/* Of a path's components. One more step shows it whole. */
#define MOST_COMPONENTS 8

enum qualifier_kind {
    BY_SOURCE, /* or the binary, where the source is unknown */
    BY_LINE,
    BY_BINARY,
    BY_LINE_AND_BINARY,
    KIND_COUNT
};

struct unqualified {
    struct variant *leader;
    const struct variant *newest;
    const char *name;
};

/* The latest version speaks for a function, and one with a source file before one without. */
static const struct variant *newest_member(const struct variant *leader)
{
    const struct variant *best = leader;
    for (const struct variant *member = leader->next; member != leader; member = member->next)
        if (!member->source != !best->source ? member->source
                                             : member->inputs.last > best->inputs.last)
            best = member;
    return best;
}

static char *qualified(const struct variants *variants, const struct unqualified *function,
                       enum qualifier_kind kind, size_t components)
{
    const struct variant *variant = function->newest;
    const char *name = function->name;
    const char *source = path_tail(variant_text(variants, variant->source), components);
    const char *path = path_tail(variant_text(variants, variant->binary), components);
    bool has_brackets = *path == '[' && path[strlen(path) - 1] == ']';
    AUTO_FREE char *binary =
        format_string("%.*s", (int)strlen(path) - 2 * has_brackets, path + has_brackets);
    if (!*source || kind == BY_BINARY)
        return *binary ? format_string("%s (%s)", name, binary) : copy_string(name);
    if (kind == BY_SOURCE || (kind == BY_LINE && !variant->start_line))
        return format_string("%s (%s)", name, source);
    return kind == BY_LINE
               ? format_string("%s (%s:%u)", name, source, variant->start_line)
               : format_string("%s (%s:%u in %s)", name, source, variant->start_line, binary);
}

/* Gives each function that lacks a name its proposal, if no other has the same. Frees the
 * proposals, and returns how many functions still lack one. */
static size_t accept_unique(struct variants *variants, const struct unqualified *functions,
                            char **proposals, size_t count, struct string_table *taken)
{
    struct string_table distinct = {0};
    AUTO_FREE uint32_t *uses = allocate(count + 1, sizeof *uses);
    for (size_t i = 0; i < count; i++)
        uses[string_table_add(&distinct, proposals[i])]++;
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        struct variant *leader = functions[i].leader;
        size_t next_number = string_table_count(taken);
        if (!leader->shown_name && uses[string_table_add(&distinct, proposals[i])] == 1 &&
            string_table_add(taken, proposals[i]) == next_number)
            leader->shown_name = string_table_add(&variants->texts, proposals[i]);
        left += !leader->shown_name;
        free(proposals[i]);
    }
    string_table_free(&distinct);
    return left;
}

void qualify_names(struct variants *variants, struct variant **leaders, size_t count)
{
    if (count == 1) {
        leaders[0]->shown_name = leaders[0]->name;
        return;
    }
    AUTO_FREE struct unqualified *functions = allocate(count, sizeof *functions);
    bool are_overloads = false;
    uint32_t signature = 0;
    for (size_t i = 0; i < count; i++) {
        functions[i] = (struct unqualified){leaders[i], newest_member(leaders[i])};
        uint32_t own = functions[i].newest->signature;
        are_overloads |= own && signature && own != signature;
        signature = own ? own : signature;
    }
    AUTO_FREE char **proposals = allocate(count, sizeof *proposals);
    for (size_t i = 0; i < count; i++) {
        const struct variant *newest = functions[i].newest;
        bool has_parameters = are_overloads && newest->signature;
        functions[i].name =
            variant_text(variants, has_parameters ? newest->signature : newest->name);
        /* A bare name would read as the sum of them all, and "" is never accepted. */
        proposals[i] = copy_string(has_parameters ? functions[i].name : "");
    }
    struct string_table taken = {0};
    size_t left = accept_unique(variants, functions, proposals, count, &taken);
    for (enum qualifier_kind kind = 0; kind < KIND_COUNT; kind++) {
        for (size_t step = 1; left && step <= MOST_COMPONENTS + 1; step++) {
            for (size_t i = 0; i < count; i++)
                proposals[i] = qualified(variants, &functions[i], kind,
                                         step > MOST_COMPONENTS ? SIZE_MAX : step);
            left = accept_unique(variants, functions, proposals, count, &taken);
        }
    }
    for (size_t i = 0; left && i < count; i++) {
        AUTO_FREE char *placed = qualified(variants, &functions[i], BY_LINE, 1);
        AUTO_FREE char *numbered = format_string("%s #%zu", placed, i + 1);
        if (!leaders[i]->shown_name)
            leaders[i]->shown_name = string_table_add(&variants->texts, numbered);
    }
    string_table_free(&taken);
}

static bool is_tail_of(const char *tail, const char *path)
{
    return *tail && path_common_tail(tail, path) == strlen(tail);
}

static bool is_qualifier_of(char *qualifier, const char *source, uint32_t start_line,
                            const char *binary)
{
    AUTO_FREE char *pseudo_file = format_string("[%s", qualifier);
    if (is_tail_of(qualifier, source) || is_tail_of(qualifier, binary) ||
        text_after(binary, pseudo_file))
        return true;
    char *colon = strrchr(qualifier, ':'), *rest;
    if (!colon || strtoul(colon + 1, &rest, 10) != start_line)
        return false;
    *colon = '\0';
    const char *in_binary = text_after(rest, " in ");
    return is_tail_of(qualifier, source) && (in_binary ? is_tail_of(in_binary, binary) : !*rest);
}

bool is_qualified_name_of(const char *shown, const struct profile *profile, uint32_t location,
                          const struct profile_function *function)
{
    const char *rest = text_after(shown, profile_text(profile, function->name));
    if (rest && *rest == '(') {
        AUTO_FREE char *signature = signature_of(profile_text(profile, function->system_name));
        rest = signature ? text_after(shown, signature) : NULL;
        if (rest && !*rest)
            return true;
    }
    rest = rest ? text_after(rest, " (") : NULL;
    if (!rest || !*rest || rest[strlen(rest) - 1] != ')')
        return false;
    AUTO_FREE char *qualifier = format_string("%.*s", (int)strlen(rest) - 1, rest);
    AUTO_FREE char *source = path_normalized(profile_text(profile, function_source(function)));
    uint32_t mapping = profile->locations.items[location].mapping;
    uint32_t binary = mapping == PROFILE_NONE ? 0 : profile->mappings.items[mapping].filename;
    return is_qualifier_of(qualifier, source, function->start_line, profile_text(profile, binary));
}
