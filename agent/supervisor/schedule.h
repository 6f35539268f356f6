/* When the supervisor begins and cuts windows: by the clock, or for a trigger, a report or a
 * reload. */
#pragma once

#include "agent/supervisor/delivery.h"
#include "agent/supervisor/pacing.h"
#include "agent/supervisor/signals.h"
#include "agent/supervisor/supervisor.h"
#include "agent/supervisor/triggers.h"
#include "agent/supervisor/upkeep.h"

struct supervisor {
    struct shared shared;
    struct signals signals;
    struct closings closings;
    struct delivery delivery;
    struct pacing pacing;
    struct triggers triggers;
    struct control control;

    struct capture_request request;
    struct command command;
    int lock_fd;
    struct capture *capture; /* NULL while nothing is sampled */
    int64_t due;             /* the open window's end, or the next one's start */
    int64_t interval_start;  /* of request.every */
    int64_t last_day;        /* for upkeep_summarize */
    unsigned shortfalls_told;
    bool has_captured;
};

bool schedule_begin(struct supervisor *supervisor, struct error *error);
/* Until the request is done, its target has ended or a signal stops it. Cuts the last window. */
void schedule_follow(struct supervisor *supervisor);
/* Without a cut. */
void schedule_close_capture(struct supervisor *supervisor);

void schedule_ship_if_wanted(struct supervisor *supervisor);
/* Lets reports go on, once the windows that they wait for are stored. */
void schedule_release_reports(struct supervisor *supervisor);
