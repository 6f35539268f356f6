#include "runtimes/runtimes.h"

#include <assert.h>

#include "compat/clock.h"
#include "compat/log.h"

#define FIRST_RETRY (5 * NS_PER_MS)
#define LONGEST_RETRY (10 * NS_PER_SECOND)
/* How long a runtime's need of readers holds after its last sample. Waking for samples costs
 * nothing while there are none, so a short lull need not end it. */
#define NEED_LIFETIME (30 * NS_PER_SECOND)
#define MAX_REFUSALS_SHOWN 32

void runtimes_init(struct runtimes *runtimes)
{
    *runtimes = (struct runtimes){0};
    for (size_t id = 0; id < RUNTIME_COUNT; id++)
        runtimes->shared[id] = runtime_registry[id]->create();
}

void runtimes_free(struct runtimes *runtimes)
{
    for (size_t id = 0; id < RUNTIME_COUNT; id++)
        runtime_registry[id]->destroy(runtimes->shared[id]);
    ARRAY_FREE(runtimes->refusals_shown);
}

bool runtimes_need_stopped_threads(const struct runtimes *runtimes, int64_t now)
{
    for (size_t id = 0; id < RUNTIME_COUNT; id++)
        if (runtime_registry[id]->needs_stopped_thread && runtimes->sampled_at[id] &&
            now - runtimes->sampled_at[id] < NEED_LIFETIME)
            return true;
    return false;
}

runtime_set runtimes_marked_in(struct image *image)
{
    ARRAY(const char *) marks = {0};
    ARRAY(enum runtime_id) owners = {0};
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++) {
        for (const char *const *mark = runtime_registry[id]->marks; mark && *mark; mark++) {
            ARRAY_PUSH(marks, *mark);
            ARRAY_PUSH(owners, id);
        }
    }
    uint64_t found = find_marks(image->elf, marks.items, marks.count);
    runtime_set set = 0;
    for (size_t i = 0; i < owners.count; i++) {
        if (!(found >> i & 1))
            continue;
        set |= 1U << owners.items[i];
        image->has_generated_code |= runtime_registry[owners.items[i]]->has_generated_code_in_file;
    }
    ARRAY_FREE(marks);
    ARRAY_FREE(owners);
    return set;
}

static void show_refusal_once(struct runtimes *runtimes, const char *text)
{
    uint64_t hash = hash_bytes(text, strlen(text));
    ARRAY_EACH (shown, runtimes->refusals_shown)
        if (*shown == hash)
            return;
    if (runtimes->refusals_shown.count == MAX_REFUSALS_SHOWN)
        return;
    ARRAY_PUSH(runtimes->refusals_shown, hash);
    log_note("%s; its stacks will have " NATIVE_ONLY, text);
}

bool attachments_lack(const struct attachments *attachments, enum runtime_id id)
{
    return !attachments->each[id].is_attached && !attachments->each[id].refusal;
}

bool attachments_try(struct attachments *attachments, enum runtime_id id,
                     const struct runtime_file *file)
{
    assert(attachments_lack(attachments, id));
    struct attachment *attachment = &attachments->each[id];
    struct error error = {""};
    enum attach_result result = runtime_registry[id]->attach(
        attachments->runtimes->shared[id], &attachments->process, file, &attachment->state, &error);
    attachment->is_attached = result == ATTACH_DONE;
    if (result == ATTACH_TOO_EARLY) {
        attachment->retry_pause =
            MIN(attachment->retry_pause + attachment->retry_pause / 4 + FIRST_RETRY, LONGEST_RETRY);
        attachment->retry_at = attachments->process.now + attachment->retry_pause;
    } else if (result == ATTACH_UNSUPPORTED) {
        attachment->refusal = copy_string(error.text);
        show_refusal_once(attachments->runtimes, error.text);
    }
    return result != ATTACH_NOT_MINE;
}

bool attachments_take_retry(struct attachments *attachments, enum runtime_id id)
{
    struct attachment *attachment = &attachments->each[id];
    if (!attachment->retry_at || attachment->retry_at > attachments->process.now)
        return false;
    attachment->retry_at = 0;
    return true;
}

