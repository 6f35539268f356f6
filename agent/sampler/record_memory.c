/* Memory that was first touched in this window, and is resident at its end. Every page fault gives
 * its address, so the amount is exact. Only some give a stack, which their neighbours share: each
 * while the budget lasts, and at all times a few that are spread evenly.
 *
 * Where faults are too many to record, those few also stand for the pages between them. */
#include "agent/sampler/backoff.h"
#include "agent/sampler/growth.h"
#include "agent/sampler/members.h"
#include "compat/clock.h"

#define SWEEP_INTERVAL NS_PER_SECOND
#define LONGEST_CHECK_INTERVAL (40 * NS_PER_MS)
#define COST_OF_RECORD 500 /* nanoseconds */
#define REMEMBERED_STACKS 64
/* Samples of one stack that lie more periods apart than this are in different pieces of memory. */
#define LONGEST_GAP 6

/* Blocks for each check. */
enum {
    MOST_TOUCHED = 128,
    MOST_OTHERS = 16,
    /* Below this many, they can all wait for the window's end. */
    CROWD_OF_BLOCKS = 8192,
};

/* The last of a stack's evenly spread samples. */
struct sampled_fault {
    uint32_t node;
    pid_t pid;
    uint64_t page;
    uint64_t credit; /* pages that its samples stand for, and that are not yet marked */
    int64_t time;
};

struct memory_recorder {
    struct recorder base;
    struct growth growth;
    uint64_t stacks_taken;
    int64_t began, next_check, next_sweep;
    struct backoff backoff;
    struct sampled_fault last_faults[REMEMBERED_STACKS];
};

static void init(struct recorder *base)
{
    struct memory_recorder *recorder = (struct memory_recorder *)base;
    recorder->began = base->intake->tracker.now;
    backoff_init(&recorder->backoff, base);
}

static void free_recorder(struct recorder *base)
{
    growth_free(&((struct memory_recorder *)base)->growth);
}

static void touch_like(struct memory_recorder *recorder, const struct page_block *model,
                       uint64_t page, uint64_t time)
{
    const uint64_t size = (uint64_t)getpagesize();
    struct page_block *block =
        growth_block(&recorder->growth, model->grower->pid, model->tid, page * size);
    if (!block)
        return;
    block->second = model->second;
    block->label_set = model->label_set;
    block_touch(block, (unsigned)(page - block->address / size), time);
}

/* Memory is mostly first touched in order, so the faults that went unseen lie between two samples
 * of one stack. */
static void touch_since_last(struct memory_recorder *recorder, const struct page_block *block,
                             const struct perf_record *record, uint32_t node, uint64_t period)
{
    struct sampled_fault *last = &recorder->last_faults[node % REMEMBERED_STACKS];
    const uint64_t page = record->sample.addr / (uint64_t)getpagesize();
    const uint64_t low = MIN(page, last->page);
    const uint64_t gap = MAX(page, last->page) - low;
    if (last->node != node || last->pid != record->pid)
        *last = (struct sampled_fault){node, record->pid, page, LONGEST_GAP * period};
    last->credit = MIN(last->credit + period, 4 * LONGEST_GAP * period);
    bool has_pause = backoff_has_paused_since(&recorder->backoff, last->time);
    if (has_pause && page != last->page && gap <= MIN(LONGEST_GAP * period, last->credit)) {
        last->credit -= gap;
        for (uint64_t between = low + 1; between < low + gap; between++)
            touch_like(recorder, block, between, record->time);
    }
    last->page = page;
    last->time = intake_time_of(recorder->base.intake, record);
}

