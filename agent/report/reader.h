/* The part of a report that parses, in a worker without privilege. */
#pragma once

#include <limits.h>

#include "agent/report/inputs.h"
#include "agent/report/settings.h"
#include "export/report/terminal.h"

#define SOURCE_POSITION SIZE_MAX

struct file_request {
    size_t position;     /* among the inputs, or SOURCE_POSITION */
    char path[PATH_MAX]; /* of a source file; not sent otherwise */
};

struct reader_job {
    const struct report_settings *settings;
    const struct inputs *inputs;
    enum report_format format;
    struct terminal terminal;
    /* The reader sends a struct file_request, and gets an errno and a descriptor. It
     * closes the channel before it writes. */
    int channel;
    int output;
};

/* The worker's exit status. */
enum reader_result {
    READER_DONE,
    READER_FAILED,           /* it has said why */
    READER_SKIPPED_SOME = 3, /* the report is of the other files */
};

enum reader_result reader_run(const struct reader_job *job);
