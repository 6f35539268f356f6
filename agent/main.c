#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "agent/commands/flush.h"
#include "agent/commands/record.h"
#include "agent/commands/report.h"
#include "agent/commands/run.h"
#include "agent/commands/status.h"
#include "agent/commands/symbolize.h"
#include "agent/commands/top.h"
#include "agent/doctor/doctor.h"
#include "agent/settings/table.h"
#include "agent/supervisor/destinations.h"
#include "compat/crash.h"
#include "compat/log.h"
#include "export/backends/backend.h"
#include "export/backends/url.h"

static int failure(int status, const struct error *error)
{
    log_warning("%s", error->text);
    return status;
}

static int print(const struct buffer *text)
{
    if (write_all(STDOUT_FILENO, text->data, text->size))
        return STATUS_DONE;
    log_warning("cannot write to stdout: %s", strerror(errno));
    return STATUS_FAILED;
}

static int flush_in(const struct settings *settings, const struct state *state)
{
    int64_t limit = settings->capture.deadline ? settings->capture.deadline : DEFAULT_DEADLINE;
    return command_flush(&settings->shipping, &settings->agent_metrics, state,
                         monotonic_ns() + limit);
}

static int symbolize_in(const struct settings *settings, const struct state *state)
{
    return command_symbolize(&settings->symbolizer, state, settings->operands[0],
                             settings->general.output);
}

static int with_state(struct settings *settings, bool is_needed,
                      int (*work)(const struct settings *, const struct state *))
{
    struct state state;
    struct error error;
    int status = open_state_for(settings, is_needed, &state, &error)
                     ? work(settings, &state)
                     : failure(STATUS_FAILED, &error);
    state_close(&state);
    settings_destroy(settings);
    return status;
}

static int flush(struct settings *settings)
{
    return with_state(settings, true, flush_in);
}

static int symbolize(struct settings *settings)
{
    return with_state(settings, false, symbolize_in);
}

static int show_config(struct settings *settings)
{
    AUTO_BUFFER struct buffer text = {0};
    settings_print(settings, &text);
    settings_destroy(settings);
    return print(&text);
}

static int print_version(const struct flags *flags)
{
    (void)flags;
    return puts(PACKAGE_STRING) < 0 ? STATUS_FAILED : STATUS_DONE;
}

enum operands {
    NO_OPERANDS,
    ONE_FILE,
    ANY_FILES,
    A_COMMAND
};

static const struct subcommand {
    const char *name, *usage;
    unsigned bit;
    enum operands operands;
    int (*run)(struct settings *settings); /* takes them over */
    const char *purpose;
    int (*run_on_flags)(const struct flags *flags); /* instead, to read the settings itself */
} subcommands[] = {
    {"record", " [-- COMMAND...]", FOR_RECORD, A_COMMAND, command_record,
     "one capture: of a command, else of -p or --cgroup, else of the host"},
    {"run", "", FOR_RUN, NO_OPERANDS, command_run, "the same, window after window, until stopped"},
    {"top", "", FOR_TOP, NO_OPERANDS, command_top, "a live view by service, process and function"},
    {"report", " [FILE|DIR...]", FOR_REPORT, ANY_FILES, command_report,
     "show the history or other profiles: a table, a flame graph or a diff"},
    {"status", "", FOR_STATUS, NO_OPERANDS, command_show_status,
     "say whether an agent runs, and how its history and backends are doing"},
    {"flush", "", FOR_FLUSH, NO_OPERANDS, flush, "try now to ship all that is in the spool"},
    {"symbolize", " FILE", FOR_SYMBOLIZE, ONE_FILE, symbolize,
     "add names to a profile that has only addresses"},
    {"doctor", "", DOCTOR_COMMANDS, NO_OPERANDS, NULL,
     "say what works on this host, and the remedy for what does not", command_doctor},
    {"config", "", FOR_ALL, NO_OPERANDS, show_config,
     "check the configuration and print what is in effect"},
    {"version", "", 0, NO_OPERANDS, NULL, "print the version", print_version},
};

