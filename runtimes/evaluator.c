#include "runtimes/evaluator.h"

#include <elf.h>

#include "compat/array.h"
#include "runtimes/names.h"

#define MAX_EVALUATOR_SIZE MIB
#define MAX_COLD_GAP (4 * KIB)
#define LEAST_COLD_JUMPS 8
#define MAX_CALL_SIZE (4 * KIB)

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static struct code_span cfi_row_at(struct image *image, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *frame = image_frame(image, address);
    Dwarf_Addr start = address;
    Dwarf_Addr end = address;
    if (frame)
        dwarf_frame_info(frame, &start, &end, NULL);
    return (struct code_span){start, end};
}

/* No exported symbol covers the cold part, but the hot part's conditional jumps cluster in it. On
 * x86 they are 0f 8x and a 32-bit distance. */
static struct code_span find_cold_part(struct image *image, struct code_span hot)
{
    enum {
        JUMP_SIZE = 6
    };
    struct memory code = image_code(image, hot.start);
    ARRAY(uint64_t) targets = {0};
    uint64_t bytes;
    for (uint64_t at = hot.start; at < hot.end && memory_read(&code, at, JUMP_SIZE, &bytes); at++) {
        uint64_t target = at + JUMP_SIZE + (uint64_t)(int32_t)(bytes >> 16);
        if ((bytes & 0xf0ff) == 0x800f && target - code.address < code.size &&
            (target < hot.start || target >= hot.end))
            ARRAY_PUSH(targets, target);
    }
    ARRAY_SORT(targets, compare_addresses);
    struct code_span cluster = {0};
    size_t most = LEAST_COLD_JUMPS - 1;
    for (size_t first = 0, last = 0; last < targets.count; last++) {
        if (last > 0 && targets.items[last] - targets.items[last - 1] > MAX_COLD_GAP)
            first = last;
        if (last - first + 1 > most) {
            most = last - first + 1;
            cluster = (struct code_span){targets.items[first], targets.items[last]};
        }
    }
    ARRAY_FREE(targets);
    if (!cluster.start)
        return cluster;
    return (struct code_span){cfi_row_at(image, cluster.start).start,
                              cfi_row_at(image, cluster.end).end};
}

struct evaluator_code evaluator_locate(const struct runtime_file *file,
                                       struct runtime_symbol symbol)
{
    uint64_t start = symbol.address - file->bias;
    struct evaluator_code evaluator = {
        .hot = {start, start + MIN(symbol.size, MAX_EVALUATOR_SIZE)}};
    if (file->image->machine->elf_machine == EM_X86_64)
        evaluator.cold = find_cold_part(file->image, evaluator.hot);
    return evaluator;
}

static bool span_covers(struct code_span span, uint64_t address)
{
    return address >= span.start && address < span.end;
}

bool evaluator_call_holds(const struct evaluator_call *call, uint64_t word)
{
    for (size_t i = 0; i < call->word_count; i++)
        if (call->words[i] == word)
            return true;
    return false;
}

struct call_search {
    const struct evaluator_code *evaluator;
    uint64_t bias;
    const struct memory *stack;
    struct evaluator_calls *calls;
    struct evaluator_call *open; /* the call whose frame's end the next position will tell */
};

static void add_word(struct call_search *search, uint64_t word)
{
    struct evaluator_calls *calls = search->calls;
    /* Only forged signal frames, by leading over the same bytes again, could fill it. */
    if (calls->word_count == COUNT_OF(calls->words))
        return;
    calls->words[calls->word_count++] = word;
    search->open->word_count++;
}

static void open_call(struct call_search *search, const struct walk *walk)
{
    struct evaluator_calls *calls = search->calls;
    const struct registers *registers = &walk->position.registers;
    const struct machine *machine = walk->position.machine;
    search->open = &calls->items[calls->count];
    *search->open = (struct evaluator_call){
        .frame = (uint32_t)walk->count - 1,
        .sp = registers->value[machine->sp],
        .words = calls->words + calls->word_count,
        .lacks_registers = (machine->tracked_mask & ~registers->known) != 0,
    };
    for (unsigned number = 0; number < machine->register_count; number++)
        add_word(search, register_is_known(registers, number) ? registers->value[number] : 0);
    search->open->register_count = search->open->word_count;
}

/* The top of a frame holds its caller's registers, which say nothing of this call. */
static void close_call(struct call_search *search, const struct walk_position *caller)
{
    struct evaluator_call *call = search->open;
    uint64_t size = caller->registers.value[caller->machine->sp] - call->sp;
    call->frame_end = call->sp + MIN(size, MAX_CALL_SIZE);
    uint64_t word;
    uint64_t saved = (caller->machine->tracked_count + 1) * sizeof word;
    for (uint64_t at = call->sp;
         at + saved < call->frame_end && memory_read(search->stack, at, sizeof word, &word);
         at += sizeof word)
        add_word(search, word);
    search->calls->count++;
    search->open = NULL;
}

static bool is_generated(struct frame frame)
{
    return frame.file == FILE_ANONYMOUS || frame.file == FIRST_RUNTIME_FILE + RUNTIME_JIT;
}

static bool is_evaluating(const struct call_search *search, const struct walk *walk)
{
    const struct evaluator_code *evaluator = search->evaluator;
    const struct walk_position *at = &walk->position;
    const struct frame *own = &walk->frames[walk->count - 1];
    const uint64_t address = at->registers.pc - at->is_return_address - search->bias;
    const bool is_inside =
        span_covers(evaluator->hot, address) || span_covers(evaluator->cold, address);
    if (!evaluator->calls_jit)
        return is_inside;
    /* If it has called generated code, by way of one helper at most, that stands for both. */
    if (walk->count > 1 && is_generated(own[-1]))
        return false;
    return is_generated(*own) || (is_inside && !(walk->count > 2 && is_generated(own[-2])));
}

static bool visit_position(void *context, const struct walk *walk)
{
    struct call_search *search = context;
    bool is_evaluator = is_evaluating(search, walk);
    if (search->open)
        close_call(search, &walk->position);
    if (is_evaluator && search->calls->count < MAX_FRAMES)
        open_call(search, walk);
    return true;
}

/* A call at the very end of the walk stays open, and so is left out. */
void evaluator_find_calls(const struct evaluator_code *evaluator, uint64_t bias,
                          struct unwinder *unwinder, const struct walk_position *start,
                          const struct memory *stack, struct evaluator_calls *calls)
{
    struct call_search search = {evaluator, bias, stack, calls, NULL};
    calls->count = calls->word_count = 0;
    walk_retrace(unwinder, start, stack, &calls->walk, visit_position, &search);
}
