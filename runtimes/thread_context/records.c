/* The records in which tracers publish each thread's span: OpenTelemetry's (OTEP 4947) and
 * Elastic's (universal-profiling-integration.md). A thread-local variable points to either. */
#include "compat/text.h"
#include "runtimes/thread_context/tls.h"

#define OTEL_VARIABLE "otel_thread_ctx_v1"
#define ELASTIC_VARIABLE "elastic_apm_profiling_correlation_tls_v1"

static const struct record_format {
    const char *variable, *description;
    uint8_t valid, has_trace, trace_id, span_id, size;
} formats[] = {
    {OTEL_VARIABLE, "OpenTelemetry's thread context", .valid = 24, .has_trace = 24, .trace_id = 0,
     .span_id = 16, .size = 25},
    {ELASTIC_VARIABLE, "Elastic's correlation record", .valid = 2, .has_trace = 3, .trace_id = 5,
     .span_id = 21, .size = 29},
};

struct thread_context {
    struct runtime_process *process;
    const struct record_format *format;
    struct tls_variable variable;
};

static void *create(void)
{
    return NULL;
}

/* No sample need ever pass through this one. */
static bool recognizes(const char *file_name)
{
    return text_after(file_name, "elastic-jvmti-linux-");
}

static enum attach_result attach(void *shared, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    (void)shared;
    (void)error;
    struct thread_context found = {process};
    for (found.format = formats; found.format < formats + COUNT_OF(formats); found.format++) {
        if (tls_find_variable(file, found.format->variable, &found.variable)) {
            struct thread_context *context = *state = NEW(struct thread_context);
            *context = found;
            return ATTACH_DONE;
        }
    }
    return ATTACH_NOT_MINE;
}

static void describe(void *state, struct buffer *out)
{
    buffer_printf(out, "spans from %s", ((struct thread_context *)state)->format->description);
}

static bool read_labels(void *state, const struct runtime_sample *sample,
                        struct thread_labels *labels)
{
    (void)sample;
    const struct thread_context *context = state;
    const struct runtime_process *process = context->process;
    const struct record_format *format = context->format;
    const uint64_t thread_pointer = tls_thread_pointer(process);
    if (!thread_pointer)
        return false;
    const uint64_t variable = tls_address(process, &context->variable, thread_pointer);
    const uint64_t address = variable ? remote_word(process, variable) : 0;
    struct remote_object record;
    if (address && remote_object_read(process, address, format->size, &record) &&
        record.bytes[format->valid] && record.bytes[format->has_trace] == 1)
        thread_labels_set_ids(labels, record.bytes + format->trace_id,
                              record.bytes + format->span_id);
    return true;
}

const struct runtime thread_context_runtime = {
    .needs_stopped_thread = true,
    .create = create,
    .destroy = free,
    .recognizes = recognizes,
    .marks = (const char *const[]){OTEL_VARIABLE, ELASTIC_VARIABLE, NULL},
    .attach = attach,
    .detach = free,
    .describe = describe,
    .read_labels = read_labels,
};
