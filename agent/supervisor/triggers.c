#include "agent/supervisor/triggers.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "agent/supervisor/watcher.h"
#include "compat/channel.h"
#include "compat/log.h"

#define WATCHER_RESTART_PAUSE (5 * NS_PER_SECOND)
/* Of one core, where --max-cpu is not given. */
#define USUAL_CPU_SHARE 0.01

static const struct settings *settings_of(const struct triggers *triggers)
{
    return triggers->shared->destinations->settings;
}

static bool fire(struct triggers *triggers, const struct trigger_rule *rule)
{
    if (!triggers->fired && monotonic_ns() >= triggers->quiet_until)
        triggers->fired = rule;
    return triggers->fired != NULL;
}

static void start_watcher(void *context);

static void on_message(void *context)
{
    struct triggers *triggers = context;
    const struct trigger_rules *rules = &settings_of(triggers)->triggers.rules;
    struct watcher_message message = {0};
    AUTO_CLOSE int attached = -1;
    if (channel_receive(triggers->channel, &message, sizeof message, &attached) <= 0) {
        log_warning("the watcher of --trigger ended, and is started again");
        triggers_stop(triggers);
        loop_set_timer(&triggers->shared->loop, monotonic_ns() + WATCHER_RESTART_PAUSE,
                       start_watcher, triggers);
    } else if (message.kind == WATCHER_WANTS_OPENER && attached >= 0) {
        replace_opener(triggers->shared, &triggers->opener, attached, false);
    } else if (message.kind == WATCHER_FOUND_RULE_TRUE && message.rule < rules->count) {
        fire(triggers, &rules->items[message.rule]);
    }
}

static void on_child_exit(void *context, const struct child_exit *child)
{
    struct triggers *triggers = context;
    if (child->pid == triggers->opener)
        triggers->opener = 0;
}

static void start_watcher(void *context)
{
    struct triggers *triggers = context;
    struct shared *shared = triggers->shared;
    int ends[2] = {-1, -1};
    bool is_started = channel_create(ends) &&
                      watcher_start(settings_of(triggers), &shared->destinations->state.user,
                                    shared->proc_fd, ends[1]) > 0;
    if (!is_started) {
        log_warning("cannot watch for --trigger: %s; check ulimit -u and -n", strerror(errno));
        close_fd(&ends[0]);
        loop_set_timer(&shared->loop, monotonic_ns() + WATCHER_RESTART_PAUSE, start_watcher,
                       triggers);
    }
    close_fd(&ends[1]);
    triggers->channel = ends[0];
    loop_watch(&shared->loop, triggers->channel, on_message, triggers);
    loop_watch_children(&shared->loop, on_child_exit, triggers);
}

/* The watcher ends as its channel closes, and the opener with it. */
void triggers_stop(struct triggers *triggers)
{
    loop_forget(&triggers->shared->loop, triggers);
    close_fd(&triggers->channel);
    triggers->opener = 0;
}

void triggers_watch(struct triggers *triggers)
{
    const struct trigger_rules *rules = &settings_of(triggers)->triggers.rules;
    triggers_stop(triggers);
    triggers->fired = NULL;
    for (size_t i = 0; i < rules->count; i++) {
        if (rules->items[i].metric != TRIGGER_SIGNAL) {
            start_watcher(triggers);
            return;
        }
    }
}

void triggers_take_signal(struct triggers *triggers, int signal)
{
    const struct trigger_rules *rules = &settings_of(triggers)->triggers.rules;
    const char *name = signal == SIGUSR1 ? "USR1" : "USR2";
    for (const struct trigger_rule *rule = rules->items; rule < rules->items + rules->count;
         rule++) {
        if (rule->metric != TRIGGER_SIGNAL || rule->signal != signal)
            continue;
        if (!fire(triggers, rule))
            log_warning("ignored %s so soon after the last triggered capture; wait, or shorten "
                        "--trigger-cooldown",
                        name);
        return;
    }
    log_warning("ignored %s; for a fast capture, give --trigger 'signal %s'", name, name);
}

struct capture_settings triggered_settings(const struct settings *settings,
                                           const struct trigger_rule *rule, bool with_waiting)
{
    struct capture_settings capture = settings->capture;
    capture.frequency = event_list_needs(&capture.events, EVENT_CPU)
                            ? MAX(capture.frequency, settings->triggers.frequency)
                            : settings->triggers.frequency;
    event_list_add(&capture.events, EVENT_CPU);
    if (with_waiting)
        event_list_add(&capture.events, EVENT_OFF_CPU);
    if (rule->metric == TRIGGER_MEMORY || rule->metric == TRIGGER_MEMORY_GROWTH)
        event_list_add(&capture.events, EVENT_MEMORY);
    return capture;
}

void triggers_cool_down(struct triggers *triggers, int64_t cpu_ns)
{
    const struct settings *settings = settings_of(triggers);
    double share = settings->budget.cpu_share > 0 ? settings->budget.cpu_share : USUAL_CPU_SHARE;
    int64_t paid_off_in = (int64_t)((double)cpu_ns / share) - settings->triggers.duration;
    triggers->quiet_until = monotonic_ns() + MAX(settings->triggers.cooldown, paid_off_in);
}
