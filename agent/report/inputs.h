/* The files that a report reads. They are listed and opened with the user's privilege. */
#pragma once

#include "compat/error.h"
#include "export/report/merge.h"

struct input {
    char *path;
    int folder_fd;         /* of the history, whose owner is not trusted; else -1 */
    bool was_listed;       /* in a folder, and not named by the user */
    struct time_span span; /* as its name gives it; `start` is 0 if it does not */
    uint32_t checksum;     /* likewise */
};

/* Each side is a run of the list. They are the same run where the base is a range of time. */
struct inputs {
    ARRAY(struct input) files;
    size_t first[SIDE_COUNT], end[SIDE_COUNT];
    int history_fd;
};

#define NO_INPUTS ((struct inputs){.history_fd = -1})

/* The folder of the history in a state directory, or -1 with errno set. */
int history_open(const char *state_dir);

/* A file, "-" for stdin, a folder's profiles, or a state directory's history. */
bool inputs_add(struct inputs *inputs, const char *path, struct error *error);
bool inputs_add_history(struct inputs *inputs, const char *state_dir, struct error *error);
void inputs_free(struct inputs *inputs);

/* Sets errno. */
int input_open(const struct input *input);
