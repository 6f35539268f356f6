#include "unwind/analysis.h"

#include "compat/hash.h"
#include "compat/memory.h"
#include "unwind/functions.h"

enum {
    FRAME_SLOTS = 4096,
    CALL_SLOTS = 8192,
    IMPORT_SLOTS = 1024,
    /* The ration counts walks. An analysis takes some 10 us, and a millisecond at worst. */
    WALKS_PER_ANALYSIS = 2,
    RATION = 4096 * WALKS_PER_ANALYSIS,
};

/* The pages that no analysis has touched take no memory. */
struct analysis_tables {
    struct cached_frame {
        uint64_t key;
        struct frame_analysis analysis;
    } frames[FRAME_SLOTS];
    struct cached_call {
        uint64_t key;
        struct prologue prologue;
    } calls[CALL_SLOTS];
    struct cached_import {
        uint64_t key;
        size_t count;
        uint64_t entries[MAX_SYMBOL_VERSIONS];
    } imports[IMPORT_SLOTS];
};

void analysis_cache_free(struct analysis_cache *cache)
{
    release_uninherited(cache->tables, sizeof *cache->tables);
    cache->tables = NULL;
}

void analysis_cache_earn(struct analysis_cache *cache)
{
    cache->spent -= cache->spent > 0;
}

bool analysis_cache_is_spent(const struct analysis_cache *cache)
{
    return cache->spent >= RATION;
}

static bool spend(struct analysis_cache *cache)
{
    if (analysis_cache_is_spent(cache))
        return false;
    cache->spent += WALKS_PER_ANALYSIS;
    return true;
}

static struct analysis_tables *tables_of(struct analysis_cache *cache)
{
    if (!cache->tables)
        cache->tables = allocate_uninherited(sizeof *cache->tables);
    return cache->tables;
}

static uint64_t key_of(struct code_place place)
{
    return hash_pair(place.pc, (uint64_t)place.image->id << 1 | place.is_return_address);
}

static uint64_t address_of(struct code_place place)
{
    return place.pc - place.is_return_address;
}

static struct scan_request request_at(struct code_place place, uint64_t function_end)
{
    return (struct scan_request){.machine = place.image->machine,
                                 .code = image_code(place.image, address_of(place)),
                                 .pc = place.pc,
                                 .is_return_address = place.is_return_address,
                                 .function_end = function_end};
}

static struct frame_analysis read_frame(struct code_place place)
{
    const struct machine *machine = place.image->machine;
    struct function_span function = function_around(place.image, address_of(place));
    struct scan_request request = request_at(place, function.end);
    struct frame_analysis analysis = {.is_at_entry = function.end && function.start == place.pc};
    analysis.by_epilogue = machine->read_epilogue ? machine->read_epilogue(&request)
                                                  : (struct frame_layout){machine->scan(&request)};
    if (function.end && machine->read_prologue)
        analysis.by_prologue =
            machine->read_prologue(&request, function.start, place.pc + 1).layout;
    return analysis;
}

struct frame_analysis analyse_frame(struct analysis_cache *cache, struct code_place place)
{
    uint64_t key = key_of(place);
    struct cached_frame *cached = &tables_of(cache)->frames[key % FRAME_SLOTS];
    if (cached->key != key) {
        if (!spend(cache))
            return (struct frame_analysis){0};
        *cached = (struct cached_frame){key, read_frame(place)};
    }
    return cached->analysis;
}

/* The code that a call has to reach: a whole function if its bounds are known, so that one answer
 * serves all of it, and else one instruction. */
struct callee {
    struct code_place place;
    uint64_t end;
    bool is_whole_function;
};

static struct callee callee_at(struct code_place place)
{
    struct function_span function = function_with_cfi(place.image, address_of(place));
    return function.end ? (struct callee){{place.image, function.start}, function.end, true}
                        : (struct callee){place, place.pc + 1};
}

