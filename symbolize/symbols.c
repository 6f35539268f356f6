#include "symbolize/symbols.h"

#include <lzma.h>

#include "symbolize/dynamic_symbols.h"
#include "symbolize/frame_ranges.h"
#include "symbolize/homonyms.h"
#include "symbolize/memory_cap.h"
#include "symbolize/plt.h"
#include "symbolize/program.h"

#define MAX_MINI_DEBUG_INFO (128 * MIB)
#define MAX_ENTRY_STUB 96

enum {
    PRIORITY_FRAME,
    PRIORITY_LABEL,
    PRIORITY_SYMBOL,
    PRIORITY_GO
};

void symbol_list_free(struct symbol_list *list)
{
    ARRAY_FREE(list->symbols);
    ARRAY_FREE(list->frames);
    ARRAY_FREE(list->spans);
    buffer_free(&list->names);
    string_table_free(&list->qualifiers);
}

uint32_t symbol_list_add_source(struct symbol_list *list, const char *name)
{
    /* Link-time optimization puts the statics of all files under the second. */
    if (!*name || strcmp(name, "<artificial>") == 0 || list->names.size >= UINT32_MAX)
        return 0;
    if (!list->names.size)
        buffer_append(&list->names, "", 1);
    uint32_t offset = (uint32_t)list->names.size;
    buffer_append(&list->names, name, strlen(name) + 1);
    return offset;
}

void symbol_list_add(struct symbol_list *list, struct symbol symbol, const char *name,
                     size_t length, const char *suffix)
{
    if (!length || symbol.end < symbol.start)
        return;
    if (!list->names.size)
        buffer_append(&list->names, "", 1);
    symbol.name = list->names.size;
    buffer_append(&list->names, name, length);
    buffer_append(&list->names, suffix, strlen(suffix) + 1);
    ARRAY_PUSH(list->symbols, symbol);
}

/* Of aliases, the one that people know comes first: "read" before "__read", "free" before
 * "cfree". */
static int compare_symbols(const void *left, const void *right, void *list)
{
    const struct symbol *a = left, *b = right;
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    const char *a_name = symbol_name(list, a), *b_name = symbol_name(list, b);
    int order = COMPARE(a->binding == STB_LOCAL, b->binding == STB_LOCAL);
    order = order ? order : COMPARE(strspn(a_name, "_"), strspn(b_name, "_"));
    order = order ? order : COMPARE(a->binding == STB_WEAK, b->binding == STB_WEAK);
    order = order ? order : COMPARE(strlen(a_name), strlen(b_name));
    order = order ? order : strcmp(a_name, b_name);
    return order ? order : COMPARE(b->source, a->source);
}

/* The assembly at a program's entry point has no size, and often no call frame information. */
static uint64_t end_of_entry_stub(const struct symbol_list *list, uint32_t position)
{
    const struct symbol *stub = &list->symbols.items[position];
    bool is_stub =
        stub->start == list->entry || strcmp(symbol_name(list, stub), "_dl_start_user") == 0;
    uint64_t end = stub->start + 1, limit = is_stub ? stub->start + MAX_ENTRY_STUB : end;
    for (size_t i = position + 1; i < list->symbols.count && list->symbols.items[i].start < limit;
         i++)
        if (list->symbols.items[i].start > stub->start)
            limit = list->symbols.items[i].start;
    const struct address_span *own_frame = spans_find(&list->frames, stub->start);
    while (end < limit && spans_find(&list->frames, end) == own_frame)
        end++;
    return end;
}

/* Otherwise a symbol without a size reaches only as far as call frame information that starts with
 * it. */
static struct address_span span_of(const struct symbol_list *list, uint32_t position)
{
    const struct symbol *symbol = &list->symbols.items[position];
    if (symbol->end > symbol->start)
        return (struct address_span){symbol->start, symbol->end,
                                     symbol->is_verbatim ? PRIORITY_GO : PRIORITY_SYMBOL, position};
    const struct address_span *frame = spans_find(&list->frames, symbol->start);
    uint64_t end =
        frame && frame->start == symbol->start ? frame->end : end_of_entry_stub(list, position);
    return (struct address_span){symbol->start, end, PRIORITY_LABEL, position};
}

void symbol_list_settle(struct symbol_list *list)
{
    sort_items_with(list->symbols.items, list->symbols.count, sizeof(struct symbol),
                    compare_symbols, list);
    ARRAY_RESERVE(list->spans, list->symbols.count + list->frames.count);
    for (uint32_t i = 0; i < list->symbols.count; i++)
        ARRAY_PUSH(list->spans, span_of(list, i));
    ARRAY_EACH (frame, list->frames)
        ARRAY_PUSH(list->spans,
                   (struct address_span){frame->start, frame->end, PRIORITY_FRAME, SYMBOL_UNNAMED});
    spans_flatten(&list->spans);
}

