#include "agent/supervisor/watcher.h"

#include <fnmatch.h>

#include "agent/options/exit_status.h"
#include "agent/privilege/access.h"
#include "compat/channel.h"
#include "compat/file.h"

#define TICK NS_PER_SECOND
/* A new process is asked for its service at each of these ticks, since it may yet exec. */
#define YOUNG_TICKS 2
#define TICKS_BETWEEN_LOOKS 60
#define PAST_LEVELS 64

struct watched_process {
    pid_t pid;
    uint32_t rules; /* bit n: it is of the nth rule's service */
    uint32_t ticks;
};

/* Of the host or a service. */
struct watched_usage {
    double cpu, iowait, capacity; /* running totals, in one unit */
    double memory;
};

struct rule_state {
    struct watched_usage last;
    int64_t true_since;         /* 0 while it is false */
    double levels[PAST_LEVELS]; /* of memory, spread over the rule's period */
    size_t level_count;
    int64_t next_level;
};

struct watcher {
    const struct settings *settings;
    int proc_fd, channel;
    struct access access;
    ARRAY(struct watched_process) processes; /* by pid */
    struct rule_state states[MAX_TRIGGERS];
    uint64_t ticks;
};

/* The number after this text in a file of /proc, or 0. */
static double read_after(const struct watcher *watcher, const char *file, const char *key)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *at =
        read_file(watcher->proc_fd, file, MIB, &text) && text.size ? strstr(text.data, key) : NULL;
    return at ? strtod(at + strlen(key), NULL) : 0;
}

static struct watched_usage measure_host(const struct watcher *watcher, enum trigger_metric metric)
{
    struct watched_usage usage = {0};
    if (metric == TRIGGER_MEMORY || metric == TRIGGER_MEMORY_GROWTH) {
        usage.memory = KIB * (read_after(watcher, "meminfo", "\nActive(anon):") +
                              read_after(watcher, "meminfo", "\nInactive(anon):"));
    } else if (metric != TRIGGER_LOAD) {
        struct host_time time = proc_read_host_time(watcher->proc_fd);
        usage.cpu = time.busy;
        usage.iowait = time.iowait;
        usage.capacity = time.busy + time.idle + time.iowait;
    }
    return usage;
}

static uint32_t rules_of_process(struct watcher *watcher, const struct watched_process *process)
{
    const pid_t pid = process->pid;
    const struct trigger_rules *rules = &watcher->settings->triggers.rules;
    struct task_stat stat;
    struct task_facts facts;
    if (!access_stat(&watcher->access, pid, &stat) || !access_facts(&watcher->access, pid, &facts))
        return 0;
    if (facts.is_partial)
        return process->rules;
    struct process_labels labels;
    labels_describe(&watcher->settings->labels,
                    &(struct process_facts){stat.name, facts.executable, facts.cgroups,
                                            facts.otel_service_name, facts.uid,
                                            facts.command_lines},
                    &labels);
    uint32_t matched = 0;
    for (size_t i = 0; i < rules->count; i++)
        if (*rules->items[i].service &&
            (!fnmatch(rules->items[i].service, labels.service_name, 0) ||
             !fnmatch(rules->items[i].service, stat.name, 0)))
            matched |= 1U << i;
    return matched;
}

/* A child's time passes to its parent when it is reaped, so short processes count too. */
static void add_process(struct watcher *watcher, struct watched_process *process,
                        struct watched_usage *usages)
{
    uint32_t before = process->rules;
    bool is_young = process->ticks++ < YOUNG_TICKS;
    if (is_young || (watcher->ticks + (uint64_t)process->pid) % TICKS_BETWEEN_LOOKS == 0)
        process->rules = rules_of_process(watcher, process);
    struct task_stat stat;
    clockid_t clock;
    struct timespec own;
    if (!process->rules || !access_stat(&watcher->access, process->pid, &stat) ||
        clock_getcpuclockid(process->pid, &clock) != 0 || clock_gettime(clock, &own) != 0)
        return;
    double cpu = (double)(timespec_ns(own) + stat.children_cpu_ns);
    for (size_t i = 0; i < MAX_TRIGGERS; i++) {
        if (!(process->rules >> i & 1))
            continue;
        usages[i].cpu += cpu;
        usages[i].memory += (double)stat.resident_bytes;
        /* What an old process used before it joined the service is no news. */
        watcher->states[i].last.cpu += is_young || before >> i & 1 ? 0 : cpu;
    }
}

