#include "agent/runtimes/runtimes.h"

#include "compat/clock.h"
#include "compat/log.h"
#include "compat/text.h"

#define FIRST_RETRY (5 * NS_PER_MS)
#define LONGEST_RETRY (10 * NS_PER_SECOND)
/* Waking for samples costs nothing while there are none, so a short lull need not end it. */
#define HURRY_TIME (30 * NS_PER_SECOND)
/* The scheduler lets a woken task in at once, or else at a tick that is far further off. */
#define PREEMPTION_TIME (NS_PER_MS / 4)
#define IDLE_LIFETIME (300 * NS_PER_SECOND)

enum {
    MAX_HOSTED = 512,
    MAX_COMPLAINTS = 32,
};

/* Where two claim an address, the earlier wins. */
static const struct runtime *const known[] = {
    &hotspot_runtime,
    &cpython_runtime,
    &jit_runtime,
};

struct attachment {
    void *state;
    bool is_attached;
    int64_t retry_at, retry_pause; /* `retry_at` is 0 unless the runtime was still starting */
    char *refusal;
};

/* A process that has, or may have, a runtime. */
struct hosted {
    struct host_process host;
    struct process *process;
    struct runtimes *owner;
    size_t position;
    struct attachment attachments[MAX_RUNTIMES];
};

void runtimes_forget(struct process *process)
{
    struct hosted *hosted = process->hosted;
    process->hosted = NULL;
    process->files_seen = 0;
    if (!hosted)
        return;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (hosted->attachments[i].is_attached)
            known[i]->detach(hosted->attachments[i].state);
        free(hosted->attachments[i].refusal);
    }
    struct runtimes *runtimes = hosted->owner;
    runtimes->tracker->modules.descriptors_left += hosted->host.memory.fd >= 0;
    memory_reader_close(&hosted->host.memory);
    struct hosted *last = runtimes->hosted.items[--runtimes->hosted.count];
    runtimes->hosted.items[last->position = hosted->position] = last;
    free(hosted);
}

static bool runs_same_program(const struct host_process *host, const struct space *before)
{
    uint64_t mapped = 0;
    ARRAY_EACH (old, before->mappings) {
        if (!old->file)
            continue;
        const struct mapping *now = space_find(host->process->space, old->code.start);
        if (!now || !now->file || now->file->inode != old->file->inode)
            return false;
        mapped = mapped ? mapped : old->code.start;
    }
    /* Without address randomization a new program can look the same, but our descriptor is tied to
     * the memory of the old one. */
    char byte;
    return mapped && (host->memory.fd < 0 || host_read(host, mapped, &byte, sizeof byte));
}

void runtimes_recheck(struct process *process, const struct space *before)
{
    process->files_seen = 0;
    if (process->hosted && !runs_same_program(&process->hosted->host, before))
        runtimes_forget(process);
}

static void forget_idlest(struct runtimes *runtimes)
{
    const struct hosted *idlest = runtimes->hosted.items[0];
    ARRAY_EACH (hosted, runtimes->hosted)
        if ((*hosted)->host.now < idlest->host.now)
            idlest = *hosted;
    runtimes_forget(idlest->process);
}

static struct hosted *selected(struct runtimes *runtimes)
{
    struct tracker *tracker = runtimes->tracker;
    struct process *process = tracker->walked->process;
    if (!process->hosted) {
        if (runtimes->hosted.count == MAX_HOSTED)
            forget_idlest(runtimes);
        process->hosted = NEW(struct hosted);
        *process->hosted = (struct hosted){
            .host = {.pid = process->pid,
                     .memory = {.access = tracker->access, .fd = -1},
                     .names = &runtimes->names,
                     .unwinder = &tracker->unwinder,
                     .descriptors_left = &tracker->modules.descriptors_left,
                     .process = process},
            .process = process,
            .owner = runtimes,
            .position = runtimes->hosted.count,
        };
        ARRAY_PUSH(runtimes->hosted, process->hosted);
    }
    struct host_process *host = &process->hosted->host;
    host->tid = host->memory.tid = tracker->walked->tid;
    host->now = tracker->now;
    return process->hosted;
}

