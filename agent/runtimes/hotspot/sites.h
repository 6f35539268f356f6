/* All that a walk needs for one pc in compiled code or a stub, worked out once. */
#pragma once

#include "agent/runtimes/hotspot/exit.h"
#include "agent/runtimes/hotspot/methods.h"
#include "agent/runtimes/hotspot/scopes.h"

struct site {
    uint64_t pc;
    struct blob *blob;
    bool is_return_address;
    bool is_plausible; /* else nothing returns here */
    bool is_safepoint; /* so the frame has exactly its recorded size */
    bool has_exit;
    struct exit exit;
    uint32_t first_frame, frame_count; /* in the sites' frames, innermost first */
    int64_t sure_from;                 /* for earlier samples its methods may have been others */
    uint64_t name_symbol;              /* of the blob's own method */
    struct scope call;                 /* at a safepoint */
};

/* Ready once the pointers are set. */
struct sites {
    struct blobs *blobs;
    struct methods *methods;
    routine_list *routines;
    const struct blob *routines_read_for;
    ARRAY(struct site) all;
    ARRAY(struct frame) frames;
    struct index index;
};

/* Leaves it empty and ready. */
void sites_clear(struct sites *sites);
size_t sites_size(const struct sites *sites);

/* NULL if there is no code. The result lasts until the next call. */
const struct site *sites_get(struct sites *sites, uint64_t pc, bool is_return_address);
