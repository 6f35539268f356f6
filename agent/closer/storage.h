/* Where a finished window and its names are kept. The supervisor opens these for the workers. */
#pragma once

#include "agent/shipping/outbox.h"
#include "agent/symbolizer/symbolizer.h"

#define MAX_STORAGE_FOLDERS 16

struct storage {
    const char *output; /* the name given to -o, or NULL */
    struct outbox *outbox;
    struct symbolizer *symbolizer;
};

/* Lists the folders that a worker must keep open, and returns how many. */
static inline size_t storage_folders(const struct storage *storage,
                                     struct state_folder folders[MAX_STORAGE_FOLDERS])
{
    size_t count = outbox_folders(storage->outbox, folders);
    return count + symbolizer_folders(storage->symbolizer, folders + count);
}
