#include "runtimes/dotnet/methods.h"

#include <stdio.h>

#include "runtimes/dotnet/assemblies.h"
#include "runtimes/dotnet/bounds.h"
#include "runtimes/dotnet/pdb.h"

#define MAX_NAME_LENGTH 256
#define MAX_NESTING 8
#define RID_BITS 24

/* vm/method.hpp. */
enum {
    CLASSIFICATION_MASK = 7,
    CLASSIFICATION_DYNAMIC = 7,
};

/* Columns of the metadata. */
enum {
    TYPE_NAME = 1,
    TYPE_NAMESPACE = 2,
    TYPE_METHOD_LIST = 5,
    METHOD_NAME = 3,
    NESTED_CLASS = 0,
    ENCLOSING_CLASS = 1,
};

/* In the data of a method's site. */
enum {
    MODULE, /* 0 unless it has a PDB */
    METHOD_RID,
};

/* To .NET 8, an instance of a generic type has the module that loaded it. The one that defines it
 * is then in an optional slot: the first two of those end the MethodTable, and the rest follow its
 * chunks of eight virtual methods. See vm/methodtable.h. */
static uint64_t module_of_type(const struct dotnet *dotnet, uint64_t type, uint32_t *rid)
{
    const struct clr_layout *layout = dotnet->layout;
    struct remote_object table;
    remote_object_read(dotnet->process, type, CLR_TYPE_SIZE, &table);
    if (field_u64(&table, CLR_TYPE_CANONICAL) & 3) {
        type = field_u64(&table, CLR_TYPE_CANONICAL) & ~UINT64_C(3);
        remote_object_read(dotnet->process, type, CLR_TYPE_SIZE, &table);
    }
    const uint32_t flags = field_u32(&table, CLR_TYPE_FLAGS2);
    *rid = flags >> layout->type_rid_shift;
    if (!(flags & layout->module_override_flag))
        return field_u64(&table, CLR_TYPE_MODULE);
    const uint64_t before =
        (uint64_t)__builtin_popcount(flags & (layout->module_override_flag - 1U));
    const uint64_t chunks = before < 2 ? 0 : (field_u16(&table, CLR_TYPE_VIRTUALS) + 7U) / 8;
    return remote_word(dotnet->process, type + CLR_TYPE_SIZE + (before + chunks - 2) * WORD_SIZE);
}

/* As Type.FullName has it: Namespace.Outer+Inner. */
static void put_type(const struct metadata *metadata, uint32_t type, struct buffer *name)
{
    uint32_t types[MAX_NESTING] = {type}, columns[MAX_COLUMNS];
    size_t count = 1;
    while (
        count < MAX_NESTING &&
        metadata_row(metadata, TABLE_NESTED_CLASS,
                     metadata_search(metadata, TABLE_NESTED_CLASS, NESTED_CLASS, types[count - 1]),
                     columns) &&
        columns[NESTED_CLASS] == types[count - 1])
        types[count++] = columns[ENCLOSING_CLASS];
    char space[MAX_NAME_LENGTH], own[MAX_NAME_LENGTH];
    while (count--) {
        metadata_row(metadata, TABLE_TYPE_DEF, types[count], columns);
        metadata_string(metadata, columns[TYPE_NAMESPACE], space, sizeof space);
        metadata_string(metadata, columns[TYPE_NAME], own, sizeof own);
        buffer_printf(name, "%s%s%s%c", space, *space ? "." : "", own, count ? '+' : '.');
    }
}

/* The type that the runtime has for the method must be the one that the metadata has. */
static bool put_method(const struct metadata *metadata, uint32_t method, uint32_t type_rid,
                       struct buffer *name)
{
    const uint32_t type = metadata_search(metadata, TABLE_TYPE_DEF, TYPE_METHOD_LIST, method);
    uint32_t columns[MAX_COLUMNS];
    char own[MAX_NAME_LENGTH];
    if (type != type_rid || !metadata_row(metadata, TABLE_METHOD_DEF, method, columns))
        return false;
    put_type(metadata, type, name);
    metadata_string(metadata, columns[METHOD_NAME], own, sizeof own);
    buffer_printf(name, "%s", own);
    return *own;
}