static struct prologue read_call(struct image *image, uint64_t entry, struct callee callee)
{
    if (!image->machine->read_prologue)
        return (struct prologue){MAY_REACH};
    struct scan_request request =
        request_at((struct code_place){image, entry}, function_with_cfi(image, entry).end);
    bool is_here = image == callee.place.image;
    request.pc = is_here ? callee.place.pc : 0;
    request.is_return_address = callee.place.is_return_address;
    struct prologue prologue =
        image->machine->read_prologue(&request, entry, is_here ? callee.end : 0);
    if (callee.is_whole_function)
        prologue.layout.rule.kind = RULE_NONE;
    return prologue;
}

static struct prologue follow_call(struct analysis_cache *cache, struct image *image,
                                   uint64_t entry, struct callee callee)
{
    bool is_here = image == callee.place.image;
    if (is_here && callee.is_whole_function && entry == callee.place.pc)
        return (struct prologue){REACHES};
    uint64_t key =
        hash_pair(key_of((struct code_place){image, entry}), is_here ? key_of(callee.place) : 0);
    struct cached_call *cached = &tables_of(cache)->calls[key % CALL_SLOTS];
    if (cached->key != key) {
        if (!spend(cache))
            return (struct prologue){HARDLY_REACHES};
        *cached = (struct cached_call){key, read_call(image, entry, callee)};
    }
    return cached->prologue;
}

static struct call_analysis analysis_of(struct prologue prologue)
{
    static const enum call_link links[] = {
        [REACHES] = CALL_PROVEN,          [MAY_REACH] = CALL_POSSIBLE,
        [HARDLY_REACHES] = CALL_UNLIKELY, [NEVER_REACHES] = CALL_ELSEWHERE,
        [LEAVES_BY_SLOT] = CALL_POSSIBLE,
    };
    return (struct call_analysis){links[prologue.reach], prologue.layout};
}

/* The slot itself is in the process, so go by the name that the loader looks up. A function of that
 * name in a third file could still hand on to the callee. */
static struct call_analysis follow_slot(struct analysis_cache *cache, struct image *image,
                                        uint64_t slot, struct callee callee)
{
    struct call_analysis best = {CALL_UNLIKELY};
    struct image *exporter = callee.place.image;
    uint64_t key = hash_pair(key_of((struct code_place){image, slot}), exporter->id);
    struct cached_import *cached = &tables_of(cache)->imports[key % IMPORT_SLOTS];
    if (cached->key != key) {
        if (!spend(cache))
            return best;
        const char *name = function_imported_at(image, slot);
        struct cached_import import = {key, 1, {CHOSEN_AT_LOAD}};
        if (name)
            import.count = functions_exported_as(exporter, name, import.entries);
        *cached = import;
    }
    for (size_t i = 0; i < cached->count; i++) {
        struct call_analysis one =
            cached->entries[i] == CHOSEN_AT_LOAD
                ? (struct call_analysis){CALL_POSSIBLE}
                : analysis_of(follow_call(cache, exporter, cached->entries[i], callee));
        if (one.link > best.link)
            best = one;
    }
    return best;
}

struct call_analysis analyse_call(struct analysis_cache *cache, struct code_place caller,
                                  struct code_place callee)
{
    uint64_t target = 0;
    enum call_kind kind = image_call_before(caller.image, caller.pc, &target);
    if (kind == NOT_A_CALL || kind == INDIRECT_CALL)
        return (struct call_analysis){kind == NOT_A_CALL ? CALL_ELSEWHERE : CALL_POSSIBLE};
    struct callee goal = callee_at(callee);
    struct prologue prologue = {LEAVES_BY_SLOT, .slot = target};
    if (kind == DIRECT_CALL)
        prologue = follow_call(cache, caller.image, target, goal);
    return prologue.reach == LEAVES_BY_SLOT ? follow_slot(cache, caller.image, prologue.slot, goal)
                                            : analysis_of(prologue);
}