static bool is_code(const struct elf_file *file, const GElf_Sym *symbol)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return true;
    GElf_Shdr home;
    return type == STT_NOTYPE && gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &home) &&
           home.sh_flags & SHF_EXECINSTR && symbol->st_value - home.sh_addr < home.sh_size;
}

static void add_table(struct symbol_list *list, const struct elf_file *file,
                      const struct elf_section *table, uint64_t bias)
{
    Elf_Data *data = elf_getdata(table->handle, NULL);
    GElf_Sym entry;
    uint32_t source = 0;
    for (int i = 0; gelf_getsym(data, i, &entry); i++) {
        const char *name = elf_strptr(file->elf, table->header.sh_link, entry.st_name);
        /* Each object file's local symbols follow one that names its source. */
        if (GELF_ST_TYPE(entry.st_info) == STT_FILE)
            source = symbol_list_add_source(list, name ? name : "");
        /* "$x" and ".annobin_" mark places in code, not functions. */
        if (!is_code(file, &entry) || !name || *name == '$' || *name == '.')
            continue;
        struct symbol symbol = {.start = entry.st_value + bias,
                                .end = entry.st_value + bias + entry.st_size,
                                .binding = GELF_ST_BIND(entry.st_info)};
        /* A linker also makes hidden global symbols local. */
        symbol.is_static =
            symbol.binding == STB_LOCAL && GELF_ST_VISIBILITY(entry.st_other) == STV_DEFAULT;
        symbol.source = symbol.is_static ? source : 0;
        const char *version = strchrnul(name, '@');
        symbol_list_add(list, symbol, name, (size_t)(version - name),
                        strcmp(version, PLT_SUFFIX) == 0 ? PLT_SUFFIX : "");
        memory_cap_note_read(KIB);
    }
}

static void add_tables(struct symbol_list *list, const struct elf_file *file, uint64_t bias)
{
    ELF_EACH_SECTION (section, file) {
        if (section.header.sh_type == SHT_SYMTAB || section.header.sh_type == SHT_DYNSYM)
            add_table(list, file, &section, bias);
    }
}

static bool unpack_xz(struct cursor packed, struct buffer *out)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_MINI_DEBUG_INFO, 0);
    stream.next_in = packed.at;
    stream.avail_in = packed.left;
    while (status == LZMA_OK && out->size < MAX_MINI_DEBUG_INFO) {
        stream.avail_out = 64 * KIB;
        stream.next_out = (uint8_t *)buffer_reserve(out, stream.avail_out);
        status = lzma_code(&stream, LZMA_FINISH);
        buffer_commit(out, 64 * KIB - stream.avail_out);
    }
    lzma_end(&stream);
    if (status == LZMA_MEM_ERROR)
        out_of_memory();
    return status == LZMA_STREAM_END;
}

static void add_mini_debug_info(struct symbol_list *list, const struct elf_file *file)
{
    struct cursor packed = elf_file_section_bytes(file, ".gnu_debugdata");
    AUTO_BUFFER struct buffer image = {0};
    AUTO_ELF_FILE struct elf_file inner = {0};
    if (packed.left && unpack_xz(packed, &image) &&
        elf_file_open_memory(&inner, image.data, image.size))
        add_tables(list, &inner, elf_file_bias(file, &inner));
}

void symbol_list_read(struct symbol_list *list, const struct program *program)
{
    const struct elf_file *file = &program->file, *debug = &program->debug;
    list->entry = file->elf ? file->header.e_entry : debug->header.e_entry;
    frame_ranges_read(file, &list->frames);
    add_tables(list, file, 0);
    if (!elf_file_has_sections(file))
        dynamic_symbols_add(file, list);
    add_tables(list, debug, elf_file_bias(file, debug));
    add_mini_debug_info(list, file);
    if (program->has_go)
        go_table_add_symbols(&program->go, list);
    plt_add_symbols(file, list);
    symbol_list_settle(list);
}

void symbol_list_tabulate(struct symbol_list *list, struct table_builder *builder)
{
    qualify_homonyms(list);
    builder->expects_no_repeats = true;
    ARRAY_RESERVE(builder->pieces, list->spans.count);
    ARRAY_RESERVE(builder->frames, MIN(list->spans.count, list->symbols.count));
    buffer_reserve(&builder->strings, list->names.size);
    ARRAY_EACH (span, list->spans) {
        struct table_piece piece = {span->start, span->end, FRAME_NUMBER};
        if (span->value == SYMBOL_UNNAMED) {
            piece.line = (uint32_t)(span->start - spans_find(&list->frames, span->start)->start);
        } else {
            const struct symbol *symbol = &list->symbols.items[span->value];
            const char *name = symbol_name(list, symbol);
            struct name_frame frame = {0};
            if (symbol->is_verbatim)
                frame.name = frame.system_name = table_add_text(builder, name);
            else
                frame = table_name_function(builder, name);
            frame.defined_in =
                table_add_text(builder, string_table_get(&list->qualifiers, symbol->qualifier));
            piece.frame = table_add_frame(builder, frame);
        }
        table_add_piece(builder, piece);
    }
}
