#include "runtimes/hotspot/interpreter.h"

#include <string.h>

#define MAX_CODELETS 1024

static int compare_spans(const void *a, const void *b)
{
    return COMPARE(((const struct frameless_span *)a)->start,
                   ((const struct frameless_span *)b)->start);
}

/* Its code is a queue of codelets, each with a description: see InterpreterCodelet in
 * share/interpreter/interpreter.hpp. */
void interpreter_map(struct template_interpreter *interpreter, struct code_blobs *blobs,
                     struct code_blob *blob)
{
    const struct runtime_process *process = blobs->changes->process;
    const struct jvm_layout *layout = blobs->changes->layout;
    struct memory code = blobs_bytes(blobs, blob);
    uint64_t queue = remote_word(process, layout->statics.interpreter);
    uint64_t codelet = remote_word(process, queue + layout->queue.buffer);
    uint64_t end = codelet + (uint32_t)remote_word(process, queue + layout->queue.end);
    interpreter->start = blob->code;
    interpreter->end = blob->end;
    for (int count = 0; count < MAX_CODELETS && codelet < end; count++) {
        uint64_t next = codelet + memory_value(&code, codelet + layout->codelet.size, 4);
        if (next == codelet)
            break;
        char description[32];
        remote_string(process,
                      memory_value(&code, codelet + layout->codelet.description, WORD_SIZE),
                      description, sizeof description);
        /* From JDK 21, some have "native" in front. */
        if (strstr(description, "method entry point"))
            layout->machine->find_entry_spans(&code, codelet, next, &interpreter->spans);
        codelet = next;
    }
    layout->machine->find_return_spans(&code, blob->code, blob->end, &interpreter->spans);
    ARRAY_SORT(interpreter->spans, compare_spans);
}

static int compare_with_span(const void *pc, const void *item)
{
    const struct frameless_span *span = item;
    return *(const uint64_t *)pc < span->start ? -1 : *(const uint64_t *)pc >= span->end;
}

const struct frameless_span *interpreter_span(const struct template_interpreter *interpreter,
                                              uint64_t pc)
{
    return interpreter->spans.count
               ? bsearch(&pc, interpreter->spans.items, interpreter->spans.count,
                         sizeof *interpreter->spans.items, compare_with_span)
               : NULL;
}
