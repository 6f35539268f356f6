#include "agent/commands/status.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "agent/options/exit_status.h"
#include "agent/supervisor/control.h"
#include "compat/json.h"
#include "compat/log.h"
#include "compat/text.h"
#include "export/report/overview.h"

/* The profiles in a folder of the state directory. */
struct holding {
    size_t count;
    uint64_t size;
    int64_t start, end;
};

struct backend_row {
    const char *name;
    struct backend_health health; /* as a running agent knows it */
    bool is_configured;
    struct holding waiting, refused, damaged;
};

struct host_status {
    const char *state_dir;
    running_agents agents;
    struct holding history;
    struct string_table names;
    ARRAY(struct backend_row) backends; /* by name, less one */
};

static struct backend_row *row_for(struct host_status *status, const char *name)
{
    uint32_t number = string_table_add(&status->names, *name ? name : "?");
    if (number > status->backends.count)
        ARRAY_PUSH(status->backends,
                   (struct backend_row){string_table_get(&status->names, number)});
    return &status->backends.items[number - 1];
}

static void read_folder(struct host_status *status, enum outbox_folder folder)
{
    AUTO_FREE char *path = format_string("%s/%s", status->state_dir, outbox_folder_names[folder]);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    entry_list entries = {0};
    store_list(fd, NULL, &entries);
    store_measure(fd, &entries);
    ARRAY_EACH (entry, entries) {
        struct backend_row *row = folder == FOLDER_HISTORY ? NULL : row_for(status, entry->backend);
        struct holding *holding = !row                       ? &status->history
                                  : folder == FOLDER_SPOOL   ? &row->waiting
                                  : folder == FOLDER_REFUSED ? &row->refused
                                                             : &row->damaged;
        holding->start = holding->count++ ? holding->start : entry->time_ns;
        holding->end = MAX(holding->end, entry->time_ns + entry->duration_ns);
        holding->size += entry->size;
    }
    ARRAY_FREE(entries);
}

static void list_backends(struct host_status *status, const struct shipping_settings *shipping)
{
    for (size_t i = 0; i < shipping->backend_count; i++) {
        struct backend backend;
        struct error error;
        if (backend_parse(shipping->backends[i], &backend, &error))
            row_for(status, backend.name)->is_configured = true;
        backend_free(&backend);
    }
    ARRAY_EACH (agent, status->agents) {
        for (struct backend_status *told = agent->status.backends;
             told < agent->status.backends + agent->status.backend_count; told++) {
            told->name[sizeof told->name - 1] = '\0';
            told->health.failure[sizeof told->health.failure - 1] = '\0';
            text_make_printable(told->name);
            text_make_printable(told->health.failure);
            struct backend_row *row = row_for(status, told->name);
            row->health = told->health;
            row->is_configured = true;
        }
    }
}

static void print_agent(const struct running_agent *agent, struct buffer *out)
{
    const struct agent_status *status = &agent->status;
    buffer_printf(out, "Agent:    running as process %d", status->pid);
    if (!agent->has_answered) {
        buffer_printf(out, ", but it is stopped, stuck or of another version\n");
        return;
    }
    append_time(out, " since %F %T", unix_ns() - status->uptime);
    buffer_printf(out, status->frequency ? ", at %" PRId64 " Hz" : ", resting", status->frequency);
    buffer_printf(out, "\nCost:     %.2f%% of one core so far",
                  100 * (double)status->cpu_ns / (double)MAX(status->uptime, 1));
    if (status->memory)
        buffer_printf(out, ", and %.1f MiB", (double)status->memory / MIB);
    buffer_printf(out, "\nSamples:  %" PRIu64 " stored, %" PRIu64 " lost\n", status->kept,
                  status->lost);
}

static void print_holding(const struct holding *holding, struct buffer *out)
{
    buffer_printf(out, "%zu profile%s, %.1f MiB, ", holding->count, holding->count == 1 ? "" : "s",
                  (double)holding->size / MIB);
    append_times(out, &(struct time_span){.start = holding->start, .end = holding->end});
    buffer_printf(out, "\n");
}

static const char *condition_of(const struct backend_row *row)
{
    return !row->is_configured                                ? "not configured"
           : row->health.failed_at > row->health.delivered_at ? "failing"
           : row->health.delivered_at                         ? "delivering"
                                                              : "configured";
}