/* With `only` NULL, of the whole program. */
static int print_help(const struct subcommand *only)
{
    AUTO_BUFFER struct buffer text = {0};
    if (only) {
        buffer_printf(&text, "Usage: oldflame %s [OPTION...]%s\n  %s\n", only->name, only->usage,
                      only->purpose);
    } else {
        buffer_printf(&text, "Usage: oldflame COMMAND [OPTION...]\n"
                             "A continuous profiler for Linux hosts without eBPF.\n\n");
        for (size_t i = 0; i < COUNT_OF(subcommands); i++)
            buffer_printf(&text, "  %-10s %s\n", subcommands[i].name, subcommands[i].purpose);
    }
    table_print_help(only ? only->bit : FOR_ALL, &text);
    return print(&text);
}

static const struct subcommand *find_subcommand(const char *name, struct error *error)
{
    error_set(error, "unknown command '%s'; oldflame --help lists them", name);
    for (const struct subcommand *known = subcommands; known < subcommands + COUNT_OF(subcommands);
         known++) {
        if (strcmp(name, known->name) == 0)
            return known;
        if (edit_distance(name, known->name) <= strlen(known->name) / 3)
            error_set(error, "unknown command '%s'; did you mean '%s'?", name, known->name);
    }
    return NULL;
}

static bool check_operands(const struct subcommand *subcommand, const struct flags *flags,
                           struct error *error)
{
    char **operands = flags->operands;
    if (subcommand->operands == ONE_FILE && !operands[0])
        return FAIL(error, "no file was given; write oldflame %s FILE", subcommand->name);
    const char *extra = operands[subcommand->operands == ONE_FILE];
    if (!extra || subcommand->operands == ANY_FILES)
        return true;
    /* The rest of a --backend that lacks its quotes, so it may be a secret. */
    bool is_of_backend =
        url_after_scheme(extra) != extra || (strchr(extra, '=') && backend_has_setting(extra));
    if (is_of_backend && !flags->has_separator)
        return FAIL(error,
                    "a URL or a backend's setting stands by itself; put quotes around the whole of "
                    "--backend 'KIND=URL SETTING=VALUE'");
    if (subcommand->operands == A_COMMAND)
        return true;
    ARRAY_EACH (given, flags->given)
        if (given->row->redact)
            return FAIL(error,
                        "%s has no use for the words after its options; put quotes around the "
                        "whole value of --%s",
                        subcommand->name, given->row->name);
    return FAIL(error, "%s has no use for '%s'; see oldflame %s --help", subcommand->name, extra,
                subcommand->name);
}

static int run_subcommand(const struct subcommand *subcommand, int argc, char **argv,
                          struct flags *flags)
{
    struct error error;
    if (!read_flags(argc, argv, subcommand->bit, subcommand->operands == A_COMMAND, flags, &error))
        return failure(STATUS_USAGE, &error);
    if (flags->wants_help)
        return print_help(subcommand);
    if (!check_operands(subcommand, flags, &error))
        return failure(STATUS_USAGE, &error);
    if (subcommand->operands == A_COMMAND && flags->operands[0])
        worker_withhold_arguments(flags->operands + 1);
    if (subcommand->run_on_flags)
        return subcommand->run_on_flags(flags);
    struct settings *settings = settings_read(subcommand->bit, flags, &error);
    if (!settings)
        return failure(STATUS_USAGE, &error);
    settings_apply_log_level(settings);
    return subcommand->run(settings);
}

/* Started with one of them closed, we would print into the next file that we open. */
static void fill_standard_streams(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    close_fd(&fd);
}

static bool is_one_of(const char *word, const char *first, const char *second)
{
    return strcmp(word, first) == 0 || strcmp(word, second) == 0;
}

int main(int argc, char **argv)
{
    secrets_wipe_stack(); /* the dynamic linker has read the environment */
    fill_standard_streams();
    crash_report_faults();
    log_init();
    struct error error = {"no command was given; oldflame --help lists them"};
    if (argc < 2)
        return failure(STATUS_USAGE, &error);
    if (is_one_of(argv[1], "--version", "-V"))
        return print_version(NULL);
    bool wants_help = is_one_of(argv[1], "--help", "-h") || strcmp(argv[1], "help") == 0;
    if (wants_help && argc == 2)
        return print_help(NULL);
    const struct subcommand *subcommand = find_subcommand(argv[1 + wants_help], &error);
    if (!subcommand)
        return failure(STATUS_USAGE, &error);
    if (wants_help)
        return print_help(subcommand);
    struct flags flags;
    int status = run_subcommand(subcommand, argc - 1, argv + 1, &flags);
    given_list_free(&flags.given);
    return status;
}
