/* The file of -o. A regular file appears whole or not at all; anything else is a stream. */
#pragma once

#include "compat/error.h"
#include "compat/file.h"

struct output {
    char *path;    /* as the user gave it; NULL if there is no output */
    char *name;    /* in its folder */
    int folder_fd; /* -1 for a stream */
    struct atomic_file file;
};

/* Write to output->file.fd, then commit. Close it in any case. "-" is stdout. Missing
 * folders are made: one may have been removed since output_check. The deadline is for a FIFO's
 * reader. */
bool output_begin(struct output *output, const char *path, int64_t deadline, struct error *error);
/* `cause` is the errno of a failed write, or 0. */
bool output_commit(struct output *output, int cause, struct error *error);
void output_close(struct output *output);

/* Begins, commits and closes, in a folder that exists. */
bool output_write(const char *path, const struct buffer *bytes, struct error *error);
/* Finds out before a capture whether its folder exists and can be written in. */
bool output_check(const char *path, struct error *error);
