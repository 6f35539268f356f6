#include "symbolize/go_table.h"

#include "symbolize/memory_cap.h"

#define INLINE_INDEX_VALUES 2 /* PCDATA_InlTreeIndex */
#define FUNC_FLAG_TOP_FRAME 1
#define FUNC_FLAG_SP_WRITE 2
#define INLINE_TREE_DATA 3 /* FUNCDATA_InlTree */

/* Positions of words in the runtime's `moduledata`. That of `gofunc` moves between releases. */
#define MODULE_END_OF_FUNCTIONS 13
#define MODULE_TEXT 22
#define MODULE_FIRST_INLINE_BASE 38
#define MODULE_LAST_INLINE_BASE 48
#define TREES_TO_CHECK 64

static bool read_header(struct go_table *table, struct cursor bytes, uint64_t address)
{
    struct cursor header = bytes;
    uint32_t magic = cursor_u32(&header);
    if (magic != 0xfffffffa && magic != 0xfffffff0 && magic != 0xfffffff1)
        return false;
    table->format = magic == 0xfffffffa ? GO_1_16 : magic == 0xfffffff0 ? GO_1_18 : GO_1_20;
    bool is_padded = cursor_u16(&header) == 0;
    table->instruction_size = cursor_u8(&header);
    if (!is_padded || !table->instruction_size || cursor_u8(&header) != table->word_size)
        return false;
    table->address = address;
    table->size = bytes.left;
    table->function_count = cursor_word(&header, table->word_size);
    cursor_word(&header, table->word_size); /* the number of files */
    table->text = table->format == GO_1_16 ? 0 : cursor_word(&header, table->word_size);
    struct cursor *parts[] = {&table->names, &table->units, &table->files, &table->values,
                              &table->functions};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = cursor_from(bytes, cursor_word(&header, table->word_size));
    return !header.failed && !table->functions.failed &&
           table->function_count < table->functions.left;
}

static uint64_t word_at(const struct go_table *table, struct cursor words, uint64_t position)
{
    cursor_take(&words, position * table->word_size);
    return cursor_word(&words, table->word_size);
}

/* Whether the inline trees make sense if their offsets count from table->inline_base. */
static bool trees_fit(const struct go_table *table)
{
    struct go_function function;
    struct go_call call;
    size_t checked = 0;
    for (uint64_t i = 0; checked < TREES_TO_CHECK && go_table_function(table, i, &function); i++) {
        if (!function.inline_values || function.inline_tree == UINT32_MAX)
            continue;
        if (!go_table_call(table, &function, go_table_inline_tree(table, &function), 0, &call) ||
            !call.name || table->names.at[call.name - 1] != '\0')
            return false;
        checked++;
    }
    return true;
}

/* `moduledata` starts with the addresses of the table and of its names, which lie just apart. */
static bool read_module(struct go_table *table, struct cursor module)
{
    uint64_t address = word_at(table, module, 0), distance = word_at(table, module, 1) - address;
    if (distance < 8 * table->word_size || distance > 128 ||
        !read_header(table, elf_file_bytes_at(table->file, address), address))
        return false;
    if (!elf_file_has_section(table->file, GO_TABLE_SECTION))
        table->size = word_at(table, module, MODULE_END_OF_FUNCTIONS) - address +
                      word_at(table, module, MODULE_END_OF_FUNCTIONS + 1);
    if (table->format == GO_1_16)
        return true;
    table->text = word_at(table, module, MODULE_TEXT);
    for (size_t i = MODULE_FIRST_INLINE_BASE; i <= MODULE_LAST_INLINE_BASE; i++) {
        table->inline_base = word_at(table, module, i);
        if (trees_fit(table))
            return true;
    }
    table->inline_base = 0;
    return true;
}

bool go_table_open(struct go_table *table, const struct elf_file *file)
{
    *table = (struct go_table){.file = file, .word_size = elf_file_word_size(file)};
    static const char *const homes[] = {".go.module", ".noptrdata"};
    for (size_t i = 0; i < COUNT_OF(homes); i++)
        for (struct cursor data = elf_file_section_bytes(file, homes[i]); !data.failed;
             cursor_take(&data, table->word_size))
            if (read_module(table, data))
                return true;
    /* Some linkers leave the addresses in `moduledata` to the loader. */
    struct elf_section section;
    if (!elf_file_find_section(file, GO_TABLE_SECTION, &section) ||
        !read_header(table, elf_section_bytes(&section), section.header.sh_addr))
        return false;
    if (table->format != GO_1_16 && elf_file_find_section(file, GO_TREES_SECTION, &section))
        table->inline_base = section.header.sh_addr;
    return table->format == GO_1_16 || table->text;
}

