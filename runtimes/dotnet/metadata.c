#include "runtimes/dotnet/metadata.h"

#define SIGNATURE 0x424a5342
#define MAX_STREAMS 8

/* A column is an index into a table, or one of these. */
enum column {
    U16 = TABLE_COUNT,
    U32,
    STRING, /* the heaps, in the order of their bits */
    GUID,
    BLOB,
    TYPE_DEF_OR_REF, /* the coded indexes */
    HAS_CONSTANT,
    HAS_ATTRIBUTE,
    HAS_MARSHAL,
    HAS_SECURITY,
    MEMBER_PARENT,
    HAS_SEMANTICS,
    METHOD_DEF_OR_REF,
    MEMBER_FORWARDED,
    IMPLEMENTATION,
    ATTRIBUTE_TYPE,
    RESOLUTION_SCOPE,
    TYPE_OR_METHOD_DEF,
};

/* II.24.2.6. */
#define T(table) (UINT64_C(1) << (table))
static const struct {
    uint8_t tag_bits;
    uint64_t tables;
} coded_indexes[] = {
    {2, T(0x02) | T(0x01) | T(0x1b)},
    {2, T(0x04) | T(0x08) | T(0x17)},
    {5, T(0x06) | T(0x04) | T(0x01) | T(0x02) | T(0x08) | T(0x09) | T(0x0a) | T(0x00) | T(0x0e) |
            T(0x17) | T(0x14) | T(0x11) | T(0x1a) | T(0x1b) | T(0x20) | T(0x23) | T(0x26) |
            T(0x27) | T(0x28) | T(0x2a) | T(0x2c) | T(0x2b)},
    {1, T(0x04) | T(0x08)},
    {2, T(0x02) | T(0x06) | T(0x20)},
    {3, T(0x02) | T(0x01) | T(0x1a) | T(0x06) | T(0x1b)},
    {1, T(0x14) | T(0x17)},
    {1, T(0x06) | T(0x0a)},
    {1, T(0x04) | T(0x06)},
    {2, T(0x26) | T(0x23) | T(0x27)},
    {3, T(0x06) | T(0x0a)},
    {2, T(0x00) | T(0x1a) | T(0x23) | T(0x01)},
    {1, T(0x02) | T(0x06)},
};

/* II.22, and the portable PDB's first two. A table starts where the one before it ends, so all are
 * needed. No column is an index into table 0. */
static const uint8_t schemas[][MAX_COLUMNS] = {
    [0x00] = {U16, STRING, GUID, GUID, GUID},
    [0x01] = {RESOLUTION_SCOPE, STRING, STRING},
    [0x02] = {U32, STRING, STRING, TYPE_DEF_OR_REF, 0x04, 0x06},
    [0x03] = {0x04},
    [0x04] = {U16, STRING, BLOB},
    [0x05] = {0x06},
    [0x06] = {U32, U16, U16, STRING, BLOB, 0x08},
    [0x07] = {0x08},
    [0x08] = {U16, U16, STRING},
    [0x09] = {0x02, TYPE_DEF_OR_REF},
    [0x0a] = {MEMBER_PARENT, STRING, BLOB},
    [0x0b] = {U16, HAS_CONSTANT, BLOB},
    [0x0c] = {HAS_ATTRIBUTE, ATTRIBUTE_TYPE, BLOB},
    [0x0d] = {HAS_MARSHAL, BLOB},
    [0x0e] = {U16, HAS_SECURITY, BLOB},
    [0x0f] = {U16, U32, 0x02},
    [0x10] = {U32, 0x04},
    [0x11] = {BLOB},
    [0x12] = {0x02, 0x14},
    [0x13] = {0x14},
    [0x14] = {U16, STRING, TYPE_DEF_OR_REF},
    [0x15] = {0x02, 0x17},
    [0x16] = {0x17},
    [0x17] = {U16, STRING, BLOB},
    [0x18] = {U16, 0x06, HAS_SEMANTICS},
    [0x19] = {0x02, METHOD_DEF_OR_REF, METHOD_DEF_OR_REF},
    [0x1a] = {STRING},
    [0x1b] = {BLOB},
    [0x1c] = {U16, MEMBER_FORWARDED, STRING, 0x1a},
    [0x1d] = {U32, 0x04},
    [0x1e] = {U32, U32},
    [0x1f] = {U32},
    [0x20] = {U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING},
    [0x21] = {U32},
    [0x22] = {U32, U32, U32},
    [0x23] = {U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB},
    [0x24] = {U32, 0x23},
    [0x25] = {U32, U32, U32, 0x23},
    [0x26] = {U32, STRING, BLOB},
    [0x27] = {U32, U32, STRING, STRING, IMPLEMENTATION},
    [0x28] = {U32, U32, STRING, IMPLEMENTATION},
    [0x29] = {0x02, 0x02},
    [0x2a] = {U16, U16, TYPE_OR_METHOD_DEF, STRING},
    [0x2b] = {METHOD_DEF_OR_REF, BLOB},
    [0x2c] = {0x2a, TYPE_DEF_OR_REF},
    [TABLE_DOCUMENT] = {BLOB, GUID, BLOB, GUID},
    [TABLE_METHOD_DEBUG_INFORMATION] = {TABLE_DOCUMENT, BLOB},
};

static struct cursor fetch(const struct metadata *metadata, uint64_t address, uint8_t *room,
                           size_t size)
{
    return metadata->process
               ? cursor_over(room, remote_read_some(metadata->process, address, room, size))
               : cursor_at(&metadata->bytes, address);
}

