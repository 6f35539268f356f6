#include "agent/commands/flush.h"

#include "agent/shipping/dispatch.h"
#include "compat/log.h"

int command_flush(const struct shipping_settings *shipping,
                  const struct metrics_settings *agent_metrics, const struct state *state,
                  int64_t deadline)
{
    if (!shipping->backend_count) {
        log_warning(
            "there is no backend to flush to; give --backend, or set it in the config file");
        return STATUS_USAGE;
    }
    struct error error;
    struct outbox *outbox = outbox_open(shipping, state, false, &error);
    struct agent_metrics *metrics =
        outbox ? agent_metrics_create(agent_metrics, state, outbox, &error) : NULL;
    enum exit_status status = STATUS_FAILED;
    if (metrics) {
        struct dispatch *dispatch = dispatch_create(outbox);
        status = dispatch_finish(dispatch, deadline);
        dispatch_destroy(dispatch);
        if (outbox_warn_of_unknown_queues(outbox) && status == STATUS_DONE)
            status = STATUS_SPOOLED;
        agent_metrics_write(metrics, 0);
    } else {
        log_warning("%s", error.text);
    }
    agent_metrics_destroy(metrics);
    outbox_close(outbox);
    return status;
}
