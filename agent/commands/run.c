#include "agent/commands/run.h"

#include "agent/supervisor/supervisor.h"
#include "compat/log.h"

/* An idle host is hardly woken. */
#define DRAIN_INTERVAL (600 * NS_PER_MS)
#define CHECK_INTERVAL (10 * NS_PER_SECOND)
#define LEAST_NAMING_TIME (2 * NS_PER_SECOND)
/* Together well within the 90 s that systemd allows for stopping. */
#define LAST_WINDOW_TIME (20 * NS_PER_SECOND)
#define LAST_SHIPPING_TIME (5 * NS_PER_SECOND)

static int64_t symbolizer_deadline(const struct capture_request *request, bool is_stopping)
{
    return monotonic_ns() + MAX(is_stopping ? 0 : request->length / 2, LEAST_NAMING_TIME);
}

static struct capture_request make_request(struct settings *settings);

static bool reload(const struct capture_request *request, struct capture_request *next,
                   struct error *error)
{
    struct settings *settings = settings_read_again(request->settings, error);
    if (settings)
        *next = make_request(settings);
    return settings != NULL;
}

static struct capture_request make_request(struct settings *settings)
{
    return (struct capture_request){
        .settings = settings,
        .length = settings->capture.duration,
        .every = settings->capture.every,
        .repeats = true,
        .output = settings->general.output,
        .keeps_history = !settings->general.output && !settings->shipping.backend_count,
        .ships_at_once = true,
        .shows_summary = settings->general.is_verbose,
        .lock_name = "run",
        .drain_interval = DRAIN_INTERVAL,
        .check_interval = MIN(CHECK_INTERVAL, settings->capture.duration),
        .symbolizer_deadline = symbolizer_deadline,
        .reload = reload,
    };
}

int command_run(struct settings *settings)
{
    struct supervisor *supervisor = supervisor_create();
    struct capture_request request = make_request(settings);
    struct error error;
    bool is_done = supervisor_serve(supervisor, &request, &error);
    if (is_done) {
        is_done = supervisor_await_windows(supervisor, monotonic_ns() + LAST_WINDOW_TIME) &&
                  !supervisor_outcome(supervisor).has_lost_window;
        /* What does not get through stays in the spool, which for a service is no failure. */
        supervisor_ship(supervisor, monotonic_ns() + LAST_SHIPPING_TIME);
    } else {
        log_warning("%s", error.text);
    }
    supervisor_destroy(supervisor);
    return is_done ? STATUS_DONE : STATUS_FAILED;
}
