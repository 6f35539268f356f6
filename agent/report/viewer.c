#include "agent/report/viewer.h"

#include <poll.h>
#include <signal.h>

#include "agent/options/exit_status.h"
#include "compat/channel.h"
#include "compat/file.h"
#include "compat/text.h"
#include "export/formats/pprof.h"
#include "export/report/overview.h"

#define MAX_WINDOWS 600
#define ESCAPE "\033"
#define KEYS                                                                                       \
    "s service  p process  f function  Enter open  Esc back  / search  t total  Space pause  q "   \
    "quit"
#define FEWER_KEYS "s/p/f view  Enter open  Esc back  / search  t total  Space pause  q quit"

/* What is on the screen. Opening a row leads to a new one, which is of that row alone. */
struct screen {
    const char *by;
    char *condition; /* on top of those of the screens before it, or NULL */
    char *function;  /* whose callers and callees are shown, or NULL */
    struct top_cursor cursor;
    char search[64];
};

struct viewer {
    const struct viewer_job *job;
    ARRAY(struct profile) windows; /* the oldest first */
    ARRAY(struct screen) screens;  /* the last is shown */
    bool sorts_by_total, is_paused, is_typing, has_quit, has_shown;
};

static struct screen *shown(const struct viewer *viewer)
{
    return &viewer->screens.items[viewer->screens.count - 1];
}

static void close_screen(struct viewer *viewer)
{
    free(shown(viewer)->condition);
    free(shown(viewer)->function);
    free(shown(viewer)->cursor.picked);
    viewer->screens.count--;
}

static void merge_windows(const struct viewer *viewer, struct merge *merge)
{
    report_plan(viewer->job->settings, shown(viewer)->by, FORMAT_TOP, merge);
    merge->plan.clips[SIDE_MAIN] = (struct clip){0};
    ARRAY_EACH (screen, viewer->screens)
        if (screen->condition)
            filter_add_condition(&merge->filter, screen->condition);
    struct error error;
    for (size_t i = viewer->windows.count; i-- > 0;) {
        const struct profile *window = &viewer->windows.items[i];
        if (merge_wants(merge, window) && merge_matches(merge, window, &error) &&
            merge_add(merge, window, SIDE_MAIN, &error) && type_is_level(shown_type(merge)))
            break;
    }
}

static void put_table(struct viewer *viewer, struct terminal terminal, struct buffer *out)
{
    struct screen *screen = shown(viewer);
    struct merge merge = {.column = 0};
    merge_windows(viewer, &merge);
    struct top_options options = report_table_options(viewer->job->settings, screen->by, terminal);
    options.sorts_by_total = viewer->sorts_by_total;
    screen->cursor.search = screen->search;
    options.cursor = viewer->job->is_interactive ? &screen->cursor : NULL;
    if (screen->function) {
        options.functions[RELATION_CALLERS] = options.functions[RELATION_CALLEES] =
            screen->function;
        options.most_rows = MAX(terminal.height, 14) / 2 - 6;
    }
    if (merge.pool.profile.samples.count)
        format_top(&merge, &options, out);
    else
        buffer_printf(out, "%s\n", viewer->windows.count ? "No samples." : "Sampling...");
    screen->cursor.step = 0;
    merge_free(&merge);
}

static void draw(struct viewer *viewer)
{
    struct terminal terminal = terminal_at(STDOUT_FILENO);
    AUTO_BUFFER struct buffer table = {0}, footer = {0}, out = {0};
    put_table(viewer, terminal, &table);
    buffer_printf(&out, ESCAPE "[H");
    char *rest = table.data;
    for (size_t row = 1; row < terminal.height; row++)
        buffer_printf(&out, ESCAPE "[K%s\r\n", rest ? strsep(&rest, "\n") : "");
    const char *search = shown(viewer)->search;
    if (viewer->is_typing || *search)
        buffer_printf(&footer, "/%s%s  ", search, viewer->is_typing ? "_" : "");
    buffer_printf(&footer, "%s", viewer->is_paused ? "PAUSED  " : "");
    buffer_printf(&footer, "%s", footer.size + strlen(KEYS) < terminal.width ? KEYS : FEWER_KEYS);
    text_make_utf8(footer.data);
    buffer_printf(&out, ESCAPE "[K");
    put_fitted(&terminal, INK_REVERSE, footer.data, terminal.width - 1, &out);
    viewer->has_quit |= !write_all(STDOUT_FILENO, out.data, out.size);
}

static void print(struct viewer *viewer)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_printf(&out, "%s", viewer->has_shown ? "\n" : "");
    put_table(viewer, terminal_at(STDOUT_FILENO), &out);
    viewer->has_shown = true;
    viewer->has_quit |= !write_all(STDOUT_FILENO, out.data, out.size);
}