/* A MethodDesc has the low bits of its token, and the chunk that it lies in has the rest. */
static uint32_t read_method(struct dotnet *dotnet, uint64_t method, struct cached_site *site)
{
    const struct runtime_process *process = dotnet->process;
    const unsigned low_bits = dotnet->layout->token_remainder_bits;
    struct remote_object own, chunk;
    char text[MAX_NAME_LENGTH] = "";
    if (!remote_object_read(process, method, WORD_SIZE, &own))
        return NO_FUNCTION;
    if ((field_u16(&own, CLR_METHOD_FLAGS) & CLASSIFICATION_MASK) == CLASSIFICATION_DYNAMIC)
        return remote_string(process,
                             remote_word(process, method + dotnet->layout->dynamic_method_name),
                             text, sizeof text)
                   ? frame_names_add(process->names, text, "", 0)
                   : NO_FUNCTION;
    if (!remote_object_read(
            process, method - field_u8(&own, CLR_METHOD_CHUNK_INDEX) * WORD_SIZE - CLR_CHUNK_SIZE,
            CLR_CHUNK_SIZE, &chunk))
        return NO_FUNCTION;
    const uint32_t rid = ((uint32_t)field_u16(&chunk, CLR_CHUNK_TOKEN_RANGE) << low_bits |
                          (field_u16(&own, 0) & ((1U << low_bits) - 1))) &
                         ((1U << RID_BITS) - 1);
    uint32_t type_rid;
    const uint64_t module = module_of_type(dotnet, field_u64(&chunk, 0), &type_rid);
    const struct assembly *assembly = dotnet_assembly(dotnet, module);
    AUTO_BUFFER struct buffer name = {0};
    if (!assembly->has_metadata && remote_string(process, assembly->name_at, text, sizeof text))
        buffer_printf(&name, "(generated in %s)", text);
    else if (!assembly->has_metadata || !put_method(&assembly->metadata, rid, type_rid, &name))
        return NO_FUNCTION;
    site->is_permanent = true;
    if (!assembly->pdb_bytes.size)
        return frame_names_add(process->names, name.data, "", 0);
    site->data[MODULE] = module;
    site->data[METHOD_RID] = rid;
    const uint32_t start_line = pdb_method_start(&assembly->pdb, rid, text, sizeof text);
    return frame_names_add(process->names, name.data, text, start_line);
}

void dotnet_name_site(struct dotnet *dotnet, const struct managed_code *code, uint64_t address,
                      struct cached_site *site)
{
    const struct runtime_process *process = dotnet->process;
    struct cached_site method = {site_key(process, dotnet->serial, code->method, code->start)};
    const struct cached_site *known =
        site_cache_find(dotnet->shared->sites, method.key, process->now);
    if (known) {
        method = *known;
    } else {
        method.frame = named_frame(RUNTIME_DOTNET, read_method(dotnet, code->method, &method), 0);
        method.is_permanent &= !code->is_collectible;
        site_cache_put(dotnet->shared->sites, method, process->now);
    }
    site->frame = method.frame;
    site->is_permanent = method.is_permanent;
    uint32_t il_offset;
    if (!method.data[MODULE] || !dotnet_il_offset(dotnet, code, address, &il_offset))
        return;
    const struct assembly *assembly = dotnet_assembly(dotnet, method.data[MODULE]);
    const uint32_t line =
        assembly->pdb_bytes.size
            ? pdb_line_at(&assembly->pdb, (uint32_t)method.data[METHOD_RID], il_offset)
            : 0;
    site->frame.address |= line <= MAX_LINE ? line : 0;
}
