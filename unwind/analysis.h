/* What the slow readings of code say of a frame or of a call. Answers are cached, and new ones are
 * rationed, so that no program can make its walks dear. */
#pragma once

#include "unwind/image.h"

/* An instruction of an image: where a thread was interrupted, or where a call returns to. */
struct code_place {
    struct image *image;
    uint64_t pc;
    bool is_return_address;
};

struct frame_analysis {
    struct frame_layout by_epilogue, by_prologue;
    bool is_at_entry; /* of a function */
};

/* Whether a call leads to a function, directly or by tail calls. */
enum call_link {
    CALL_ELSEWHERE,
    CALL_UNLIKELY,
    CALL_POSSIBLE, /* as any call through a pointer is */
    CALL_PROVEN,
};

struct call_analysis {
    enum call_link link;
    struct frame_layout layout; /* of the callee, if no CFI shows where that starts */
};

/* A zeroed one is empty. */
struct analysis_cache {
    struct analysis_tables *tables;
    uint32_t spent; /* of the ration */
};

void analysis_cache_free(struct analysis_cache *cache);
/* Adds a walk's share to the ration. */
void analysis_cache_earn(struct analysis_cache *cache);
/* While it is, frames that are not cached have no layout, and such calls are CALL_UNLIKELY. */
bool analysis_cache_is_spent(const struct analysis_cache *cache);

struct frame_analysis analyse_frame(struct analysis_cache *cache, struct code_place place);
struct call_analysis analyse_call(struct analysis_cache *cache, struct code_place caller,
                                  struct code_place callee);