/* A condition that takes just the samples of a row. */
static char *condition_for(const char *by, const char *row)
{
    const char *pid = strcmp(by, GROUP_PROCESS) == 0 ? strrchr(row, '(') : NULL;
    if (pid)
        return format_string(LABEL_PID "=%ld", strtol(pid + 1, NULL, 10));
    struct buffer condition = {0};
    buffer_printf(&condition, "%s=", by);
    for (const char *at = strcmp(row, NO_GROUP) ? row : ""; *at; at++)
        buffer_printf(&condition, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    return condition.data;
}

static void open_row(struct viewer *viewer)
{
    const struct screen *from = shown(viewer);
    enum site_view view =
        report_table_options(viewer->job->settings, from->by, (struct terminal){0}).view;
    struct screen next = {strcmp(from->by, "service") == 0 ? GROUP_PROCESS : "function"};
    if (!from->cursor.picked || from->function || (view != VIEW_GROUP && view != VIEW_FUNCTION))
        return;
    if (view == VIEW_GROUP)
        next.condition = condition_for(from->by, from->cursor.picked);
    else
        next.function = copy_string(from->cursor.picked);
    ARRAY_PUSH(viewer->screens, next);
}

static void go_back(struct viewer *viewer)
{
    if (*shown(viewer)->search)
        *shown(viewer)->search = '\0';
    else if (viewer->screens.count > 1)
        close_screen(viewer);
}

static void show_by(struct viewer *viewer, const char *by)
{
    if (shown(viewer)->function)
        close_screen(viewer);
    shown(viewer)->by = by;
    *shown(viewer)->search = '\0';
}

static void type_search(struct viewer *viewer, char key)
{
    char *search = shown(viewer)->search;
    size_t length = strlen(search);
    viewer->is_typing = key != '\n' && key != *ESCAPE;
    if (key == *ESCAPE)
        *search = '\0';
    else if (key == '\b' || key == '\177')
        search[length - (length > 0)] = '\0';
    else if ((unsigned char)key >= ' ' && length + 1 < sizeof shown(viewer)->search)
        memcpy(search + length, (char[]){key, '\0'}, 2);
}

static void take_key(struct viewer *viewer, char key)
{
    if (strchr("spf", key))
        show_by(viewer, key == 's' ? "service" : key == 'p' ? GROUP_PROCESS : "function");
    else if (strchr("\nlc", key))
        open_row(viewer);
    else if (strchr(ESCAPE "\b\177h", key))
        go_back(viewer);
    shown(viewer)->cursor.step += (key == 'j') - (key == 'k');
    viewer->is_typing = key == '/';
    viewer->sorts_by_total ^= key == 't';
    viewer->is_paused ^= key == ' ';
    viewer->has_quit |= key == 'q';
}

/* Arrows and the page keys come as ESC [ or ESC O, any digits, and one more character. */
static const char *take_sequence(struct viewer *viewer, const char *at)
{
    const long page = (long)terminal_at(STDOUT_FILENO).height / 2;
    const char *last = at + strspn(at, "0123456789;");
    const char *arrow = *last ? strchr("AkBjClDh", *last) : NULL;
    if (arrow && *last <= 'D')
        take_key(viewer, arrow[1]);
    else if (*last == '~')
        shown(viewer)->cursor.step += page * ((*at == '6') - (*at == '5'));
    return last + (*last != '\0');
}

static void read_keys(struct viewer *viewer)
{
    char keys[256] = "";
    viewer->has_quit |= read(STDIN_FILENO, keys, sizeof keys - 1) <= 0;
    for (const char *at = keys; *at && !viewer->has_quit; draw(viewer)) {
        if (*at == *ESCAPE && (at[1] == '[' || at[1] == 'O'))
            at = take_sequence(viewer, at + 2);
        else
            (viewer->is_typing ? type_search : take_key)(viewer, *at++);
    }
}

static void read_window(struct viewer *viewer, int pipe)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct profile window = {0};
    struct error error;
    if (!read_all(pipe, PPROF_MAX_SIZE, &bytes) || viewer->is_paused ||
        !pprof_decode(bytes.data, bytes.size, &window, &error))
        return;
    int64_t since = window.time_ns + window.duration_ns - viewer->job->shown_time;
    size_t kept = 0;
    ARRAY_EACH (old, viewer->windows) {
        if (old->time_ns + old->duration_ns / 2 > since &&
            viewer->windows.items + viewer->windows.count - old < MAX_WINDOWS)
            viewer->windows.items[kept++] = *old;
        else
            profile_free(old);
    }
    viewer->windows.count = kept;
    ARRAY_PUSH(viewer->windows, window);
    if (!viewer->job->is_interactive)
        print(viewer);
}

static void on_resize(int number)
{
    (void)number;
}

int viewer_run(void *context)
{
    const struct viewer_job *job = context;
    struct viewer viewer = {job, .sorts_by_total = job->settings->order == ORDER_TOTAL};
    ARRAY_PUSH(viewer.screens, (struct screen){job->settings->by});
    signal(SIGWINCH, on_resize);
    AUTO_CLOSE int pipe = -1;
    while (!viewer.has_quit) {
        if (job->is_interactive)
            draw(&viewer);
        struct pollfd inputs[] = {{pipe < 0 ? job->channel : pipe, POLLIN},
                                  {job->is_interactive ? STDIN_FILENO : -1, POLLIN}};
        char byte;
        if (poll(inputs, COUNT_OF(inputs), -1) <= 0)
            continue;
        if (inputs[1].revents) {
            read_keys(&viewer);
        } else if (pipe < 0) {
            viewer.has_quit = channel_receive(job->channel, &byte, 1, &pipe) <= 0;
        } else {
            read_window(&viewer, pipe);
            close_fd(&pipe);
        }
    }
    ARRAY_EACH (window, viewer.windows)
        profile_free(window);
    ARRAY_FREE(viewer.windows);
    while (viewer.screens.count)
        close_screen(&viewer);
    ARRAY_FREE(viewer.screens);
    return STATUS_DONE;
}
