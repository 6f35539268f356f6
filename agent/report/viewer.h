/* The screen of `oldflame top`, in a worker without privilege. */
#pragma once

#include "agent/report/settings.h"

struct viewer_job {
    const struct report_settings *settings;
    int channel;         /* brings a pipe for each window, which carries its pprof */
    int64_t shown_time;  /* of the newest windows; 0 for one at a time */
    bool is_interactive; /* stdin and stdout are a terminal, which hands over each key at once */
};

/* Until the channel is closed, or the user quits. Returns the exit status. */
int viewer_run(void *job);
