/* The pieces of generated code, which HotSpot calls blobs, by address. See
 * share/code/codeBlob.hpp and share/code/nmethod.hpp. */
#pragma once

#include "runtimes/hotspot/changes.h"

enum blob_kind {
    BLOB_METHOD, /* an nmethod: compiled Java, or the wrapper of a native method */
    BLOB_INTERPRETER,
    BLOB_ADAPTERS, /* between the interpreter's and the compilers' calling conventions */
    BLOB_DISPATCH, /* these only choose where to jump, and have no frame */
    BLOB_STUBS,
};

struct code_blob {
    uint64_t start, end, code;
    uint64_t identity;
    enum blob_kind kind;
    uint32_t frame_size; /* with the return address; 0 if the JVM does not say */
    uint32_t function;   /* unless it is a method */

    bool deoptimizes;  /* it replaces a compiled frame with interpreted ones */
    bool is_of_c1;     /* only that compiler's code calls it */
    bool is_jumped_to; /* and stores a return address only later, over an old one */

    /* Of a method. All but `original_pc` are addresses. */
    uint64_t method, frame_complete, stubs, deopt_handlers[2];
    uint64_t metadata, scopes, pc_descs, pc_descs_end;
    /* From JDK 23 some of those lie outside the code heap. Our copy has them after the blob's end,
     * and the addresses above are then of that. */
    struct outer_part {
        uint64_t address, size;
    } outer_parts[2];
    uint32_t original_pc; /* from SP, where a deoptimized frame keeps its pc */

    const struct code_heap *heap;
    uint64_t heap_changes;   /* as of the last check */
    int64_t used_at;         /* the last poll after which a walk used it */
    int64_t known_since;     /* it has surely been here from then on */
    int64_t ambiguous_until; /* a sample before then may be of the blob that it replaced */
    bool is_gone;
    uint8_t *bytes;
};

/* Ready once `changes` and `most_bytes` are set. */
struct code_blobs {
    struct jvm_changes *changes;
    ARRAY(struct code_blob *) present; /* ascending and apart */
    ARRAY(struct code_blob *) gone;
    size_t bytes_held, most_bytes; /* in copies of blobs */
};

/* Leaves it empty and ready. Blobs stay in memory until then. */
void blobs_clear(struct code_blobs *blobs);
size_t blobs_size(const struct code_blobs *blobs);

/* The blob that is at this address now, or NULL. */
struct code_blob *blobs_find(struct code_blobs *blobs, uint64_t address);
bool blobs_check_again(const struct code_blobs *blobs, struct code_blob *blob);
/* All of the blob, or nothing. The result lasts until the next call. */
struct memory blobs_bytes(struct code_blobs *blobs, struct code_blob *blob);

static inline bool blob_is_there(const struct code_blobs *blobs, struct code_blob *blob)
{
    if (blob->is_gone ||
        (blob->heap_changes != blob->heap->state.changes && !blobs_check_again(blobs, blob)))
        return false;
    blob->used_at = blobs->changes->polled_at;
    return true;
}
