#include "symbolize/dwarf_scopes.h"

#include <dwarf.h>

#include "compat/text.h"
#include "symbolize/memory_cap.h"
#include "symbolize/split_dwarf.h"

#define MAX_NESTING 512
/* Scope 0 is the unit itself: code with lines but no function, such as assembly. */
#define UNIT_SCOPE 0

/* Remembers answers by the address of the string that libdw gave. */
struct memo {
    const char *key;
    uint32_t text, readable;
};

struct scope_walk {
    const struct dwarf_file *file;
    struct table_builder *builder;
    struct split_unit split;
    const char *folder; /* of the compiler */
    Dwarf_Files *sources;
    bool is_c;                       /* so types hold no functions */
    ARRAY(struct name_frame) scopes; /* each lacks its file, which varies within it */
    span_list spans;                 /* values are scopes; priorities, their depth */
    struct memo names[256], paths[64];
};

static struct memo *memo_for(struct memo *memos, size_t count, const char *key)
{
    return &memos[hash_mix(0, (uintptr_t)key) % count];
}

static uint32_t add_path(struct scope_walk *walk, const char *path)
{
    if (!path)
        return 0;
    struct memo *memo = memo_for(walk->paths, COUNT_OF(walk->paths), path);
    if (memo->key != path) {
        /* libdw has already put the folder before files that lie in the folder itself. */
        const char *rest = walk->folder ? text_after(path, walk->folder) : NULL;
        bool is_whole = *path == '/' || !walk->folder || (rest && *rest == '/');
        AUTO_FREE char *joined = is_whole ? NULL : format_string("%s/%s", walk->folder, path);
        *memo = (struct memo){path, table_add_text(walk->builder, is_whole ? path : joined)};
    }
    return memo->text;
}

static const char *text_of(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    return dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned attribute, Dwarf_Word otherwise)
{
    Dwarf_Attribute value;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, attribute, &value), &number) == 0 ? number : otherwise;
}

static const char *declaration_file(const struct scope_walk *walk, Dwarf_Die *die)
{
    Dwarf_Attribute value;
    Dwarf_Word number;
    if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &value), &number) != 0)
        return NULL;
    /* dwz and link-time optimization move declarations to units with their own lists of files.
     * libdw does not know that a split unit's list is its skeleton's. */
    return value.cu == die->cu ? dwarf_filesrc(walk->sources, number, NULL, NULL)
                               : dwarf_decl_file(die);
}

static struct name_frame describe(struct scope_walk *walk, Dwarf_Die *die)
{
    const char *name = text_of(die, DW_AT_linkage_name);
    name = name ? name : text_of(die, DW_AT_MIPS_linkage_name);
    /* In C, a linkage name is an internal alias such as __GI_memcpy. */
    const char *plain = name && (text_after(name, "_Z") || text_after(name, "_R"))
                            ? NULL
                            : text_of(die, DW_AT_name);
    name = name ? name : plain;
    struct memo *memo = memo_for(walk->names, COUNT_OF(walk->names), name);
    if (name && memo->key != name) {
        struct name_frame named = table_name_function(walk->builder, name);
        *memo = (struct memo){name, named.system_name,
                              plain ? table_add_text(walk->builder, plain) : named.name};
        memory_cap_note_read(MEMORY_PER_TOUCH);
    }
    int line = 0;
    dwarf_decl_line(die, &line);
    return (struct name_frame){.name = name ? memo->readable : 0,
                               .system_name = name ? memo->text : 0,
                               .start_line = (uint32_t)line,
                               .defined_in = add_path(walk, declaration_file(walk, die))};
}

static void add_ranges(struct scope_walk *walk, Dwarf_Die *die, struct address_span span)
{
    if (walk->split.dwarf) {
        split_unit_add_ranges(&walk->split, die, span, &walk->spans);
        return;
    }
    Dwarf_Addr base;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &span.start, &span.end)) > 0;)
        dwarf_file_add_span(walk->file, span, &walk->spans);
}

/* Returns the new scope, or UNIT_SCOPE if the function has no code. */
static uint32_t add_scope(struct scope_walk *walk, Dwarf_Die *die, uint32_t caller, uint32_t depth)
{
    uint32_t scope = (uint32_t)walk->scopes.count;
    size_t known_spans = walk->spans.count;
    add_ranges(walk, die, (struct address_span){.priority = depth, .value = scope});
    /* An inlined call can consist of nothing but the calls inlined into it. */
    if (walk->spans.count == known_spans && caller == UNIT_SCOPE)
        return UNIT_SCOPE;
    struct name_frame frame = describe(walk, die);
    if (caller != UNIT_SCOPE) {
        struct name_frame site = walk->scopes.items[caller];
        site.file =
            add_path(walk, dwarf_filesrc(walk->sources, number_of(die, DW_AT_call_file, SIZE_MAX),
                                         NULL, NULL));
        frame.caller = table_add_frame(walk->builder, site);
        frame.caller_line = (uint32_t)number_of(die, DW_AT_call_line, 0);
    }
    ARRAY_PUSH(walk->scopes, frame);
    return scope;
}

