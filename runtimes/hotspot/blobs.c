#include "runtimes/hotspot/blobs.h"

#include "compat/clock.h"

#define MAX_BLOB_SIZE (4 * MIB)
#define MAX_FRAME_WORDS (1 << 17)
/* Code that ran this recently may well have run in the sample in hand too. */
#define RECENT_USE (2 * NS_PER_SECOND)

enum {
    FREE_SEGMENT = 0xff,
    MAX_MAP_READS = 256,
    MAX_NAME_SIZE = 96,
};

static const struct {
    const char *name;
    enum blob_kind kind;
} special_blobs[] = {
    {"Interpreter", BLOB_INTERPRETER},         {"I2C/C2I adapters", BLOB_ADAPTERS},
    {"MethodHandles adapters", BLOB_ADAPTERS}, {"vtable chunks", BLOB_DISPATCH},
    {"InlineCacheBuffer", BLOB_DISPATCH},
};

static size_t size_of_copy(const struct code_blob *blob)
{
    return blob->end - blob->start + blob->outer_parts[0].size + blob->outer_parts[1].size;
}

static void drop_bytes(struct code_blobs *blobs, struct code_blob *blob)
{
    blobs->bytes_held -= blob->bytes ? size_of_copy(blob) : 0;
    free(blob->bytes);
    blob->bytes = NULL;
}

void blobs_clear(struct code_blobs *blobs)
{
    ARRAY_EACH (blob, blobs->present) {
        drop_bytes(blobs, *blob);
        free(*blob);
    }
    ARRAY_EACH (blob, blobs->gone)
        free(*blob);
    ARRAY_FREE(blobs->present);
    ARRAY_FREE(blobs->gone);
}

size_t blobs_size(const struct code_blobs *blobs)
{
    return (blobs->present.count + blobs->gone.count) * sizeof(struct code_blob);
}

/* The map has a byte for each segment of the heap: how far to go back towards its block's first.
 * See CodeHeap::find_start in share/memory/heap.cpp. */
static uint64_t find_block(const struct runtime_process *process, const struct code_heap *heap,
                           uint64_t address)
{
    uint64_t segment = (address - heap->start) >> heap->segment_shift;
    for (int reads = 0; reads < MAX_MAP_READS; reads++) {
        struct remote_object map;
        uint64_t first = segment - MIN(segment, sizeof map.bytes - 1);
        if (!remote_object_read(process, heap->segment_map + first, segment - first + 1, &map))
            return 0;
        while (segment >= first) {
            uint8_t back = map.bytes[segment - first];
            if (back == 0)
                return heap->start + (segment << heap->segment_shift);
            if (back == FREE_SEGMENT || back > segment)
                return 0;
            segment -= back;
        }
    }
    return 0;
}

static bool is_method(const struct jvm_layout *layout, const struct remote_object *header)
{
    return field_u16(header, layout->blob.header_size) == layout->nmethod.type_size;
}

/* Returns a number that tells this blob from any other that takes its place, or 0 if it is free. */
static uint64_t read_header(const struct jvm_changes *changes, uint64_t start,
                            struct remote_object *header)
{
    const struct jvm_layout *layout = changes->layout;
    uint64_t before = layout->block.type_size;
    if (!remote_object_read(changes->process, start - before, before + layout->nmethod.type_size,
                            header) ||
        !field_u8(header, layout->block.is_used))
        return 0;
    header->size -= before;
    memmove(header->bytes, header->bytes + before, header->size);
    uint64_t identity =
        hash_pair(field_u64(header, layout->blob.name), field_u32(header, layout->blob.size));
    if (is_method(layout, header))
        identity = hash_mix(identity, hash_pair(field_u64(header, layout->nmethod.method),
                                                field_u32(header, layout->nmethod.compile_id)));
    return identity | 1;
}

bool blobs_check_again(const struct code_blobs *blobs, struct code_blob *blob)
{
    struct remote_object header;
    blob->heap_changes = blob->heap->state.changes;
    blob->is_gone = read_header(blobs->changes, blob->start, &header) != blob->identity;
    return !blob->is_gone;
}

