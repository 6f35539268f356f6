/* Cuts a profile into self-contained slices of one event that fit a server's limits. The cuts
 * depend only on the profile and the limits, so a delivery can resume at a slice's number. */
#pragma once

#include "export/profile.h"

/* A series is named by labels, which are then taken off its samples. */
enum series_choice {
    SERIES_NONE,
    SERIES_BY_SERVICE, /* named by the service and the host's labels */
    SERIES_BY_LABELS,  /* named by all text labels but the trace and span ids */
    /* For OTLP: as by service, but a slice has one type, and its samples keep all their labels. */
    SERIES_BY_RESOURCE,
};

/* Pyroscope cuts the leaf end off a deeper stack. */
#define PYROSCOPE_MOST_FRAMES 1000
#define FRAME_LEFT_OUT "[frames left out]"

struct slice_limits {
    size_t samples;
    size_t bytes;              /* as uncompressed pprof; a lone sample may pass it */
    enum series_choice series; /* a slice is of one series */
    size_t frames;             /* a deeper stack loses its middle; 0 for no limit */
};

struct series_label {
    const char *name, *value;
};

struct slice {
    struct profile profile;
    ARRAY(struct series_label) series; /* its text lives as long as the whole profile */
    unsigned number;
};

struct slicer;

struct slicer *slicer_create(const struct profile *whole, struct slice_limits limits);
void slicer_destroy(struct slicer *slicer);
/* The next slice, valid until the next call; or NULL. */
const struct slice *slicer_next(struct slicer *slicer);
