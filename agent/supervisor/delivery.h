/* The workers that talk to servers: a shipper for each backend, and the fetcher of debug files. */
#pragma once

#include "agent/supervisor/shared.h"

struct delivery {
    struct shared *shared;
    pid_t fetcher; /* 0 or -1 while none runs */
    void *context;
    void (*on_shipper_exit)(void *context);
};

/* Call once the fields are set. */
void delivery_listen(struct delivery *delivery);
/* There may be something new in the spool. */
void delivery_ship(struct delivery *delivery);
/* A window may have lacked debug files. */
void delivery_fetch(struct delivery *delivery);
