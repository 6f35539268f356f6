#include "agent/commands/top.h"

#include <errno.h>
#include <sys/socket.h>
#include <termios.h>

#include "agent/report/viewer.h"
#include "agent/supervisor/supervisor.h"
#include "compat/channel.h"
#include "compat/log.h"

#define DRAIN_INTERVAL (100 * NS_PER_MS)
#define CHECK_INTERVAL (500 * NS_PER_MS)
#define DEFAULT_INTERVAL NS_PER_SECOND
#define DEFAULT_SHOWN_TIME (10 * NS_PER_SECOND)
#define DEFAULT_PIPED_LENGTH (5 * NS_PER_SECOND)
#define NAMING_TIME (30 * NS_PER_SECOND)
/* The other screen of a terminal, without a cursor or wrapped lines. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

struct live_view {
    struct viewer_job job;
    int channel;
    int64_t length, ends_at; /* both 0 for no end */
    bool is_over;
    struct termios before;
};

static bool is_terminal(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && kind && strcmp(kind, "dumb") != 0;
}

static void enter_screen(struct live_view *view)
{
    tcgetattr(STDIN_FILENO, &view->before);
    struct termios keys = view->before;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    keys.c_cc[VSUSP] = _POSIX_VDISABLE; /* it would leave the shell on our screen */
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    write_all(STDOUT_FILENO, ENTER_SCREEN, strlen(ENTER_SCREEN));
}

static void leave_screen(const struct live_view *view)
{
    write_all(STDOUT_FILENO, LEAVE_SCREEN, strlen(LEAVE_SCREEN));
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &view->before);
}

static int64_t on_step(const struct capture_request *request, struct capture_status status)
{
    struct live_view *view = request->context;
    if (view->length && !view->ends_at)
        view->ends_at = status.began + view->length;
    /* The viewer sends nothing, so this is its end. */
    view->is_over = channel_wait(view->channel, 0);
    /* The last window ends the view, and is not followed by a sliver of another. */
    if (view->ends_at && monotonic_ns() >= view->ends_at - DRAIN_INTERVAL / 4)
        view->is_over = true;
    return view->is_over ? 0 : view->ends_at ? view->ends_at - DRAIN_INTERVAL / 4 : NEVER;
}

static int64_t symbolizer_deadline(const struct capture_request *request, bool is_stopping)
{
    const struct live_view *view = request->context;
    return monotonic_ns() +
           (view->job.is_interactive && (is_stopping || view->is_over) ? 0 : NAMING_TIME);
}

static bool start_viewer(struct live_view *view, const struct settings *settings,
                         struct error *error)
{
    struct worker_user user;
    int ends[2] = {-1, -1};
    if (!worker_user_find(settings->general.user, &user, error))
        return false;
    bool has_channel = channel_create(ends);
    const int fds[] = {ends[1], STDOUT_FILENO, view->job.is_interactive ? STDIN_FILENO : -1};
    view->channel = ends[0];
    view->job.channel = ends[1];
    bool has_started =
        has_channel && worker_start(&(struct worker_job){"oldflame-report", WORKER_PARSER, &user,
                                                         fds, COUNT_OF(fds), .run = viewer_run},
                                    &view->job) > 0;
    int cause = errno;
    close_fd(&ends[1]);
    return has_started ||
           FAIL(error, "cannot start a worker: %s; raise this user's limits", strerror(cause));
}

/* The viewer shows what it has been sent, and ends. */
static void end_viewer(struct live_view *view)
{
    shutdown(view->channel, SHUT_WR);
    channel_wait(view->channel, view->job.is_interactive ? monotonic_ns() + NS_PER_SECOND : NEVER);
}

int command_top(struct settings *settings)
{
    const struct report_settings *report = &settings->report;
    struct live_view view = {{report, .is_interactive = is_terminal()}, -1};
    const bool repeats = view.job.is_interactive || report->interval;
    const int64_t duration = settings->capture.duration;
    view.length = repeats ? duration : 0;
    view.job.shown_time = report->last ?: view.job.is_interactive ? DEFAULT_SHOWN_TIME : 0;
    struct error error;
    if (view.job.is_interactive) {
        log_set_level(LOG_WARNINGS);
        enter_screen(&view);
    }
    struct supervisor *supervisor = supervisor_create();
    bool has_viewer = start_viewer(&view, settings, &error);
    const struct capture_request request = {
        .settings = settings,
        .length = repeats ? report->interval ?: DEFAULT_INTERVAL : duration ?: DEFAULT_PIPED_LENGTH,
        .repeats = repeats,
        .viewer = view.channel,
        .drain_interval = DRAIN_INTERVAL,
        .check_interval = CHECK_INTERVAL,
        .context = &view,
        .symbolizer_deadline = symbolizer_deadline,
        .on_step = on_step,
    };
    bool is_done = has_viewer && supervisor_serve(supervisor, &request, &error);
    if (is_done)
        supervisor_await_windows(supervisor, monotonic_ns() + 2 * NAMING_TIME);
    if (has_viewer)
        end_viewer(&view);
    else
        settings_destroy(settings);
    if (view.job.is_interactive)
        leave_screen(&view);
    if (!is_done)
        log_warning("%s", error.text);
    close_fd(&view.channel);
    supervisor_destroy(supervisor);
    return is_done ? STATUS_DONE : STATUS_FAILED;
}