static void take(struct recorder *base, const struct ring *ring, const struct perf_record *record)
{
    struct memory_recorder *recorder = (struct memory_recorder *)base;
    struct intake *intake = base->intake;
    if (record->type != PERF_RECORD_SAMPLE)
        return;
    if (recorder_is_dense(base, ring))
        recorder_spend_dense(base);
    else if (ring->attr == &base->events->attr)
        backoff_spend(&recorder->backoff, COST_OF_RECORD);
    /* A page that is there already may fault too, as each does that is written after a fork. */
    if (record->sample.data_page_size)
        return;
    struct task *task = intake_task_of(intake, record);
    if (!task || !intake_admits(intake, task))
        return;
    struct page_block *block =
        growth_block(&recorder->growth, record->pid, task->tid, record->sample.addr);
    if (!block) {
        intake->window.tally.lost[LOSS_WINDOW_FULL]++;
        return;
    }
    unsigned page = (unsigned)((record->sample.addr - block->address) / (uint64_t)getpagesize());
    block->second = intake_second_at(intake, intake_time_of(intake, record));
    block->label_set = window_label_set_of(&intake->window, intake->tracker.modules.window, task);
    if (ring->attr == &base->events->attr) {
        block_touch(block, page, record->time);
        return;
    }
    struct stack_key stack = intake_stack_of(intake, task, record);
    stack.label_set =
        spans_refine(&intake->spans, &intake->window, stack.label_set, task, record->time, 0);
    stack.event = base->event;
    stack.second = block->second;
    if (backoff_was_paused_at(&recorder->backoff, intake_time_of(intake, record)))
        block_touch(block, page, record->time);
    if (!recorder_is_dense(base, ring))
        touch_since_last(recorder, block, record, stack.node, record->sample.period);
    block_add_stack(block, page, record->time, stack);
    recorder->stacks_taken++;
    intake->progress->held.samples++;
}

static void take_side_band(struct recorder *base, const struct perf_record *record)
{
    struct memory_recorder *recorder = (struct memory_recorder *)base;
    struct grower *grower = growth_find(&recorder->growth, record->pid);
    bool is_new_program = (record->type == PERF_RECORD_COMM && record->comm.is_exec) ||
                          (record->type == PERF_RECORD_FORK && record->pid == record->tid);
    if (grower && is_new_program)
        grower->is_void = true;
}

static void sweep(struct memory_recorder *recorder)
{
    const struct intake *intake = recorder->base.intake;
    ARRAY_EACH (each, recorder->growth.growers) {
        struct grower *grower = *each;
        if (!grower->ended_at && !task_exists(grower->pid))
            grower->ended_at = intake->tracker.now;
        grower->is_void |=
            grower->ended_at && !members_may_outlast(intake, grower->pid, grower->ended_at);
    }
    growth_sweep(&recorder->growth);
    recorder->next_sweep = intake->tracker.now + SWEEP_INTERVAL;
}

/* A target whose end will end the capture is checked as it goes, since nothing is left to ask then.
 */
static void after_drain(struct recorder *base)
{
    struct memory_recorder *recorder = (struct memory_recorder *)base;
    const struct intake *intake = base->intake;
    int64_t now = intake->tracker.now;
    recorder_pace_dense(base);
    backoff_pace(&recorder->backoff);
    if (now >= recorder->next_check &&
        (intake->target->given_count || recorder->growth.blocks.count > CROWD_OF_BLOCKS)) {
        growth_check(&recorder->growth, intake->tracker.access, MOST_TOUCHED, MOST_OTHERS);
        recorder->next_check = now + MIN((now - recorder->began) / 16, LONGEST_CHECK_INTERVAL);
    }
    if (now >= recorder->next_sweep)
        sweep(recorder);
}

static int64_t next_drain(const struct recorder *base)
{
    return backoff_next_drain(&((const struct memory_recorder *)base)->backoff);
}

static void settle(struct recorder *base)
{
    struct memory_recorder *recorder = (struct memory_recorder *)base;
    struct intake *intake = base->intake;
    growth_check(&recorder->growth, intake->tracker.access, SIZE_MAX, SIZE_MAX);
    ARRAY_EACH (each, recorder->growth.growers) {
        struct grower *grower = *each;
        grower->is_void |=
            grower->ended_at && !members_outlasts(intake, grower->pid, grower->ended_at);
    }
    intake->window.tally.surplus +=
        recorder->stacks_taken - growth_count(&recorder->growth, &intake->window, base->event);
    recorder->stacks_taken = 0;
    memset(recorder->last_faults, 0, sizeof recorder->last_faults);
    growth_free(&recorder->growth);
}

const struct recorder_ops memory_recorder = {.size = sizeof(struct memory_recorder),
                                             .init = init,
                                             .free = free_recorder,
                                             .take = take,
                                             .take_side_band = take_side_band,
                                             .after_drain = after_drain,
                                             .next_drain = next_drain,
                                             .settle = settle};