static void print_backend(const struct backend_row *row, struct buffer *out)
{
    AUTO_FREE char *name = copy_string(row->name);
    text_make_printable(name);
    buffer_printf(out, "Backend:  %s, %s\n", name, condition_of(row));
    if (row->health.delivered_at)
        append_time(out, "  last delivery: %F %T\n", row->health.delivered_at);
    if (row->health.failed_at) {
        append_time(out, "  last failure:  %F %T, ", row->health.failed_at);
        buffer_printf(out, "%s\n", row->health.failure);
    }
    const struct holding *const holdings[] = {&row->waiting, &row->refused, &row->damaged};
    static const char *const titles[] = {"in the spool:", "refused:", "damaged:"};
    for (size_t i = 0; i < COUNT_OF(holdings); i++) {
        if (i == 0 || holdings[i]->count)
            buffer_printf(out, "  %-14s %s", titles[i], holdings[i]->count ? "" : "nothing\n");
        if (holdings[i]->count)
            print_holding(holdings[i], out);
    }
}

static void print_status(const struct host_status *status, struct buffer *out)
{
    ARRAY_EACH (agent, status->agents)
        print_agent(agent, out);
    buffer_printf(out, "%sState:    %s\nHistory:  ",
                  status->agents.count ? "" : "Agent:    not running\n", status->state_dir);
    if (status->history.count)
        print_holding(&status->history, out);
    else
        buffer_printf(out, "none\n");
    ARRAY_EACH (row, status->backends)
        print_backend(row, out);
}

static void put_time(struct buffer *out, const char *name, int64_t time_ns)
{
    if (time_ns)
        json_put_number(out, name, (double)time_ns / NS_PER_SECOND);
}

static void put_holding(struct buffer *out, const char *name, const struct holding *holding)
{
    json_put_name(out, name);
    buffer_printf(out, "{");
    json_put_number(out, "profiles", (double)holding->count);
    json_put_number(out, "bytes", (double)holding->size);
    put_time(out, "start", holding->start);
    put_time(out, "end", holding->end);
    buffer_printf(out, "}");
}

static void put_agent(const struct running_agent *agent, struct buffer *out)
{
    const struct agent_status *status = &agent->status;
    json_begin_item(out, "{");
    json_put_number(out, "pid", status->pid);
    if (agent->has_answered) {
        put_time(out, "start", unix_ns() - status->uptime);
        put_time(out, "cpu_seconds", status->cpu_ns);
        json_put_number(out, "memory_bytes", (double)status->memory);
        json_put_number(out, "frequency", (double)status->frequency);
        json_put_number(out, "samples", (double)status->kept);
        json_put_number(out, "lost_samples", (double)status->lost);
    }
    buffer_printf(out, "}");
}

static void print_json(const struct host_status *status, struct buffer *out)
{
    buffer_printf(out, "{\"format\": 1");
    json_put_text(out, "state_dir", status->state_dir);
    put_holding(out, "history", &status->history);
    buffer_printf(out, ", \"agents\": [");
    ARRAY_EACH (agent, status->agents)
        put_agent(agent, out);
    buffer_printf(out, "], \"backends\": [");
    ARRAY_EACH (row, status->backends) {
        json_begin_item(out, "{");
        json_put_text(out, "name", row->name);
        json_put_text(out, "condition", condition_of(row));
        put_time(out, "last_delivery", row->health.delivered_at);
        put_time(out, "last_failure", row->health.failed_at);
        if (row->health.failed_at)
            json_put_text(out, "failure", row->health.failure);
        put_holding(out, "spool", &row->waiting);
        put_holding(out, "refused", &row->refused);
        put_holding(out, "damaged", &row->damaged);
        buffer_printf(out, "}");
    }
    buffer_printf(out, "]}\n");
}

int command_show_status(struct settings *settings)
{
    AUTO_FREE char *state_dir = state_path(settings->general.state_dir);
    struct host_status status = {state_dir};
    AUTO_BUFFER struct buffer text = {0};
    bool is_known = control_find_agents(state_dir, &status.agents) || errno == ENOENT;
    if (is_known) {
        list_backends(&status, &settings->shipping);
        for (enum outbox_folder folder = 0; folder <= FOLDER_HISTORY; folder++)
            read_folder(&status, folder);
        (settings->general.wants_json ? print_json : print_status)(&status, &text);
    } else {
        log_warning("cannot read %s: %s; run this as the agent's user", state_dir, strerror(errno));
    }
    if (geteuid() != 0 && !settings->general.state_dir && !status.agents.count)
        log_note("this is your own state directory; use sudo for the service's");
    control_free_agents(&status.agents);
    string_table_free(&status.names);
    ARRAY_FREE(status.backends);
    settings_destroy(settings);
    return is_known && write_all(STDOUT_FILENO, text.data, text.size) ? STATUS_DONE : STATUS_FAILED;
}