static uint64_t place_in(const struct jvm_layout *layout, const struct code_blob *blob,
                         const struct remote_object *header, uint64_t field)
{
    return layout->version == 8 || layout->version >= 23 ? blob->start + field_u32(header, field)
                                                         : field_u64(header, field);
}

static void place_outer_parts(const struct jvm_layout *layout, const struct remote_object *header,
                              struct code_blob *blob)
{
    struct outer_part *parts = blob->outer_parts;
    parts[0] = (struct outer_part){field_u64(header, layout->nmethod.immutable_data),
                                   field_u32(header, layout->nmethod.immutable_size)};
    blob->pc_descs = blob->end + field_u32(header, layout->nmethod.pc_descs);
    blob->scopes = blob->pc_descs_end = blob->end + field_u32(header, layout->nmethod.scopes);
    if (layout->version < 25) {
        blob->metadata = blob->start + field_u32(header, layout->blob.data) +
                         field_u16(header, layout->nmethod.metadata);
        return;
    }
    uint32_t relocations = field_u32(header, layout->blob.relocation_size);
    parts[1] = (struct outer_part){field_u64(header, layout->blob.mutable_data) + relocations,
                                   field_u32(header, layout->blob.mutable_size) - relocations};
    blob->metadata = blob->end + parts[0].size;
}

static void describe_method(const struct jvm_layout *layout, const struct remote_object *header,
                            struct code_blob *blob)
{
    blob->kind = BLOB_METHOD;
    blob->method = field_u64(header, layout->nmethod.method);
    blob->frame_complete =
        blob->code + (uint64_t)(int16_t)field_u16(header, layout->blob.frame_complete);
    blob->stubs = blob->start + field_u32(header, layout->nmethod.stubs);
    blob->deopt_handlers[0] = place_in(layout, blob, header, layout->nmethod.deopt_handler);
    blob->deopt_handlers[1] = place_in(layout, blob, header, layout->nmethod.deopt_handle_handler);
    blob->original_pc = field_u32(header, layout->nmethod.original_pc);
    if (layout->version >= 23) {
        place_outer_parts(layout, header, blob);
        return;
    }
    blob->metadata = blob->start + field_u32(header, layout->nmethod.metadata);
    blob->scopes = place_in(layout, blob, header, layout->nmethod.scopes);
    blob->pc_descs = blob->start + field_u32(header, layout->nmethod.pc_descs);
    blob->pc_descs_end = blob->start + field_u32(header, layout->nmethod.pc_descs_end);
}

static bool describe_stubs(const struct jvm_changes *changes, const struct remote_object *header,
                           struct code_blob *blob)
{
    char name[MAX_NAME_SIZE];
    if (!remote_string(changes->process, field_u64(header, changes->layout->blob.name), name,
                       sizeof name))
        return false;
    blob->kind = BLOB_STUBS;
    for (size_t i = 0; i < COUNT_OF(special_blobs); i++)
        if (strcmp(name, special_blobs[i].name) == 0)
            blob->kind = special_blobs[i].kind;
    blob->deoptimizes =
        strcmp(name, "DeoptimizationBlob") == 0 || strcmp(name, "UncommonTrapBlob") == 0;
    blob->is_of_c1 = strstr(name, "Runtime1 stub") || strstr(name, "C1 Runtime");
    /* See Runtime1::generate_handle_exception and OptoRuntime::generate_exception_blob. */
    blob->is_jumped_to =
        strstr(name, "handle_exception_from_callee") || strcmp(name, "ExceptionBlob") == 0;
    blob->function = frame_names_add(changes->process->names, name, "", 0);
    return true;
}

