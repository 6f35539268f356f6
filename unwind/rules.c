#include "unwind/rules.h"

#include <dwarf.h>
#include <sys/mman.h>

#include "unwind/functions.h"

enum {
    MAX_GENERAL_RULES = 1024,
    MAX_GENERAL_OPS = 256,
    /* Entry stubs are shorter than this. RHEL 6's, musl's and the loader's have no CFI. */
    ENTRY_STUB_SIZE = 96,
};

void rule_cache_init(struct rule_cache *cache)
{
    /* Populated, or each page would fault once when read and again when written. */
    void *tables = mmap(NULL, sizeof *cache->tables, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (tables == MAP_FAILED)
        out_of_memory();
    /* Workers forked from here do not unwind. Shared with them, each page would fault anew. */
    madvise(tables, sizeof *cache->tables, MADV_DONTFORK);
    *cache = (struct rule_cache){.tables = tables};
}

static void forget_general_rules(struct rule_cache *cache)
{
    ARRAY_EACH (rule, cache->general)
        free(*rule);
    ARRAY_FREE(cache->general);
    index_free(&cache->general_index);
}

void rule_cache_free(struct rule_cache *cache)
{
    forget_general_rules(cache);
    analysis_cache_free(&cache->analyses);
    if (cache->tables)
        munmap(cache->tables, sizeof *cache->tables);
    cache->tables = NULL;
}

/* How libdw describes a register: no operations and NULL for "same value", no operations and not
 * NULL for "undefined". */
struct column {
    Dwarf_Op room[3];
    Dwarf_Op *ops;
    size_t count;
};

static bool read_column(Dwarf_Frame *frame, int number, struct column *column)
{
    return dwarf_frame_register(frame, number, column->room, &column->ops, &column->count) == 0;
}

/* An undefined register counts as unchanged: libdw's defaults call RBX undefined, though the ABI
 * preserves it. */
static bool reduce_column(const struct column *column, int word_size, int16_t *slot)
{
    *slot = 0;
    if (column->count == 0)
        return true;
    if (column->count != 2 || column->ops[0].atom != DW_OP_call_frame_cfa ||
        column->ops[1].atom != DW_OP_plus_uconst)
        return false;
    int64_t offset = (int64_t)column->ops[1].number;
    *slot = (int16_t)(offset / word_size);
    return *slot != 0 && *slot * word_size == offset;
}

static bool reduce(Dwarf_Frame *frame, const struct machine *machine, const struct column *returns,
                   struct rule *rule)
{
    Dwarf_Op *cfa;
    size_t count;
    if (dwarf_frame_cfa(frame, &cfa, &count) != 0 || count != 1 || cfa->atom != DW_OP_bregx ||
        cfa->number >= machine->register_count || (int32_t)cfa->number2 != (int64_t)cfa->number2)
        return false;
    *rule = (struct rule){.kind = RULE_SIMPLE,
                          .cfa_register = (uint8_t)cfa->number,
                          .cfa_offset = (int32_t)cfa->number2};
    struct column column;
    for (size_t i = 0; i < machine->tracked_count; i++)
        if (!read_column(frame, machine->tracked[i], &column) ||
            !reduce_column(&column, machine->word_size, &rule->saved_slot[i]))
            return false;
    /* longjmp and its like give SP a rule other than "the CFA". */
    bool sp_is_cfa =
        read_column(frame, machine->sp, &column) &&
        (column.count == 0 || (column.count == 2 && column.ops[0].atom == DW_OP_call_frame_cfa &&
                               column.ops[1].atom == DW_OP_stack_value));
    return sp_is_cfa && reduce_column(returns, machine->word_size, &rule->return_slot);
}

static bool append_expression(struct general_rule *rule, size_t number, const Dwarf_Op *ops,
                              size_t count)
{
    size_t start = rule->starts[number];
    if (count > MAX_GENERAL_OPS - start)
        return false;
    /* Field by field, so that equal rules have equal padding too. */
    for (size_t i = 0; i < count; i++) {
        rule->ops[start + i].atom = ops[i].atom;
        rule->ops[start + i].number = ops[i].number;
        rule->ops[start + i].number2 = ops[i].number2;
        rule->ops[start + i].offset = ops[i].offset;
    }
    rule->starts[number + 1] = (uint16_t)(start + count);
    rule->size = (uint32_t)(sizeof *rule + (start + count) * sizeof *ops);
    return true;
}

static int32_t keep_general_rule(struct rule_cache *cache, const struct general_rule *rule)
{
    uint64_t hash = hash_bytes(rule, rule->size);
    INDEX_EACH_MATCH (match, &cache->general_index, hash) {
        const struct general_rule *kept = cache->general.items[match.id];
        if (kept->size == rule->size && memcmp((const void *)kept, rule, rule->size) == 0)
            return (int32_t)match.id;
    }
    if (cache->general.count == MAX_GENERAL_RULES) {
        forget_general_rules(cache);
        memset(cache->tables, 0, sizeof *cache->tables);
    }
    index_insert(&cache->general_index, hash, (uint32_t)cache->general.count);
    ARRAY_PUSH(cache->general, memcpy(allocate(1, rule->size), rule, rule->size));
    return (int32_t)cache->general.count - 1;
}

static struct rule generalize(struct rule_cache *cache, Dwarf_Frame *frame,
                              const struct machine *machine)
{
    AUTO_FREE struct general_rule *rule =
        allocate(1, sizeof *rule + MAX_GENERAL_OPS * sizeof(Dwarf_Op));
    rule->return_column = (uint8_t)dwarf_frame_info(frame, NULL, NULL, &rule->is_signal_frame);
    struct column column;
    bool fits = dwarf_frame_cfa(frame, &column.ops, &column.count) == 0 &&
                append_expression(rule, 0, column.ops, column.count);
    for (int number = 0; fits && number < machine->register_count; number++)
        fits = read_column(frame, number, &column) &&
               append_expression(rule, (size_t)number + 1, column.ops, column.count);
    if (!fits)
        return (struct rule){.kind = RULE_NONE};
    return (struct rule){.kind = RULE_GENERAL, .cfa_offset = keep_general_rule(cache, rule)};
}

static struct rule rule_from_cfi(struct rule_cache *cache, Dwarf_Frame *frame,
                                 const struct machine *machine)
{
    bool is_signal_frame;
    int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal_frame);
    struct column returns;
    if (return_column < 0 || return_column >= machine->register_count ||
        !read_column(frame, return_column, &returns))
        return (struct rule){.kind = RULE_NONE};
    if (returns.count == 0 && returns.ops)
        return (struct rule){.kind = RULE_ROOT};
    struct rule rule;
    if (!is_signal_frame && return_column == machine->return_column &&
        reduce(frame, machine, &returns, &rule))
        return rule;
    return generalize(cache, frame, machine);
}