static void read_optional_data(const struct go_table *table, struct cursor *fields,
                               uint32_t value_count, struct go_function *function)
{
    unsigned flags = cursor_u16(fields) >> 8;
    function->is_top_frame = flags & FUNC_FLAG_TOP_FRAME;
    function->writes_sp = flags & FUNC_FLAG_SP_WRITE;
    cursor_take(fields, 1);
    uint8_t data_count = cursor_u8(fields);
    struct cursor values = cursor_from(*fields, 4 * INLINE_INDEX_VALUES);
    function->inline_values = value_count > INLINE_INDEX_VALUES ? cursor_u32(&values) : 0;
    cursor_take(fields, 4 * (uint64_t)value_count);
    size_t data_size = table->format == GO_1_16 ? table->word_size : 4;
    struct cursor data =
        cursor_from(*fields, (size_t)(fields->at - table->functions.at) % data_size +
                                 INLINE_TREE_DATA * data_size);
    function->inline_tree =
        data_count > INLINE_TREE_DATA ? cursor_word(&data, data_size) : UINT32_MAX;
}

bool go_table_function(const struct go_table *table, uint64_t position,
                       struct go_function *function)
{
    size_t size = table->format == GO_1_16 ? table->word_size : 4;
    struct cursor entry = cursor_from(table->functions, position * 2 * size);
    function->start = table->text + cursor_word(&entry, size);
    struct cursor fields = cursor_from(table->functions, cursor_word(&entry, size) + size);
    function->end = table->text + cursor_word(&entry, size);
    function->name = cursor_u32(&fields);
    cursor_take(&fields, 8); /* args, deferreturn */
    function->sp_values = cursor_u32(&fields);
    function->file_values = cursor_u32(&fields);
    function->line_values = cursor_u32(&fields);
    uint32_t value_count = cursor_u32(&fields);
    function->unit = cursor_u32(&fields);
    function->start_line = table->format == GO_1_20 ? cursor_u32(&fields) : 0;
    read_optional_data(table, &fields, value_count, function);
    memory_cap_note_read(KIB);
    return position < table->function_count && !entry.failed && !fields.failed;
}

bool go_table_function_at(const struct go_table *table, uint64_t address,
                          struct go_function *function)
{
    for (uint64_t low = 0, high = table->function_count; low < high;) {
        const uint64_t middle = low + (high - low) / 2;
        if (!go_table_function(table, middle, function))
            return false;
        if (address < function->start)
            high = middle;
        else if (address >= function->end)
            low = middle + 1;
        else
            return true;
    }
    return false;
}

bool go_table_function_named(const struct go_table *table, const char *name,
                             struct go_function *function)
{
    /* A program that lacks the name is spared the search of its functions. */
    const size_t size =
        table->units.at > table->names.at ? (size_t)(table->units.at - table->names.at) : 0;
    const uint8_t *found =
        size ? memmem(table->names.at, MIN(size, table->names.left), name, strlen(name) + 1) : NULL;
    for (uint64_t i = 0; found && go_table_function(table, i, function); i++)
        if (function->name == found - table->names.at)
            return true;
    return false;
}

/* Pairs of a zigzag change of value and a distance in instructions, up to a change of 0. */
void go_table_values(const struct go_table *table, const struct go_function *function,
                     uint32_t offset, span_list *values)
{
    values->count = 0;
    struct cursor pairs = cursor_from(table->values, offset);
    struct address_span span = {.end = function->start, .value = UINT32_MAX};
    while (offset && span.end < function->end) {
        uint32_t change = (uint32_t)cursor_varint(&pairs);
        span.value += change >> 1 ^ -(change & 1);
        span.start = span.end;
        span.end += (uint32_t)cursor_varint(&pairs) * table->instruction_size;
        if (pairs.failed || (!change && values->count))
            break;
        ARRAY_PUSH(*values, span);
    }
}

const char *go_table_name(const struct go_table *table, uint32_t name)
{
    struct cursor text = cursor_from(table->names, name);
    return cursor_string(&text);
}

struct cursor go_table_inline_tree(const struct go_table *table, const struct go_function *function)
{
    if (function->inline_tree == UINT32_MAX || (table->format != GO_1_16 && !table->inline_base))
        return cursor_over("", 0);
    return elf_file_bytes_at(table->file, table->inline_base + function->inline_tree);
}

bool go_table_call(const struct go_table *table, const struct go_function *function,
                   struct cursor tree, uint32_t position, struct go_call *call)
{
    bool is_new = table->format == GO_1_20;
    cursor_take(&tree, position * go_call_size(table) + (is_new ? 4 : 12));
    call->name = cursor_u32(&tree);
    call->site = cursor_u32(&tree);
    call->start_line = is_new ? cursor_u32(&tree) : 0;
    return !tree.failed && call->name < table->names.left &&
           call->site < function->end - function->start;
}

void go_table_add_symbols(const struct go_table *table, struct symbol_list *list)
{
    struct go_function function;
    for (uint64_t i = 0; go_table_function(table, i, &function); i++) {
        const char *name = go_table_name(table, function.name);
        /* Without lines it is C code that the linker listed, or a mark; its end is a guess. */
        if (function.line_values)
            symbol_list_add(list,
                            (struct symbol){function.start, function.end, 0, STB_GLOBAL, true},
                            name, strlen(name), "");
    }
}
