/* The frames that a virtual thread has left on the heap. When it is resumed only its innermost
 * frames are copied back to its carrier's stack, and the outermost of those returns into a stub,
 * the return barrier. See share/runtime/continuationFreezeThaw.cpp. */
#pragma once

#include "runtimes/hotspot/objects.h"

#define CONTINUATION_CLASS "jdk.internal.vm.Continuation"

struct continuations {
    struct object_format format;
    uint64_t continuation_klass, chunk_klass;
    uint32_t tail;                                /* in a Continuation */
    uint32_t parent, size, sp, bottom, arguments; /* in a StackChunk, with one of the last two */
    uint32_t stack;                               /* which ends the object */
};

/* A copy of the part of a StackChunk that is in use, from the two words below its SP. */
struct stack_chunk {
    struct memory stack;
    uint64_t sp, end;
    uint64_t parent; /* the next one out, or 0 */
};

/* The innermost chunk of the object, or 0 if that is no Continuation. */
uint64_t continuation_tail(struct continuations *known, const struct jvm_changes *changes,
                           uint64_t address);

#define MAX_CHUNK_SIZE (256 * KIB)

/* Of a larger one, `room` gets only the innermost frames. */
bool stack_chunk_read(struct continuations *known, struct jvm_changes *changes, uint64_t address,
                      uint8_t room[MAX_CHUNK_SIZE], struct stack_chunk *chunk);