/* Without a descriptor, reads go through the opener. */
static void open_memory(struct tracker *tracker, struct host_process *host)
{
    if (host->memory.fd >= 0 || !tracker->modules.descriptors_left)
        return;
    host->memory = memory_reader_open(tracker->access, host->tid);
    tracker->modules.descriptors_left -= host->memory.fd >= 0;
}

static void complain_once(struct runtimes *runtimes, const char *text)
{
    uint64_t hash = hash_bytes(text, strlen(text));
    ARRAY_EACH (shown, runtimes->complaints)
        if (*shown == hash)
            return;
    if (runtimes->complaints.count == MAX_COMPLAINTS)
        return;
    ARRAY_PUSH(runtimes->complaints, hash);
    log_note("%s; its stacks will have " NATIVE_ONLY, text);
}

static enum attach_result attach(struct hosted *hosted, size_t which,
                                 const struct runtime_file *file)
{
    struct attachment *attachment = &hosted->attachments[which];
    struct error error = {""};
    enum attach_result result =
        known[which]->attach(&hosted->host, file, &attachment->state, &error);
    attachment->is_attached = result == ATTACH_DONE;
    if (result == ATTACH_TOO_EARLY) {
        attachment->retry_pause = LESSER(
            attachment->retry_pause + attachment->retry_pause / 4 + FIRST_RETRY, LONGEST_RETRY);
        attachment->retry_at = hosted->host.now + attachment->retry_pause;
    } else if (result == ATTACH_UNSUPPORTED) {
        attachment->refusal = copy_string(error.text);
        complain_once(hosted->owner, error.text);
    }
    return result;
}

static bool is_settled(const struct hosted *hosted, size_t which)
{
    return hosted && (hosted->attachments[which].is_attached || hosted->attachments[which].refusal);
}

static void look_for(struct runtimes *runtimes, size_t which)
{
    struct tracker *tracker = runtimes->tracker;
    const struct process *process = tracker->walked->process;
    if (!known[which]->recognizes || is_settled(process->hosted, which))
        return;
    ARRAY_EACH (mapping, process->space->mappings) {
        if (!mapping->file || !known[which]->recognizes(path_basename(mapping->file->path)))
            continue;
        const struct code_range *code = tracker->unwinder.find_code(tracker, mapping->code.start);
        if (!code || !code->image)
            continue;
        struct runtime_file file = {modules_get(&tracker->modules, code->file), code->bias,
                                    code->start};
        struct hosted *hosted = selected(runtimes);
        open_memory(tracker, &hosted->host);
        if (attach(hosted, which, &file) != ATTACH_NOT_MINE)
            return;
    }
}

static void note_urgency(struct runtimes *runtimes, struct host_process *host)
{
    const struct rings *rings = runtimes->tracker->rings;
    if (rings->by_time.count == 0)
        return;
    while (runtimes->urgency.count < rings->all.count)
        ARRAY_PUSH(runtimes->urgency, (struct urgency){0});
    struct urgency *urgency = &runtimes->urgency.items[rings->by_time.items[0] - rings->all.items];
    /* On a kernel with another clock, the sample can only be dated by its arrival. */
    urgency->sampled_at = rings->attr.flags & ATTR_USE_CLOCKID ? host->taken_at : host->now;
    host->is_waiting = urgency->is_awaited && host->now - host->taken_at < PREEMPTION_TIME;
    if (!urgency->is_awaited)
        return;
    int64_t wait = host->now - urgency->sampled_at;
    runtimes->awaited++;
    runtimes->awaited_in_vain += wait >= PREEMPTION_TIME;
    runtimes->longest_wait = GREATER(runtimes->longest_wait, wait);
}

void runtimes_enter(struct runtimes *runtimes, uint64_t record_time)
{
    if (!runtimes->tracker)
        return;
    struct process *process = runtimes->tracker->walked->process;
    if (process->files_seen != process->space->files_mapped) {
        process->files_seen = process->space->files_mapped;
        for (size_t i = 0; i < COUNT_OF(known); i++)
            look_for(runtimes, i);
    }
    if (!process->hosted)
        return;
    struct hosted *hosted = selected(runtimes);
    const struct tracker *tracker = runtimes->tracker;
    hosted->host.taken_at =
        tracker->rings->attr.flags & ATTR_USE_CLOCKID ? (int64_t)record_time : tracker->last_drain;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        struct attachment *attachment = &hosted->attachments[i];
        if (attachment->retry_at && attachment->retry_at <= hosted->host.now) {
            attachment->retry_at = 0;
            look_for(runtimes, i);
        }
        if (attachment->is_attached || attachment->retry_at)
            runtimes->sampled_at[i] = hosted->host.now;
        if (attachment->is_attached && known[i]->max_delay == DELAY_NONE)
            note_urgency(runtimes, &hosted->host);
    }
}

