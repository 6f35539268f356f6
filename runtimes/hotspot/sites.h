/* All that a walk needs for one pc in compiled code or a stub, which we call a site. It is worked
 * out once, and cached. */
#pragma once

#include "runtimes/hotspot/methods.h"
#include "runtimes/hotspot/scopes.h"

struct jvm_site {
    uint64_t pc;
    struct code_blob *blob;
    bool is_return_address;
    bool is_plausible; /* false for a return address that follows no call */
    bool is_safepoint; /* so the frame has exactly its recorded size */
    bool has_exit;
    struct frame_exit exit;
    uint32_t first_frame, frame_count; /* in the sites' frames, innermost first */
    int64_t sure_from;                 /* for earlier samples its methods may have been others */
    uint64_t name_symbol;              /* of the blob's own method */
    struct java_scope call;            /* at a safepoint */
};

/* Ready once the pointers are set. */
struct jvm_sites {
    struct code_blobs *blobs;
    struct java_methods *methods;
    routine_list *routines;
    const struct code_blob *routines_read_for;
    ARRAY(struct jvm_site) all;
    ARRAY(struct frame) frames;
    struct index index;
};

/* Leaves it empty and ready. */
void sites_clear(struct jvm_sites *sites);
size_t sites_size(const struct jvm_sites *sites);

/* NULL if there is no code. The result lasts until the next call. */
const struct jvm_site *sites_get(struct jvm_sites *sites, uint64_t pc, bool is_return_address);