/* Returns whether there can be code among the entry's children, and sets their scope. */
static bool visit(struct scope_walk *walk, Dwarf_Die *die, uint32_t depth, uint32_t *scope)
{
    switch (dwarf_tag(die)) {
    case DW_TAG_subprogram:
        if (dwarf_hasattr(die, DW_AT_declaration))
            return false;
        *scope = add_scope(walk, die, UNIT_SCOPE, depth);
        return true;
    case DW_TAG_inlined_subroutine:
        if (*scope == UNIT_SCOPE)
            return false;
        *scope = add_scope(walk, die, *scope, depth);
        return true;
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
        return true;
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        return !walk->is_c;
    default:
        return false;
    }
}

static void visit_all(struct scope_walk *walk, Dwarf_Die *unit)
{
    struct {
        Dwarf_Die die;
        uint32_t scope;
    } path[MAX_NESTING];
    int language = dwarf_srclang(unit);
    walk->is_c = language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
    path[0].scope = UNIT_SCOPE;
    Dwarf_Off reached = dwarf_dieoffset(unit);
    for (uint32_t depth = dwarf_child(unit, &path[0].die) == 0; depth;) {
        Dwarf_Die *die = &path[depth - 1].die;
        uint32_t scope = path[depth - 1].scope;
        memory_cap_note_read(dwarf_dieoffset(die) - reached);
        reached = dwarf_dieoffset(die);
        if (visit(walk, die, depth, &scope) && depth < MAX_NESTING &&
            dwarf_child(die, &path[depth].die) == 0) {
            path[depth++].scope = scope;
            continue;
        }
        while (depth && dwarf_siblingof(&path[depth - 1].die, &path[depth - 1].die) != 0)
            depth--;
    }
}

static void add_piece(struct scope_walk *walk, struct address_span span, Dwarf_Line *row)
{
    struct name_frame frame = walk->scopes.items[span.value];
    int line = 0;
    if (row) {
        frame.file = add_path(walk, dwarf_linesrc(row, NULL, NULL));
        dwarf_lineno(row, &line);
    }
    if (row || span.value != UNIT_SCOPE)
        table_add_piece(walk->builder, (struct table_piece){span.start, span.end,
                                                            table_add_frame(walk->builder, frame),
                                                            (uint32_t)line});
}

static void join_with_rows(struct scope_walk *walk, const struct unit_code *code)
{
    size_t next = 0;
    ARRAY_EACH (span, walk->spans) {
        for (struct address_span piece = *span; piece.start < span->end; piece.start = piece.end) {
            while (next < code->rows.count && code->rows.items[next].end <= piece.start)
                next++;
            const struct address_span *row =
                next < code->rows.count ? &code->rows.items[next] : NULL;
            bool is_covered = row && row->start <= piece.start;
            uint64_t change = !row ? UINT64_MAX : is_covered ? row->end : row->start;
            piece.end = MIN(span->end, change);
            add_piece(walk, piece, is_covered ? dwarf_onesrcline(code->lines, row->value) : NULL);
        }
    }
}

void dwarf_scopes_tabulate(const struct dwarf_file *file, struct unit_code *code,
                           struct table_builder *builder)
{
    struct scope_walk walk = {file, builder, .folder = text_of(&code->die, DW_AT_comp_dir)};
    dwarf_getsrcfiles(&code->die, &walk.sources, NULL);
    uint32_t unit_file = add_path(&walk, text_of(&code->die, DW_AT_name));
    ARRAY_PUSH(walk.scopes, (struct name_frame){.defined_in = unit_file});
    ARRAY_EACH (range, code->ranges)
        ARRAY_PUSH(walk.spans,
                   (struct address_span){range->start, range->end, .value = UNIT_SCOPE});
    /* Without its split unit, a line may be that of an inlined call, and so not the symbol's. */
    bool is_split = split_unit_is_skeleton(&code->die);
    if (!is_split || split_unit_open(&walk.split, file, &code->die)) {
        visit_all(&walk, is_split ? &walk.split.die : &code->die);
        spans_flatten(&walk.spans);
        join_with_rows(&walk, code);
    }
    split_unit_close(&walk.split);
    ARRAY_FREE(walk.scopes);
    ARRAY_FREE(walk.spans);
}
