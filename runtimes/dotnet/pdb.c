#include "runtimes/dotnet/pdb.h"

struct sequence_points {
    struct cursor blob;
    uint32_t document, il_offset;
    uint32_t line; /* of the last that was not hidden, or 0 */
    size_t count;
};

static struct sequence_points open_points(const struct metadata *pdb, uint32_t method)
{
    uint32_t columns[MAX_COLUMNS];
    metadata_row(pdb, TABLE_METHOD_DEBUG_INFORMATION, method, columns);
    struct sequence_points points = {metadata_blob(pdb, columns[1]), columns[0]};
    blob_unsigned(&points.blob); /* the signature of its locals */
    if (!points.document)
        points.document = blob_unsigned(&points.blob);
    return points;
}

/* Each holds differences from the one before. One that spans nothing is hidden. */
static bool next_point(struct sequence_points *points)
{
    struct cursor *blob = &points->blob;
    uint32_t distance = blob_unsigned(blob);
    for (; !distance && points->count && !blob->failed; distance = blob_unsigned(blob))
        points->document = blob_unsigned(blob);
    points->count++;
    points->il_offset += distance;
    const uint32_t lines = blob_unsigned(blob), columns = blob_unsigned(blob);
    if (lines || columns) {
        points->line += points->line ? (uint32_t)blob_signed(blob) : blob_unsigned(blob);
        blob_unsigned(blob); /* the column */
    }
    return !blob->failed;
}

static struct sequence_points first_visible_point(const struct metadata *pdb, uint32_t method)
{
    struct sequence_points points = open_points(pdb, method);
    while (!points.line && next_point(&points))
        continue;
    return points;
}

/* It is a separator, and then the blobs of the parts between those. */
static void read_document_name(const struct metadata *pdb, uint32_t document, char *out,
                               size_t size)
{
    uint32_t columns[MAX_COLUMNS];
    metadata_row(pdb, TABLE_DOCUMENT, document, columns);
    struct cursor parts = metadata_blob(pdb, columns[0]);
    const char separator = (char)cursor_u8(&parts);
    size_t length = 0;
    for (bool is_first = true; parts.left && !parts.failed; is_first = false) {
        const struct cursor part = metadata_blob(pdb, blob_unsigned(&parts));
        if (part.failed || length + part.left + 2 > size)
            break;
        if (separator && !is_first)
            out[length++] = separator;
        memcpy(out + length, part.at, part.left);
        length += part.left;
    }
    out[length] = '\0';
}

uint32_t pdb_method_start(const struct metadata *pdb, uint32_t method, char *file, size_t size)
{
    const struct sequence_points first = first_visible_point(pdb, method);
    read_document_name(pdb, first.line ? first.document : 0, file, size);
    return first.line;
}

uint32_t pdb_line_at(const struct metadata *pdb, uint32_t method, uint32_t il_offset)
{
    const struct sequence_points first = first_visible_point(pdb, method);
    struct sequence_points found = first;
    for (struct sequence_points next = first; next_point(&next) && next.il_offset <= il_offset;)
        found = next;
    return found.document == first.document ? found.line : 0;
}
