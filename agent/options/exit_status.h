#pragma once

enum exit_status {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_SPOOLED = 75, /* EX_TEMPFAIL: kept in the spool, not yet delivered */
    /* Of a command, as in a shell. */
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};
