/* handicaps COMMAND...: measures how often inference is wrong. Each sample whose CFI leads to the
 * root is walked again without something that other hosts or programs lack. Prints a line for each
 * handicap: how many walks were whole and right, right but cut short, and wrong. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/differential/sampled_command.h"

enum handicap {
    NO_REGISTERS,
    NO_CFI,
    STALE_SP,
    HANDICAP_COUNT
};

static const char *const handicap_names[] = {"only SP and the pc", "no CFI in the leaf's file",
                                             "a stale SP in a system call"};

enum outcome {
    WHOLE,
    CUT_SHORT,
    WRONG,
    OUTCOME_COUNT
};

enum {
    MAX_COPY = 32 * KIB,
    THREAD_SLOTS = 64,
    TWIN_SLOTS = 1024,
    TWIN_IDS = 1 << 23,
};

/* What a thread's stack was when it was last interrupted in user mode. */
struct earlier_copy {
    pid_t tid;
    struct memory stack;
    uint8_t bytes[2 * MAX_COPY];
};

struct trials {
    struct tracker *tracker;
    struct walk truth, walk;
    struct earlier_copy earlier[THREAD_SLOTS];
    /* Images of the same files that find no CFI. */
    struct image twins[TWIN_SLOTS];
    struct code_range twin_code;
    const struct code_range *(*find_code)(void *context, uint64_t address);
    uint64_t counts[HANDICAP_COUNT][OUTCOME_COUNT];
};

static void judge(struct trials *trials, enum handicap handicap)
{
    const struct walk *walk = &trials->walk;
    const struct walk *truth = &trials->truth;
    size_t same = 0;
    while (same < MIN(walk->count, truth->count) &&
           frames_equal(walk->frames[same], truth->frames[same]))
        same++;
    bool is_whole = walk->end == WALK_ROOT;
    bool is_wrong = same < walk->count || (is_whole && same < truth->count);
    trials->counts[handicap][is_wrong ? WRONG : is_whole ? WHOLE : CUT_SHORT]++;
    if (is_wrong && same) {
        const struct frame *last = &walk->frames[same - 1];
        const struct module *module = modules_get(&trials->tracker->modules, last->file);
        fprintf(stderr, "%s: %s and wrong after frame %zu, at %s+%#" PRIx64 "\n",
                handicap_names[handicap], is_whole ? "whole" : "cut", same,
                module ? module->path : "?", last->address);
    }
}

static void walk_without_registers(struct trials *trials, const struct command_sample *sample)
{
    struct walk_position start = sample->start;
    start.registers.known &= ~start.machine->tracked_mask;
    walk_stack(&trials->tracker->unwinder, &start, &sample->stack, &trials->walk);
    judge(trials, NO_REGISTERS);
}

static const struct code_range *find_twin(void *context, uint64_t address)
{
    struct trials *trials = context;
    const struct code_range *code = trials->find_code(trials->tracker, address);
    if (!code || !code->image || code->file != trials->truth.frames[0].file)
        return code;
    struct image *twin = &trials->twins[code->image->id % TWIN_SLOTS];
    *twin = (struct image){.id = code->image->id + TWIN_IDS,
                           .machine = code->image->machine,
                           .elf = code->image->elf,
                           .entry = code->image->entry,
                           .is_go = code->image->is_go,
                           .has_read_eh_frame = true,
                           .has_read_debug_frame = true};
    trials->twin_code = *code;
    trials->twin_code.image = twin;
    return &trials->twin_code;
}

static void walk_without_cfi(struct trials *trials, const struct command_sample *sample)
{
    struct unwinder *unwinder = &trials->tracker->unwinder;
    trials->find_code = unwinder->find_code;
    unwinder->find_code = find_twin;
    unwinder->context = trials;
    walk_stack(unwinder, &sample->start, &sample->stack, &trials->walk);
    unwinder->find_code = trials->find_code;
    unwinder->context = trials->tracker;
    judge(trials, NO_CFI);
}

/* As RHEL 6 and 7 would have it: the copy starts at the last interrupt's SP. Below the true SP it
 * holds that interrupt's frames, all intact, which is the worst that a search can meet. */
static void walk_from_earlier_sp(struct trials *trials, const struct command_sample *sample,
                                 struct earlier_copy *earlier)
{
    const struct memory *now = &sample->stack;
    struct memory stack = earlier->stack;
    if (stack.address >= now->address) {
        struct cursor rest = cursor_at(now, stack.address);
        stack = (struct memory){stack.address, rest.at, rest.failed ? 0 : rest.left};
    } else if (now->address - stack.address <= stack.size) {
        memcpy(earlier->bytes + (now->address - stack.address), now->bytes, now->size);
        stack.size = now->address - stack.address + now->size;
    }
    struct walk_position start = sample->start;
    start.registers.known &= ~start.machine->tracked_mask;
    register_set(&start.registers, start.machine->sp, stack.address);
    walk_without_sp(&trials->tracker->unwinder, &start, &stack, &trials->walk);
    judge(trials, STALE_SP);
}

static bool is_in_system_call(const struct command_sample *sample)
{
    const unsigned rcx = 2; /* where SYSCALL leaves the return address */
    return sample->record->sample.is_in_kernel && !sample->start.machine->has_link_register &&
           sample->start.registers.value[rcx] == sample->start.registers.pc;
}

static void take_sample(void *context, struct tracker *tracker, const struct command_sample *sample)
{
    struct trials *trials = context;
    const pid_t tid = sample->record->tid;
    struct earlier_copy *earlier = &trials->earlier[(size_t)tid % THREAD_SLOTS];
    trials->tracker = tracker;
    walk_stack(&tracker->unwinder, &sample->start, &sample->stack, &trials->truth);
    if (trials->truth.end == WALK_ROOT && !trials->truth.is_inferred) {
        walk_without_registers(trials, sample);
        walk_without_cfi(trials, sample);
        if (is_in_system_call(sample) && earlier->tid == tid)
            walk_from_earlier_sp(trials, sample, earlier);
    }
    if (!is_in_system_call(sample)) {
        earlier->tid = tid;
        earlier->stack = (struct memory){sample->stack.address, earlier->bytes, sample->stack.size};
        memcpy(earlier->bytes, sample->stack.bytes, sample->stack.size);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    static struct trials trials;
    sample_command(argv + 1, (struct sample_visitor){&trials, take_sample});
    for (int handicap = 0; handicap < HANDICAP_COUNT; handicap++) {
        for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            printf("%" PRIu64 " ", trials.counts[handicap][outcome]);
        puts(handicap_names[handicap]);
    }
    return 0;
}