static struct rule scan(const struct image *image, uint64_t address, bool is_return_address)
{
    struct scan_request request = {
        .machine = image->machine,
        .code = image_code(image, address),
        .pc = address + is_return_address,
        .is_return_address = is_return_address,
        .has_foreign_calls = image->is_go,
    };
    return image->machine->scan(&request);
}

static bool finds_no_return(struct rule rule)
{
    return rule.kind == RULE_NONE || rule.kind == RULE_NEVER_RETURNS;
}

struct rule rule_from_code(const struct image *image, uint64_t address, bool is_return_address)
{
    if (image->is_go && image->is_go_root && is_return_address && image->is_go_root(image, address))
        return (struct rule){.kind = RULE_ROOT};
    struct rule rule = scan(image, address, is_return_address);
    /* Go's assembly may use BP for data, and a stack that has moved may hold old values of it. */
    const struct machine *machine = image->machine;
    const bool has_table = image->is_go && image->go_frame_size && rule.kind != RULE_SCANNED &&
                           rule.kind != RULE_SIGNAL_CONTEXT && machine == machine_of_elf(EM_X86_64);
    const uint32_t size = has_table ? image->go_frame_size(image, address) : 0;
    if (size >= machine->word_size && size < MIB)
        return (struct rule){(int32_t)(size + machine->word_size), RULE_SCANNED, machine->sp,
                             .return_slot = -1, .saved_slot = {-2}};
    /* A library's entry may be any function, but that one returns. */
    if (finds_no_return(rule) && image->entry && address - image->entry < ENTRY_STUB_SIZE &&
        finds_no_return(scan(image, image->entry, false)))
        rule.kind = RULE_ROOT;
    return rule;
}