static bool is_wide(const struct metadata *metadata, unsigned column)
{
    if (column < TABLE_COUNT)
        return metadata->row_counts[column] > UINT16_MAX;
    if (column < STRING)
        return column == U32;
    if (column < TYPE_DEF_OR_REF)
        return metadata->wide_heaps >> (column - STRING) & 1;
    const unsigned coded = column - TYPE_DEF_OR_REF;
    for (uint64_t tables = coded_indexes[coded].tables; tables; tables &= tables - 1)
        if (metadata->row_counts[__builtin_ctzll(tables)] >> (16 - coded_indexes[coded].tag_bits))
            return true;
    return false;
}

static uint64_t row_size(const struct metadata *metadata, unsigned table)
{
    uint64_t size = 0;
    for (size_t i = 0; i < MAX_COLUMNS && schemas[table][i]; i++)
        size += is_wide(metadata, schemas[table][i]) ? 4 : 2;
    return size;
}

static bool open_tables(struct metadata *metadata, uint64_t stream)
{
    uint8_t room[24 + sizeof metadata->row_counts];
    const struct cursor start = fetch(metadata, stream, room, sizeof room);
    struct cursor header = cursor_from(start, 6);
    metadata->wide_heaps = (uint8_t)cursor_u16(&header);
    const uint64_t present = cursor_u64(&header);
    cursor_u64(&header);
    for (unsigned table = 0; table < TABLE_COUNT; table++)
        metadata->row_counts[table] = present >> table & 1 ? cursor_u32(&header) : 0;
    uint64_t address = stream + (start.left - header.left);
    for (unsigned table = 0; table < COUNT_OF(metadata->tables); table++) {
        metadata->tables[table] = address;
        address += metadata->row_counts[table] * row_size(metadata, table);
    }
    return !header.failed;
}

bool metadata_open(struct metadata *metadata, uint64_t root)
{
    uint8_t room[512];
    struct cursor header = fetch(metadata, root, room, sizeof room);
    if (cursor_u32(&header) != SIGNATURE)
        return false;
    cursor_u64(&header);
    cursor_take(&header, cursor_u32(&header) + 2UL); /* the version's text, and flags */
    const size_t count = cursor_u16(&header);
    uint64_t tables = 0;
    for (size_t i = 0; i < MIN(count, MAX_STREAMS); i++) {
        const uint64_t start = root + cursor_u32(&header), size = cursor_u32(&header);
        const char *name = cursor_string(&header);
        cursor_take(&header, 3 - strlen(name) % 4);
        if (strcmp(name, "#~") == 0) {
            tables = start;
        } else if (strcmp(name, "#Strings") == 0) {
            metadata->strings = start;
            metadata->strings_end = start + size;
        } else if (strcmp(name, "#Blob") == 0) {
            metadata->blobs = start;
        } else if (strcmp(name, "#GUID") == 0) {
            metadata->guids = start;
        } else if (strcmp(name, "#Pdb") == 0) {
            metadata->pdb_id = start;
        }
    }
    return !header.failed && tables && open_tables(metadata, tables);
}

bool metadata_row(const struct metadata *metadata, enum metadata_table table, uint32_t row,
                  uint32_t columns[MAX_COLUMNS])
{
    uint8_t room[MAX_COLUMNS * sizeof *columns];
    memset(columns, 0, sizeof room);
    if (row - 1 >= metadata->row_counts[table])
        return false;
    const uint64_t size = row_size(metadata, table);
    struct cursor cells = fetch(metadata, metadata->tables[table] + (row - 1) * size, room, size);
    for (size_t i = 0; i < MAX_COLUMNS && schemas[table][i]; i++)
        columns[i] = is_wide(metadata, schemas[table][i]) ? cursor_u32(&cells) : cursor_u16(&cells);
    return !cells.failed;
}

uint32_t metadata_search(const struct metadata *metadata, enum metadata_table table, size_t column,
                         uint32_t value)
{
    uint32_t low = 0, columns[MAX_COLUMNS];
    for (uint32_t high = metadata->row_counts[table]; low < high;) {
        const uint32_t middle = high - (high - low) / 2;
        if (!metadata_row(metadata, table, middle, columns))
            return 0;
        if (columns[column] <= value)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

void metadata_string(const struct metadata *metadata, uint32_t index, char *out, size_t size)
{
    const uint64_t address = metadata->strings + index;
    remote_string(metadata->process, index && address < metadata->strings_end ? address : 0, out,
                  size);
}

struct cursor metadata_blob(const struct metadata *metadata, uint32_t index)
{
    struct cursor blob = cursor_at(&metadata->bytes, metadata->blobs + index);
    const uint32_t size = blob_unsigned(&blob);
    blob.left = blob.failed ? 0 : MIN(blob.left, size);
    return blob;
}

/* Returns how many bits the number was written with. */
static unsigned read_compressed(struct cursor *blob, uint32_t *value)
{
    const uint8_t first = cursor_u8(blob);
    const unsigned bits = first < 0x80 ? 7 : first < 0xc0 ? 14 : 29;
    *value = first;
    for (unsigned i = 0; i < bits / 8; i++)
        *value = *value << 8 | cursor_u8(blob);
    *value &= (1U << bits) - 1;
    return bits;
}

uint32_t blob_unsigned(struct cursor *blob)
{
    uint32_t value;
    read_compressed(blob, &value);
    return value;
}

int32_t blob_signed(struct cursor *blob)
{
    uint32_t value;
    const unsigned bits = read_compressed(blob, &value);
    return (int32_t)(value >> 1) - (int32_t)((value & 1) << (bits - 1));
}
