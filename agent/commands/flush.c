#include "agent/commands/flush.h"

#include "agent/shipping/dispatch.h"
#include "agent/shipping/outbox_parts.h"
#include "compat/log.h"

/* A changed URL leaves its queue behind. Returns whether there are such queues. */
static bool report_strays(const struct outbox *outbox)
{
    entry_list entries = {0};
    store_list(outbox->folders[FOLDER_SPOOL], NULL, &entries);
    struct string_table names = {0};
    ARRAY_EACH (entry, entries)
        if (outbox_find_backend(outbox, entry->backend) == outbox->backend_count)
            string_table_add(&names, entry->backend);
    ARRAY_EACH (name, names.strings)
        log_warning("the spool holds profiles for %s, which is not configured; to send them, add "
                    "name=%s to a backend",
                    *name, *name);
    bool found = names.strings.count;
    string_table_free(&names);
    ARRAY_FREE(entries);
    return found;
}

int command_flush(const struct shipping_settings *shipping, const struct health_settings *health,
                  const struct state *state, int64_t deadline)
{
    if (!shipping->backend_count) {
        log_warning(
            "there is no backend to flush to; give --backend, or set it in the config file");
        return STATUS_USAGE;
    }
    struct error error;
    struct outbox *outbox = outbox_open(shipping, state, false, &error);
    struct health *metrics = outbox ? health_create(health, state, outbox, &error) : NULL;
    enum exit_status status = STATUS_FAILED;
    if (metrics) {
        struct dispatch *dispatch = dispatch_create(outbox);
        status = dispatch_finish(dispatch, deadline);
        dispatch_destroy(dispatch);
        if (report_strays(outbox) && status == STATUS_DONE)
            status = STATUS_SPOOLED;
        health_write(metrics, 0);
    } else {
        log_warning("%s", error.text);
    }
    health_destroy(metrics);
    outbox_close(outbox);
    return status;
}
