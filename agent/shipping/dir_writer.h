/* A `dir` backend's folder may be writable only by root, and a shipper has no privilege. So its
 * parent keeps the privilege, and copies into that one folder the files that the shipper opens. */
#pragma once

#include "export/backends/backend.h"

/* Forks, and returns only in the child, the shipper, with a channel for the calls below. The parent
 * serves the channel and then ends as the shipper did. It adds its CPU time to *cpu_ns, in shared
 * memory. Returns -1 if it cannot fork. */
int dir_writer_fork_shipper(struct sender *sender, uint64_t *cpu_ns);

enum outcome dir_writer_put_profile(int channel, int spool, const struct entry *entry,
                                    struct error *error);
enum outcome dir_writer_put_symbols(int channel, const struct symbol_file *file,
                                    struct error *error);
