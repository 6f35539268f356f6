/* Memory that was first touched in this window, and is resident at its end. Every page fault gives
 * its address, so the amount is exact. Only some give a stack, which their neighbours share: each
 * while the budget lasts, and at all times a few that are spread evenly. */
#include "agent/sampler/growth.h"
#include "agent/sampler/members.h"
#include "compat/clock.h"

#define SWEEP_INTERVAL NS_PER_SECOND
#define LONGEST_CHECK_INTERVAL (40 * NS_PER_MS)

/* Blocks for each check. */
enum {
    MOST_TOUCHED = 128,
    MOST_OTHERS = 16,
    /* Below this many, they can all wait for the window's end. */
    CROWD_OF_BLOCKS = 8192,
};

struct memory_recorder {
    struct recorder base;
    struct growth growth;
    uint64_t stacks_taken;
    int64_t began, next_check, next_sweep;
};

static void init(struct recorder *base)
{
    ((struct memory_recorder *)base)->began = base->intake->tracker.now;
}

static void free_recorder(struct recorder *base)
{
    growth_free(&((struct memory_recorder *)base)->growth);
}

static void take(struct recorder *base, const struct ring *ring, const struct perf_record *record)
{
    struct memory_recorder *recorder = (struct memory_recorder *)base;
    struct intake *intake = base->intake;
    if (record->type != PERF_RECORD_SAMPLE)
        return;
    if (recorder_is_dense(base, ring))
        recorder_spend_dense(base);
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
        spans_refine(&intake->spans, &intake->window, stack.label_set, task, record->time);
    stack.event = base->event;
    stack.second = block->second;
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
    if (now >= recorder->next_check &&
        (intake->target->given_count || recorder->growth.blocks.count > CROWD_OF_BLOCKS)) {
        growth_check(&recorder->growth, intake->tracker.access, MOST_TOUCHED, MOST_OTHERS);
        recorder->next_check = now + MIN((now - recorder->began) / 16, LONGEST_CHECK_INTERVAL);
    }
    if (now >= recorder->next_sweep)
        sweep(recorder);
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
    growth_free(&recorder->growth);
}

const struct recorder_ops memory_recorder = {.size = sizeof(struct memory_recorder),
                                             .init = init,
                                             .free = free_recorder,
                                             .take = take,
                                             .take_side_band = take_side_band,
                                             .after_drain = after_drain,
                                             .settle = settle};
