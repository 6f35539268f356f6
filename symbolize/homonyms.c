#include "symbolize/homonyms.h"

#include "compat/text.h"
#include "symbolize/demangle.h"

/* Bounds a quadratic search. A kernel has some dozens of one name. */
#define MAX_HOMONYMS 1024

struct homonym {
    struct symbol *symbol;
    const char *name;
    size_t stem_length;
    const struct homonym *function; /* the entry that stands for its function; NULL if unknown */
    uint32_t scope, place;          /* of such an entry; it counts from 1 within its scope */
};

static int compare_stems(const struct homonym *a, const struct homonym *b)
{
    return a->stem_length != b->stem_length ? COMPARE(a->stem_length, b->stem_length)
                                            : memcmp(a->name, b->name, a->stem_length);
}

static int by_stem_then_address(const void *left, const void *right)
{
    const struct homonym *a = left, *b = right;
    int order = compare_stems(a, b);
    return order ? order : COMPARE(a->symbol, b->symbol);
}

static bool share_scope(const struct symbol *a, const struct symbol *b)
{
    return a->is_static ? b->is_static && a->source && a->source == b->source : !b->is_static;
}

/* A clone is a local symbol even if its function is global. gcc makes .isra only of statics. */
static bool may_be_clone_of(const struct homonym *clone, const struct homonym *function)
{
    const char *suffix = text_after(clone->name, function->name);
    if (!suffix || *suffix != '.' || is_clone(function->name))
        return false;
    if (!function->symbol->is_static)
        return !text_after(suffix, ".isra.");
    return !function->symbol->source || !clone->symbol->source;
}

static const struct homonym *function_of(const struct homonym *entry, const struct homonym *first,
                                         const struct homonym *end)
{
    const struct homonym *original = NULL;
    size_t originals = 0;
    const bool has_suffix = entry->name[entry->stem_length];
    for (const struct homonym *other = first; other < end; other++) {
        if (other->function != other)
            continue;
        if (share_scope(entry->symbol, other->symbol))
            return other;
        if (!has_suffix)
            continue;
        if (may_be_clone_of(entry, other) || (is_clone(entry->name) && is_clone(other->name) &&
                                              !entry->symbol->source && !other->symbol->source)) {
            original = other;
            originals++;
        }
    }
    return !originals ? entry : originals == 1 ? original : NULL;
}

static const char *scope_name(const struct symbol_list *list, const struct symbol *symbol)
{
    return !symbol->is_static ? "global" : symbol->source ? list->names.data + symbol->source : "";
}

static void set_qualifiers(struct symbol_list *list, struct homonym *first, struct homonym *end)
{
    struct string_table scopes = {0};
    AUTO_FREE uint32_t *in_scope = allocate((size_t)(end - first) + 1, sizeof *in_scope);
    for (struct homonym *entry = first; entry < end; entry++) {
        if (entry->function != entry)
            continue;
        entry->scope = string_table_add(&scopes, scope_name(list, entry->symbol));
        entry->place = ++in_scope[entry->scope];
    }
    for (const struct homonym *entry = first; entry < end; entry++) {
        if (!entry->function)
            continue;
        const char *scope = scope_name(list, entry->function->symbol);
        AUTO_FREE char *text = in_scope[entry->function->scope] > 1 || !*scope
                                   ? format_string("%s#%u", scope, entry->function->place)
                                   : copy_string(scope);
        entry->symbol->qualifier = string_table_add(&list->qualifiers, text);
    }
    string_table_free(&scopes);
}

static void qualify_group(struct symbol_list *list, struct homonym *first, struct homonym *end)
{
    size_t functions = 0;
    for (int takes_clones = 0; takes_clones <= 1; takes_clones++) {
        for (struct homonym *entry = first; entry < end; entry++) {
            if (is_clone(entry->name) != takes_clones)
                continue;
            entry->function = function_of(entry, first, end);
            functions += entry->function == entry;
        }
    }
    if (functions > 1)
        set_qualifiers(list, first, end);
}

void qualify_homonyms(struct symbol_list *list)
{
    /* Of aliases, and of a symbol that is in several tables, only the one that names code counts.
     * An entry is made only for a stem that occurs twice, since most do not. */
    enum {
        UNUSED,
        SINGLE,
        LISTED
    };
    AUTO_FREE uint8_t *states = allocate(list->symbols.count, 1);
    struct index stems = {0};
    ARRAY_EACH (span, list->spans) {
        if (span->value == SYMBOL_UNNAMED || states[span->value] != UNUSED ||
            list->symbols.items[span->value].is_verbatim)
            continue;
        const char *name = symbol_name(list, &list->symbols.items[span->value]);
        uint64_t hash = hash_bytes(name, symbol_stem_length(name));
        struct index_match match = index_search(hash);
        states[span->value] = strchr(name, '@') ? UNUSED : SINGLE;
        if (states[span->value] == UNUSED)
            continue;
        if (index_next_match(&stems, &match))
            states[span->value] = states[match.id] = LISTED;
        else
            index_insert(&stems, hash, span->value);
    }
    index_free(&stems);
    ARRAY(struct homonym) entries = {0};
    for (size_t i = 0; i < list->symbols.count; i++) {
        const char *name = symbol_name(list, &list->symbols.items[i]);
        if (states[i] == LISTED)
            ARRAY_PUSH(entries,
                       (struct homonym){&list->symbols.items[i], name, symbol_stem_length(name)});
    }
    ARRAY_SORT(entries, by_stem_then_address);
    for (size_t first = 0, end = 0; first < entries.count; first = end) {
        while (end < MIN(entries.count, first + MAX_HOMONYMS) &&
               !compare_stems(&entries.items[first], &entries.items[end]))
            end++;
        qualify_group(list, entries.items + first, entries.items + end);
    }
    ARRAY_FREE(entries);
}
