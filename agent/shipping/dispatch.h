/* The supervisor's side of shipping: when to start which shipper. Only dispatch_finish blocks. */
#pragma once

#include "agent/options/exit_status.h"
#include "agent/shipping/outbox.h"

struct dispatch;

struct dispatch *dispatch_create(struct outbox *outbox);
/* Gives shippers that still run a second to end their request, then kills and reaps them. */
void dispatch_destroy(struct dispatch *dispatch);

/* There may be something new to send. A backend that is backing off keeps its time. */
void dispatch_kick(struct dispatch *dispatch);
/* Starts the shippers that are due. Returns the monotonic time at which to call again, or NEVER.
 * Call it after dispatch_kick and dispatch_reaped as well. */
int64_t dispatch_run(struct dispatch *dispatch);
/* True if the child was a shipper. */
bool dispatch_reaped(struct dispatch *dispatch, pid_t pid, int wait_status);

/* Tries everything now, and kills what still runs at the monotonic deadline, or at SIGINT or
 * SIGTERM. STATUS_FAILED means that a profile was refused or damaged during this call. */
enum exit_status dispatch_finish(struct dispatch *dispatch, int64_t deadline);
