/* Reads one process's libheap/layout.h. The process can write anything there at any time. */
#pragma once

#include "agent/privilege/access.h"
#include "libheap/layout.h"

struct heap_reader {
    struct memory_reader source;
    uint64_t base;             /* of the log in the source */
    struct heap_header header; /* as last read */
    uint64_t tail;             /* the position of the next sample */
    bool was_overrun;
};

struct heap_sample_copy {
    struct heap_sample sample;
    uint8_t stack[HEAP_MAX_STACK];
};

/* Finds the log of a process. With `holds_file`, it stays readable after the process has gone. */
bool heap_reader_open(struct heap_reader *reader, struct access *access, pid_t pid,
                      bool holds_file);
void heap_reader_close(struct heap_reader *reader);

/* False once the log is gone. */
bool heap_reader_refresh(struct heap_reader *reader);
/* The next sample that the last refresh showed, if it is older than `until` by the process's clock.
 */
bool heap_reader_next(struct heap_reader *reader, int64_t until, struct heap_sample_copy *copy);
bool heap_reader_slots(const struct heap_reader *reader, struct heap_slot slots[HEAP_SLOTS]);
