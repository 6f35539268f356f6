/* The summary of one UTC day of the history, which a worker keeps in the history's folder. */
#pragma once

#include "export/report/summary.h"

struct day {
    int folder;
    int64_t number; /* since 1970 */
    struct summary summary;
    size_t saved_count; /* of its windows */
};

/* It is empty if there is no such file, or a damaged one. */
void day_open(struct day *day, int folder, int64_t time_ns);
/* Adds the window if it is new. NULL if its own file must be read. Lasts until the next call. */
const struct summary_window *day_take(struct day *day, const struct entry *entry);
/* Saves it, if enough is new. */
void day_close(struct day *day);

/* Summarizes all that the history has of a day. */
void day_summarize(int folder, int64_t time_ns);
