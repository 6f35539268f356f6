/* Tells the oldflame profiler which span each thread is working for.
 *
 * Both calls are safe in any thread and after fork(), but not in a signal handler. They take no
 * lock, cannot fail, leave errno alone, and need no agent to be running. */
#ifndef OLDFLAME_SPAN_H
#define OLDFLAME_SPAN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The calling thread's samples carry these ids from now on. They are copied, and in the byte order
 * of W3C Trace Context. With a null or all-zero id, the samples carry none. */
void oldflame_span_enter(const uint8_t trace_id[16], const uint8_t span_id[8]);

/* Goes back to the span that the thread was in before the matching enter, if any. */
void oldflame_span_exit(void);

#ifdef __cplusplus
}
#endif

#endif