static struct hosted *meet_generated_code(struct runtimes *runtimes)
{
    struct hosted *hosted = selected(runtimes);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (!known[i]->recognizes && !is_settled(hosted, i))
            attach(hosted, i, NULL);
    return hosted;
}

static void name_generated(void *context, uint64_t address, struct frame *frame)
{
    const struct attachment *attachments = meet_generated_code(context)->attachments;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (attachments[i].is_attached && known[i]->name &&
            known[i]->name(attachments[i].state, address, frame))
            return;
}

static enum generated_step step_generated(void *context, const struct memory *stack,
                                          struct walk *walk)
{
    const struct runtimes *runtimes = context;
    const struct hosted *hosted = runtimes->tracker->walked->process->hosted;
    enum generated_step step = GENERATED_UNKNOWN;
    for (size_t i = 0; hosted && step == GENERATED_UNKNOWN && i < COUNT_OF(known); i++)
        if (hosted->attachments[i].is_attached && known[i]->step)
            step = known[i]->step(hosted->attachments[i].state, stack, walk);
    return step;
}

bool runtimes_finish(struct runtimes *runtimes, const struct runtime_sample *sample)
{
    const struct attachment *attachments = selected(runtimes)->attachments;
    bool is_inferred = false;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (attachments[i].is_attached && known[i]->finish)
            is_inferred |= known[i]->finish(attachments[i].state, sample);
    return is_inferred;
}

int64_t runtimes_max_delay(const struct runtimes *runtimes)
{
    int64_t delay = NEVER;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i]->max_delay && runtimes->sampled_at[i] &&
            runtimes->tracker->now - runtimes->sampled_at[i] < HURRY_TIME)
            delay = LESSER(delay, known[i]->max_delay);
    return delay;
}

void runtimes_settle(struct runtimes *runtimes)
{
    ARRAY_EACH (hosted, runtimes->hosted)
        for (size_t i = 0; i < COUNT_OF(known); i++)
            if ((*hosted)->attachments[i].is_attached && known[i]->settle)
                known[i]->settle((*hosted)->attachments[i].state);
}

void runtimes_next_window(struct runtimes *runtimes)
{
    frame_names_next_window(&runtimes->names);
    for (size_t i = runtimes->hosted.count; i-- > 0;)
        if (runtimes->tracker->now - runtimes->hosted.items[i]->host.now > IDLE_LIFETIME)
            runtimes_forget(runtimes->hosted.items[i]->process);
}

void runtimes_describe(struct runtimes *runtimes, struct buffer *out)
{
    runtimes_enter(runtimes, 0);
    const struct attachment *attachments = meet_generated_code(runtimes)->attachments;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        size_t before = out->size;
        if (attachments[i].is_attached)
            known[i]->describe(attachments[i].state, out);
        else if (attachments[i].refusal)
            buffer_printf(out, "%s: " NATIVE_ONLY "; see runtimes.md for what is supported",
                          attachments[i].refusal);
        else if (attachments[i].retry_at)
            buffer_printf(
                out, "a runtime that is starting, or whose memory may not be read: " NATIVE_ONLY
                     "; run as root");
        if (out->size > before)
            buffer_append(out, "\n", 1);
    }
}

void runtimes_init(struct runtimes *runtimes, struct tracker *tracker)
{
    *runtimes =
        (struct runtimes){.tracker = tracker, .hooks = {name_generated, step_generated, runtimes}};
    tracker->unwinder.generated = &runtimes->hooks;
}

void runtimes_free(struct runtimes *runtimes)
{
    frame_names_free(&runtimes->names);
    ARRAY_FREE(runtimes->hosted);
    ARRAY_FREE(runtimes->complaints);
    ARRAY_FREE(runtimes->urgency);
}
