/* Code that a program has copied to anonymous memory or to a file of huge pages, and put back at
 * its old address. Its place only suggests the file: a JIT may use the addresses of a library that
 * was unloaded. So the bytes are compared. */
#pragma once

#include "agent/tracking/address_space.h"

/* For a mapping that is about to be added: what it will replace. */
struct text_origin origin_of_replaced(const struct address_space *space, const struct mapping *new);

/* For a line of /proc/PID/maps: the line beside it whose file it may have been a part of, or NULL.
 * Either neighbour may be NULL. */
const struct mmap_event *origin_among_neighbours(const struct mmap_event *before,
                                                 const struct mmap_event *line,
                                                 const struct mmap_event *after);

/* Makes it a mapping of its origin, which is this module, if it holds that file's code. */
bool restore_origin(struct mapping *mapping, const struct module *module,
                    const struct memory_reader *reader);
