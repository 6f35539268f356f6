/* Says when a triggered capture is due, and keeps them far enough apart. */
#pragma once

#include "agent/supervisor/shared.h"

struct triggers {
    struct shared *shared;
    pid_t opener;
    int channel;
    const struct trigger_rule *fired; /* NULL unless one is due */
    int64_t quiet_until;              /* monotonic; NEVER during such a capture */
};

/* Follows the rules of the present request from now on, in place of any others. */
void triggers_watch(struct triggers *triggers);
void triggers_stop(struct triggers *triggers);
void triggers_take_signal(struct triggers *triggers, int signal);

/* What to sample when this rule has fired. */
struct capture_settings triggered_settings(const struct settings *settings,
                                           const struct trigger_rule *rule, bool with_waiting);
/* After a capture that cost us so much CPU time. */
void triggers_cool_down(struct triggers *triggers, int64_t cpu_ns);
