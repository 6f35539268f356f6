#include "agent/runtimes/hotspot/interpreter.h"

#include "agent/runtimes/hotspot/instructions.h"
#include "compat/text.h"

enum {
    MAX_CODELETS = 1024,
    MAX_SPANS = 1024,
    MAX_INSTRUCTIONS_TO_JUMP = 6,
};

/* pop rax; lea r14, [rsp + rcx * 8 - 8]. The locals are then pushed where the address was. */
#define TAKES_RETURN_ADDRESS "\x58\x4c\x8d\x74\xcc\xf8"
/* push rax; push rbp; mov rbp, rsp; push r13 */
#define BUILDS_FRAME "\x50\x55\x48\x8b\xec\x41\x55"

static uint8_t dwarf_number(unsigned hardware_number)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return hardware_number < COUNT_OF(numbers) ? numbers[hardware_number]
                                               : (uint8_t)hardware_number;
}

static void add_span(struct interpreter *interpreter, struct frameless_span span)
{
    if (span.start < span.end && interpreter->spans.count < MAX_SPANS)
        ARRAY_PUSH(interpreter->spans, span);
}

static uint64_t find(const struct memory *code, uint64_t from, uint64_t end, const char *bytes)
{
    struct cursor rest = cursor_at(code, from);
    const uint8_t *found =
        rest.failed || from >= end
            ? NULL
            : memmem(rest.at, LESSER(rest.left, end - from), bytes, strlen(bytes));
    return found ? from + (uint64_t)(found - rest.at) : end;
}

/* Callers leave their SP in R13. The entries of intrinsics, such as Math.sin, build no frame. */
static void map_entry(struct interpreter *interpreter, const struct memory *code, uint64_t start,
                      uint64_t end)
{
    uint64_t builds = find(code, start, end, BUILDS_FRAME);
    uint64_t takes = find(code, start, builds, TAKES_RETURN_ADDRESS);
    const struct {
        uint64_t end;
        struct exit exit;
    } steps[] = {
        {takes + 1, exit_without_frame(0)},
        {builds + 1, exit_by_register(RAX)},
        {builds + 2, exit_without_frame(0)},
        {builds + 5, exit_without_frame(1)},
    };
    for (size_t i = 0; i < COUNT_OF(steps); start = steps[i++].end)
        add_span(interpreter, (struct frameless_span){start, LESSER(steps[i].end, end),
                                                      with_sp_in(R13, steps[i].exit), true});
}

/* A return is `leave; pop A; mov rsp, B`, and soon after that `jmp A`. */
static void map_return(struct interpreter *interpreter, const struct memory *code, uint64_t pc)
{
    struct instruction pop = instruction_at(code, pc);
    struct instruction move = instruction_at(code, pop.next);
    if ((pop.fields.opcode & ~7U) != 0x58 || move.fields.opcode != 0x8b || move.fields.has_memory ||
        move.fields.reg != X86_SP)
        return;
    uint8_t sp = dwarf_number(move.fields.base);
    struct exit popped = exit_by_register(dwarf_number(pop.fields.opcode_register));
    uint64_t end = move.next;
    for (int count = 0; count < MAX_INSTRUCTIONS_TO_JUMP; count++) {
        struct instruction it = instruction_at(code, end);
        end = GREATER(end, it.next);
        if (it.flow != FLOW_GOES_ON && it.flow != FLOW_BRANCHES)
            break;
    }
    add_span(interpreter,
             (struct frameless_span){pc, pop.next, with_sp_in(sp, exit_without_frame(0)), false});
    add_span(interpreter,
             (struct frameless_span){pop.next, move.next, with_sp_in(sp, popped), false});
    add_span(interpreter, (struct frameless_span){move.next, end, popped, false});
}

static int compare_spans(const void *a, const void *b)
{
    return COMPARE(((const struct frameless_span *)a)->start,
                   ((const struct frameless_span *)b)->start);
}

void interpreter_map(struct interpreter *interpreter, struct blobs *blobs, struct blob *blob)
{
    const struct host_process *host = blobs->changes->host;
    const struct layout *layout = blobs->changes->layout;
    struct memory code = blobs_bytes(blobs, blob);
    uint64_t queue = read_word(host, layout->statics.interpreter);
    uint64_t codelet = read_word(host, queue + layout->queue.buffer);
    uint64_t end = codelet + (uint32_t)read_word(host, queue + layout->queue.end);
    interpreter->start = blob->code;
    interpreter->end = blob->end;
    for (int count = 0; count < MAX_CODELETS && codelet < end; count++) {
        uint64_t next = codelet + memory_value(&code, codelet + layout->codelet.size, 4);
        if (next == codelet)
            break;
        char description[32];
        read_text(host, memory_value(&code, codelet + layout->codelet.description, WORD),
                  description, sizeof description);
        if (text_after(description, "method entry point"))
            map_entry(interpreter, &code, codelet, next);
        codelet = next;
    }
    for (uint64_t pc = blob->code; (pc = find(&code, pc, blob->end, LEAVE)) < blob->end;)
        map_return(interpreter, &code, ++pc);
    ARRAY_SORT(interpreter->spans, compare_spans);
}

static int compare_with_span(const void *pc, const void *item)
{
    const struct frameless_span *span = item;
    return *(const uint64_t *)pc < span->start ? -1 : *(const uint64_t *)pc >= span->end;
}

const struct frameless_span *interpreter_span(const struct interpreter *interpreter, uint64_t pc)
{
    return interpreter->spans.count
               ? bsearch(&pc, interpreter->spans.items, interpreter->spans.count,
                         sizeof *interpreter->spans.items, compare_with_span)
               : NULL;
}