static bool read_blob(struct jvm_changes *changes, uint64_t address, struct code_blob *blob)
{
    const struct jvm_layout *layout = changes->layout;
    const struct code_heap *heap = heap_at(changes, address);
    uint64_t block = heap ? find_block(changes->process, heap, address) : 0;
    if (!block)
        return false;
    struct remote_object header;
    *blob = (struct code_blob){.start = block + layout->block.type_size, .heap = heap};
    blob->identity = read_header(changes, blob->start, &header);
    blob->end = blob->start + field_u32(&header, layout->blob.size);
    blob->code = place_in(layout, blob, &header, layout->blob.code);
    if (!blob->identity || blob->code < blob->start || address < blob->code ||
        address >= blob->end || blob->end > heap->end)
        return false;
    uint32_t frame_words = field_u32(&header, layout->blob.frame_words);
    blob->frame_size = frame_words <= MAX_FRAME_WORDS ? frame_words * WORD_SIZE : 0;
    if (is_method(layout, &header))
        describe_method(layout, &header, blob);
    else if (!describe_stubs(changes, &header, blob))
        return false;
    blob->heap_changes = heap->state.changes;
    blob->used_at = changes->polled_at;
    blob->known_since = changes_heap_unchanged_since(changes, heap);
    return true;
}

/* The position of the first blob that ends after the address. */
static size_t search(const struct code_blobs *blobs, uint64_t address)
{
    size_t low = 0;
    for (size_t high = blobs->present.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (blobs->present.items[middle]->end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert(struct code_blobs *blobs, struct code_blob *blob)
{
    ARRAY_RESERVE(blobs->present, 1);
    struct code_blob **items = blobs->present.items;
    size_t first = search(blobs, blob->start);
    size_t after = first;
    for (; after < blobs->present.count && items[after]->start < blob->end; after++) {
        struct code_blob *old = items[after];
        if (blobs->changes->sample_time - old->used_at < RECENT_USE)
            blob->ambiguous_until = blob->known_since;
        old->is_gone = true;
        drop_bytes(blobs, old);
        ARRAY_PUSH(blobs->gone, old);
    }
    memmove(items + first + 1, items + after, (blobs->present.count - after) * sizeof *items);
    items[first] = blob;
    blobs->present.count += first + 1 - after;
}

struct code_blob *blobs_find(struct code_blobs *blobs, uint64_t address)
{
    size_t position = search(blobs, address);
    struct code_blob *blob =
        position < blobs->present.count ? blobs->present.items[position] : NULL;
    if (blob && blob->start <= address && blob_is_there(blobs, blob))
        return address >= blob->code ? blob : NULL;
    struct code_blob found;
    if (!read_blob(blobs->changes, address, &found))
        return NULL;
    blob = NEW(struct code_blob);
    *blob = found;
    insert(blobs, blob);
    return blob;
}

/* The outer parts are freed with the blob, and their memory is used again at once. */
static bool copy_blob(const struct code_blobs *blobs, struct code_blob *blob)
{
    const struct runtime_process *process = blobs->changes->process;
    const struct outer_part *parts = blob->outer_parts;
    uint8_t *outer = blob->bytes + (blob->end - blob->start);
    return remote_read(process, blob->start, blob->bytes, blob->end - blob->start) &&
           (!(parts[0].size + parts[1].size) ||
            (remote_read(process, parts[0].address, outer, parts[0].size) &&
             remote_read(process, parts[1].address, outer + parts[0].size, parts[1].size) &&
             blobs_check_again(blobs, blob)));
}

struct memory blobs_bytes(struct code_blobs *blobs, struct code_blob *blob)
{
    size_t size = size_of_copy(blob);
    if (!blob->bytes && size <= MAX_BLOB_SIZE && changes_spend(blobs->changes, size)) {
        if (blobs->bytes_held + size > blobs->most_bytes)
            ARRAY_EACH (other, blobs->present)
                drop_bytes(blobs, *other);
        blob->bytes = reallocate(NULL, size, 1);
        blobs->bytes_held += size;
        if (!copy_blob(blobs, blob))
            drop_bytes(blobs, blob);
    }
    return (struct memory){blob->start, blob->bytes, blob->bytes ? size : 0};
}
