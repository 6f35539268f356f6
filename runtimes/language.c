#include "runtimes/language.h"

struct language_stack {
    size_t frame_count, group_count;
    struct remote_cache cache;
    struct frame frames[MAX_LANGUAGE_FRAMES];
    uint16_t group_ends[MAX_LANGUAGE_FRAMES];
    struct site_cache sites;
};

void *language_create(void)
{
    return NEW(struct language_shared);
}

static struct language_build *slot_of(struct language_shared *shared, uint32_t image_id)
{
    return &shared->builds[image_id % KNOWN_BUILDS];
}

void language_remember_build(struct language *language)
{
    *slot_of(language->shared, language->build.image_id) = language->build;
    language->interpreter.evaluator = language->build.evaluator;
}

enum attach_result language_attach(const struct language_ops *ops, void *context,
                                   struct runtime_process *process, const struct runtime_file *file,
                                   void **state, struct error *error)
{
    struct language_shared *shared = context;
    struct language_build build = *slot_of(shared, file->image->id);
    char byte;
    if (!remote_read(process, file->start, &byte, sizeof byte))
        return ATTACH_TOO_EARLY; /* it has gone, or it is not ours to read */
    if (!build.layout || build.image_id != file->image->id) {
        build = (struct language_build){file->image->id};
        enum attach_result result = ops->identify(process, file, &build, error);
        if (result != ATTACH_DONE)
            return result;
    }
    if (shared->process_count++ == 0) {
        shared->pairing = pairing_create();
        shared->stack = allocate_uninherited(sizeof *shared->stack);
    }
    struct language *language = *state = NEW(struct language);
    *language = (struct language){
        .ops = ops,
        .shared = shared,
        .process = process,
        .build = build,
        .serial = ++shared->last_serial,
        .bias = file->bias,
        .interpreter = {&ops->interpreter, language, process, .bias = file->bias},
    };
    language_remember_build(language);
    return ATTACH_DONE;
}

void language_detach(void *state)
{
    struct language_shared *shared = ((struct language *)state)->shared;
    free(state);
    assert(shared->process_count > 0);
    if (--shared->process_count > 0)
        return;
    pairing_destroy(shared->pairing);
    release_uninherited(shared->stack, sizeof *shared->stack);
}

enum added_frames language_finish(void *state, const struct runtime_sample *sample)
{
    struct language *language = state;
    return interpreter_finish(&language->interpreter, language->shared->pairing, sample);
}

bool language_add_frames(void *state, size_t group, enum frame_motion motion,
                         const struct evaluator_call *call, frame_list *frames)
{
    (void)motion;
    (void)call;
    const struct language_stack *stack = ((struct language *)state)->shared->stack;
    assert(group < stack->group_count);
    for (size_t i = group ? stack->group_ends[group - 1] : 0; i < stack->group_ends[group]; i++)
        ARRAY_PUSH(*frames, stack->frames[i]);
    return true;
}

struct remote_cache *language_begin_stack(struct language *language)
{
    struct language_stack *stack = language->shared->stack;
    stack->frame_count = stack->group_count = 0;
    remote_cache_reset(&stack->cache, language->process, MAX_READ_BEHIND);
    return &stack->cache;
}

bool language_recall(struct language *language, uint64_t code, uint64_t context,
                     struct cached_site *site)
{
    const uint64_t key = site_key(language->process, language->serial, code, context);
    const struct cached_site *known =
        site_cache_find(&language->shared->stack->sites, key, language->process->now);
    *site = known ? *known : (struct cached_site){key};
    return known;
}

void language_keep(struct language *language, const struct cached_site *site)
{
    site_cache_put(&language->shared->stack->sites, *site, language->process->now);
}

bool language_reread_function(struct language *language, uint64_t code,
                              struct cached_site *function)
{
    *function = (struct cached_site){site_key(language->process, language->serial, code, 0)};
    if (!language->ops->read_function(language, code, function))
        return false;
    language_keep(language, function);
    return true;
}

bool language_function(struct language *language, uint64_t code, struct cached_site *function)
{
    return language_recall(language, code, 0, function) ||
           language_reread_function(language, code, function);
}

bool language_add(struct language *language, const struct cached_site *function, uint64_t position)
{
    struct language_stack *stack = language->shared->stack;
    if (stack->frame_count == MAX_LANGUAGE_FRAMES)
        return false;
    struct cached_site site = {hash_mix(hash_mix(function->key, function->frame.address), position),
                               function->frame, .is_fleeting = function->is_fleeting};
    const struct cached_site *known =
        position ? site_cache_find(&stack->sites, site.key, language->process->now) : NULL;
    if (!known && position) {
        uint32_t line = language->ops->read_line(language, function, position);
        site.frame.address |= line <= MAX_LINE ? line : 0;
        site_cache_put(&stack->sites, site, language->process->now);
    }
    stack->frames[stack->frame_count++] = known ? known->frame : site.frame;
    return true;
}

size_t language_end_group(struct language *language)
{
    struct language_stack *stack = language->shared->stack;
    if (stack->group_count < MAX_LANGUAGE_FRAMES)
        stack->group_ends[stack->group_count++] = (uint16_t)stack->frame_count;
    return stack->group_count;
}

size_t language_end_stack(struct language *language)
{
    struct language_stack *stack = language->shared->stack;
    if (stack->group_count)
        stack->group_ends[stack->group_count - 1] = (uint16_t)stack->frame_count;
    return stack->group_count;
}

struct frame language_name(const struct language *language, const char *name, const char *file,
                           uint32_t start_line)
{
    return named_frame(language->ops->runtime,
                       frame_names_add(language->process->names, name, file, start_line), 0);
}

bool language_read_text(const struct language *language, uint64_t address, uint64_t length,
                        char out[MAX_NAME_LENGTH])
{
    size_t size = MIN(length, MAX_NAME_LENGTH - 1);
    bool is_read = remote_read(language->process, address, out, size);
    out[is_read ? size : 0] = '\0';
    return is_read;
}
