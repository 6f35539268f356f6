/* The source of a profile's lines. A profile from elsewhere may name any file, so with the user's
 * privilege only what is named like source code is opened. */
#pragma once

#include "agent/options/option.h"

/* Returns a descriptor, or -1. */
int source_open_for_worker(const char *path);

/* Tries ever less of the path's end in each folder, and then the path itself; each through
 * `open_elsewhere`, and then with our own rights. */
bool source_read(const char *path, const struct text_list *folders,
                 int (*open_elsewhere)(void *context, const char *path), void *context,
                 struct buffer *text);
