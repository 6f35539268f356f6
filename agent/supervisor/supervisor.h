/* The first process. It keeps the privilege, the events and the time, and starts all others. */
#pragma once

#include "agent/capture/command.h"
#include "agent/options/exit_status.h"
#include "agent/supervisor/request.h"

struct supervisor;

struct supervisor *supervisor_create(void);
void supervisor_destroy(struct supervisor *supervisor);

/* Samples until the request is done, its target has ended or a signal stops it, and cuts the last
 * window. False if it could not begin. Call it once. */
bool supervisor_serve(struct supervisor *supervisor, const struct capture_request *request,
                      struct error *error);

/* Each of these goes on serving the workers until something has happened, and returns false if the
 * monotonic deadline came first. */
bool supervisor_await_windows(struct supervisor *supervisor, int64_t deadline);
bool supervisor_await_command(struct supervisor *supervisor, int64_t deadline);
bool supervisor_await_fetcher(struct supervisor *supervisor, int64_t deadline);

/* Tries now to ship all that is in the spool. */
enum exit_status supervisor_ship(struct supervisor *supervisor, int64_t deadline);

struct request_outcome {
    struct command command;
    int stop_signal;      /* or 0 */
    bool has_lost_window; /* of those that were open when the request ended */
    struct tally stored;  /* of all windows */
};

struct request_outcome supervisor_outcome(const struct supervisor *supervisor);