static void measure_services(struct watcher *watcher, struct watched_usage *usages)
{
    number_list pids = {0};
    access_list(&watcher->access, 0, &pids);
    AUTO_FREE struct watched_process *known = watcher->processes.items;
    size_t known_count = watcher->processes.count;
    memset(&watcher->processes, 0, sizeof watcher->processes);
    size_t at = 0;
    ARRAY_EACH (pid, pids) {
        while (at < known_count && known[at].pid < *pid)
            at++;
        struct watched_process process =
            at < known_count && known[at].pid == *pid ? known[at] : (struct watched_process){*pid};
        add_process(watcher, &process, usages);
        ARRAY_PUSH(watcher->processes, process);
    }
    ARRAY_FREE(pids);
}

/* Above the least level within the period. */
static double growth_of(struct rule_state *state, int64_t period, double level, int64_t now)
{
    int64_t spacing = MAX((period + PAST_LEVELS - 1) / PAST_LEVELS, TICK);
    size_t kept = MIN((size_t)MAX(period / spacing, 1), state->level_count);
    double least = level;
    for (size_t i = 1; i <= kept; i++)
        least = MIN(least, state->levels[(state->level_count - i) % PAST_LEVELS]);
    if (now >= state->next_level) {
        state->levels[state->level_count++ % PAST_LEVELS] = level;
        state->next_level = now + spacing - TICK / 2;
    }
    return level - least;
}

static double value_of(struct watcher *watcher, size_t number, struct watched_usage usage,
                       int64_t now)
{
    const struct trigger_rule *rule = &watcher->settings->triggers.rules.items[number];
    struct rule_state *state = &watcher->states[number];
    struct watched_usage last = state->last;
    double capacity = usage.capacity - last.capacity;
    state->last = usage;
    switch (rule->metric) {
    case TRIGGER_LOAD:
        return read_after(watcher, "loadavg", "");
    case TRIGGER_MEMORY:
        return usage.memory;
    case TRIGGER_MEMORY_GROWTH:
        return growth_of(state, rule->period, usage.memory, now);
    default:
        if (!watcher->ticks || capacity <= 0)
            return 0;
        return 100 / capacity *
               (rule->metric == TRIGGER_CPU ? usage.cpu - last.cpu : usage.iowait - last.iowait);
    }
}

static void judge(struct watcher *watcher, size_t number, struct watched_usage usage, int64_t now)
{
    const struct trigger_rule *rule = &watcher->settings->triggers.rules.items[number];
    struct rule_state *state = &watcher->states[number];
    if (value_of(watcher, number, usage, now) <= rule->threshold) {
        state->true_since = 0;
        return;
    }
    /* A rate is that of the tick which has just ended. */
    bool is_rate = rule->metric == TRIGGER_CPU || rule->metric == TRIGGER_IOWAIT;
    if (!state->true_since)
        state->true_since = now - (is_rate ? TICK : 0);
    struct watcher_message message = {WATCHER_FOUND_RULE_TRUE, (uint32_t)number};
    if (rule->metric == TRIGGER_MEMORY_GROWTH || now - state->true_since + TICK / 2 > rule->period)
        channel_send(watcher->channel, &message, sizeof message, -1);
}

static void tick(struct watcher *watcher, int64_t now)
{
    const struct trigger_rules *rules = &watcher->settings->triggers.rules;
    struct watched_usage usages[MAX_TRIGGERS] = {{0}};
    bool has_services = false;
    for (size_t i = 0; i < rules->count; i++)
        has_services |= *rules->items[i].service != '\0';
    if (has_services)
        measure_services(watcher, usages);
    for (size_t i = 0; i < rules->count; i++) {
        const struct trigger_rule *rule = &rules->items[i];
        usages[i].capacity = (double)now;
        if (rule->metric != TRIGGER_SIGNAL)
            judge(watcher, i, *rule->service ? usages[i] : measure_host(watcher, rule->metric),
                  now);
    }
    watcher->ticks++;
}

static int run(void *context)
{
    struct watcher *watcher = context;
    access_init(&watcher->access, ask_for_opener, &watcher->channel);
    /* The supervisor sends nothing, so the channel is readable only once it is closed. */
    for (int64_t now = 0; !channel_wait(watcher->channel, now + TICK);)
        tick(watcher, now = monotonic_ns());
    return STATUS_DONE;
}

pid_t watcher_start(const struct settings *settings, const struct worker_user *user, int proc_fd,
                    int channel)
{
    struct watcher watcher = {settings, proc_fd, channel};
    const int fds[] = {proc_fd, channel};
    const struct worker_job job = {"oldflame-watch", WORKER_PARSER, user, fds,
                                   COUNT_OF(fds),    .run = run};
    return worker_start(&job, &watcher);
}