void attachments_detach(struct attachments *attachments)
{
    for (size_t id = 0; id < RUNTIME_COUNT; id++) {
        struct attachment *attachment = &attachments->each[id];
        if (attachment->is_attached)
            runtime_registry[id]->detach(attachment->state);
        free(attachment->refusal);
        *attachment = (struct attachment){0};
    }
}

void attachments_begin_sample(struct attachments *attachments)
{
    for (size_t id = 0; id < RUNTIME_COUNT; id++)
        if (attachments->each[id].is_attached || attachments->each[id].retry_at)
            attachments->runtimes->sampled_at[id] = attachments->process.now;
}

static void attach_those_without_a_file(struct attachments *attachments)
{
    for (size_t id = 0; id < RUNTIME_COUNT; id++)
        if (!runtime_registry[id]->recognizes && !runtime_registry[id]->marks &&
            attachments_lack(attachments, id))
            attachments_try(attachments, id, NULL);
}

void attachments_name(struct attachments *attachments, uint64_t address, struct frame *frame)
{
    attach_those_without_a_file(attachments);
    for (size_t id = 0; id < RUNTIME_COUNT; id++)
        if (attachments->each[id].is_attached && runtime_registry[id]->name &&
            runtime_registry[id]->name(attachments->each[id].state, address, frame))
            return;
}

enum generated_step attachments_step(const struct attachments *attachments,
                                     const struct memory *stack, struct walk *walk)
{
    enum generated_step step = GENERATED_UNKNOWN;
    for (size_t id = 0; step == GENERATED_UNKNOWN && id < RUNTIME_COUNT; id++)
        if (attachments->each[id].is_attached && runtime_registry[id]->step)
            step = runtime_registry[id]->step(attachments->each[id].state, stack, walk);
    return step;
}

enum added_frames attachments_finish(const struct attachments *attachments,
                                     const struct runtime_sample *sample)
{
    enum added_frames added = ADDED_FROM_SAMPLE;
    for (size_t id = 0; id < RUNTIME_COUNT; id++) {
        if (!attachments->each[id].is_attached || !runtime_registry[id]->finish)
            continue;
        enum added_frames own = runtime_registry[id]->finish(attachments->each[id].state, sample);
        added = MAX(added, own);
    }
    assert(sample->walk->count <= MAX_FRAMES);
    return added;
}

bool attachments_read_labels(struct attachments *attachments, const struct runtime_sample *sample,
                             struct thread_labels *labels)
{
    const struct runtime_process *process = &attachments->process;
    bool is_read = true;
    for (size_t id = 0; id < RUNTIME_COUNT; id++)
        if (attachments->each[id].is_attached && runtime_registry[id]->read_labels)
            is_read &=
                process->is_thread_stopped &&
                runtime_registry[id]->read_labels(attachments->each[id].state, sample, labels);
    if (thread_labels_are_empty(labels))
        return is_read || !attachments->has_shown_span;
    attachments->has_shown_span |= labels->trace_id[0] || labels->span_id[0];
    if (process->has_stayed_stopped(process->context, &sample->stack))
        return true;
    *labels = (struct thread_labels){.count = 0};
    return !attachments->has_shown_span;
}

void attachments_complete_names(const struct attachments *attachments)
{
    for (size_t id = 0; id < RUNTIME_COUNT; id++)
        if (attachments->each[id].is_attached && runtime_registry[id]->complete_names)
            runtime_registry[id]->complete_names(attachments->each[id].state);
}

void attachments_describe(struct attachments *attachments, struct buffer *out)
{
    attach_those_without_a_file(attachments);
    for (size_t id = 0; id < RUNTIME_COUNT; id++) {
        const struct attachment *attachment = &attachments->each[id];
        size_t before = out->size;
        if (attachment->is_attached)
            runtime_registry[id]->describe(attachment->state, out);
        else if (attachment->refusal)
            buffer_printf(out, "%s: " NATIVE_ONLY "; see support.md for what is supported",
                          attachment->refusal);
        else if (attachment->retry_at)
            buffer_printf(
                out, "a runtime that is starting, or whose memory may not be read: " NATIVE_ONLY
                     "; run as root");
        if (out->size > before)
            buffer_append(out, "\n", 1);
    }
}
