/* Publishes a thread's span as a tracer does: Elastic's record with ELASTIC, else OpenTelemetry's.
 * With BULKY, its variables do not fit in what the loader keeps spare for late libraries. */
#include <stdint.h>
#include <string.h>

#ifdef ELASTIC
#define VARIABLE elastic_apm_profiling_correlation_tls_v1
struct record {
    uint16_t version;
    uint8_t valid, has_trace, flags, trace_id[16], span_id[8], transaction_id[8];
};
#else
#define VARIABLE otel_thread_ctx_v1
struct record {
    uint8_t trace_id[16], span_id[8], valid, flags;
    uint16_t size_of_attributes;
};
#endif

__thread void *VARIABLE;
static __thread struct record record;
#ifdef BULKY
__thread char bulk[1 << 16];
#endif

/* 0 stands for none, and leaves the last ids in place. */
void set_span(unsigned span);
void set_span(unsigned span)
{
    record.valid = 0;
    __sync_synchronize();
    for (int i = 0; span && i < 2; i++) {
        record.span_id[7 - i] = (uint8_t)(span >> 8 * i);
        record.trace_id[15 - i] = (uint8_t)((span + 6) >> 8 * i);
    }
    __sync_synchronize();
#ifdef ELASTIC
    record.has_trace = span != 0;
    __sync_synchronize();
    record.valid = 1;
#else
    record.valid = span != 0;
#endif
    VARIABLE = &record;
}