/* The CFI of a signal trampoline should begin a byte early, since it is returned to. Not all do. */
static Dwarf_Frame *trampoline_frame(struct image *image, uint64_t address)
{
    Dwarf_Frame *frame = image_frame(image, address + 1);
    bool is_signal_frame = false;
    if (frame && dwarf_frame_info(frame, NULL, NULL, &is_signal_frame) >= 0 && is_signal_frame)
        return frame;
    free(frame);
    return NULL;
}

static const struct rule *keep_at_address(struct rule_cache *cache, const struct image *image,
                                          uint64_t address, struct rule rule)
{
    struct cached_rule *set = rule_set_of(cache, image, address);
    set[1] = set[0];
    set[0] = (struct cached_rule){address, image->id, rule};
    return &set[0].rule;
}

static const struct rule *find_row(const struct cached_row *rows, const struct image *image,
                                   uint64_t address)
{
    for (int way = 0; way < ROW_WAYS; way++)
        if (rows[way].stretch == address / ROW_STRETCH && rows[way].image == image->id &&
            address % ROW_STRETCH - rows[way].first < rows[way].size)
            return &rows[way].rule;
    return NULL;
}

/* Assembly may stand between a bare .cfi_startproc and .cfi_endproc, which describe a function that
 * has no frame. What lies at its SP may then be the return address of a call that is long over. */
static bool is_disputed(const struct image *image, Dwarf_Frame *frame, const struct rule *rule)
{
    const struct machine *machine = image->machine;
    Dwarf_Addr start;
    Dwarf_Addr end;
    if (rule->kind != RULE_SIMPLE || rule->cfa_register != machine->sp ||
        rule->cfa_offset != machine->word_size || !machine->moves_sp ||
        dwarf_frame_info(frame, &start, &end, NULL) < 0)
        return false;
    struct scan_request request = {machine, image_code(image, start), start};
    return machine->moves_sp(&request, end) && function_with_cfi(image, start).end == end &&
           function_with_cfi(image, end - 1).start == start;
}

/* NULL if there is no CFI. */
static const struct rule *read_row(struct rule_cache *cache, struct cached_row *rows,
                                   struct image *image, uint64_t address)
{
    const uint64_t base = address - address % ROW_STRETCH;
    struct row_span span = {.start = base};
    cache->misses++;
    AUTO_FREE Dwarf_Frame *frame = image_row(image, address, &span);
    if (!frame)
        return NULL;
    struct rule rule = rule_from_cfi(cache, frame, image->machine);
    if (is_disputed(image, frame, &rule))
        rule.kind = RULE_DISPUTED;
    memmove(rows + 1, rows, (ROW_WAYS - 1) * sizeof *rows);
    rows[0] = (struct cached_row){(uint32_t)(address / ROW_STRETCH), image->id,
                                  (uint16_t)(span.start - base),
                                  (uint16_t)MIN(span.end - span.start, ROW_STRETCH), rule};
    return &rows[0].rule;
}

/* Go's runtime makes up return addresses, and so does the kernel for a signal handler. */
static bool may_be_returned_to(struct image *image, uint64_t address)
{
    uint64_t target;
    if (image->is_go || image_call_before(image, address + 1, &target) != NOT_A_CALL)
        return true;
    AUTO_FREE Dwarf_Frame *frame = trampoline_frame(image, address);
    return frame != NULL;
}

const struct rule *rule_cache_fill(struct rule_cache *cache, struct image *image, uint64_t address,
                                   bool is_return_address)
{
    if (is_return_address && !may_be_returned_to(image, address))
        return keep_at_address(cache, image, address, (struct rule){.kind = RULE_NOT_CALLED});
    struct cached_row *rows =
        cache->tables->rows[hash_mix((uint64_t)image->id << 40, address / ROW_STRETCH) % ROW_SETS];
    const struct rule *rule = find_row(rows, image, address);
    if (!rule && !is_return_address)
        rule = rule_at_address(cache, image, address);
    if (!rule || rule->kind == RULE_NOT_CALLED)
        rule = read_row(cache, rows, image, address);
    if (rule)
        return is_return_address ? keep_at_address(cache, image, address, *rule) : rule;
    AUTO_FREE Dwarf_Frame *frame = is_return_address ? trampoline_frame(image, address) : NULL;
    return keep_at_address(cache, image, address,
                           frame ? rule_from_cfi(cache, frame, image->machine)
                                 : rule_from_code(image, address, is_return_address));
}
