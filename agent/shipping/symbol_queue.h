/* Symbol files that wait for upload. BUILDID.v1.elf stays until every backend has left an empty
 * BUILDID@DESTINATION.v1.done, which is also how later runs know not to send it. */
#pragma once

#include "agent/shipping/outbox_parts.h"

struct build_id {
    char hex[129];
};

typedef ARRAY(struct build_id) build_id_list;

/* Appends the queued files that this backend has not dealt with. Free the array. */
void symbol_queue_list(const struct outbox *outbox, size_t backend, build_id_list *out);
/* Returns a descriptor, or -1. */
int symbol_queue_open(const struct outbox *outbox, const char *build_id);
/* The backend has the file, or has refused it. */
void symbol_queue_settle(const struct outbox *outbox, size_t backend, const char *build_id);
