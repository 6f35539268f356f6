#include "agent/doctor/doctor.h"

#include <string.h>
#include <sys/utsname.h>

#include "agent/doctor/examinations.h"
#include "agent/options/exit_status.h"
#include "agent/settings/table.h"
#include "compat/file.h"
#include "compat/log.h"
#include "compat/perf/probe.h"

static examination *const examinations[] = {
    examine_target,   examine_sampling, examine_other_events, examine_workers,
    examine_runtimes, examine_storage,  examine_backends,
};

static void describe_host(finding_list *findings)
{
    struct utsname host = {.release = ""};
    uname(&host);
    findings_add(findings, "host", VERDICT_OK,
                 "Linux %s on %s, %ld CPUs online, uid %u, kernel.perf_event_paranoid %ld",
                 host.release, host.machine, sysconf(_SC_NPROCESSORS_ONLN), geteuid(),
                 perf_paranoia());
}

static void describe_config(const struct settings *settings, finding_list *findings)
{
    size_t from_file = 0;
    ARRAY_EACH (given, settings->from_files)
        from_file += given->source == FROM_FILE;
    const char *path = settings->general.config ? settings->general.config : DEFAULT_CONFIG;
    if (!settings->general.config && access(path, F_OK) == 0 && access(path, R_OK) != 0)
        findings_add(findings, "config", VERDICT_LIMITED,
                     "%s is ignored, since this user cannot read it; run as root", path);
    else if (!settings->general.config && access(path, F_OK) != 0)
        findings_add(findings, "config", VERDICT_OK, "valid; there is no %s", path);
    else
        findings_add(findings, "config", VERDICT_OK, "valid, with %zu settings from %s", from_file,
                     path);
}

static bool has_json_flag(const struct flags *flags)
{
    ARRAY_EACH (given, flags->given)
        if (given->row == table_find("json"))
            return true;
    return false;
}

int command_doctor(const struct flags *flags)
{
    finding_list findings = {0};
    struct error error;
    describe_host(&findings);
    struct settings *settings = settings_read(DOCTOR_COMMANDS, flags, &error);
    bool wants_json = settings ? settings->general.wants_json : has_json_flag(flags);
    if (settings) {
        log_set_level(settings->general.is_verbose ? LOG_DETAILS : LOG_WARNINGS);
        describe_config(settings, &findings);
        for (size_t i = 0; i < COUNT_OF(examinations); i++)
            examinations[i](settings, &findings);
        settings_destroy(settings);
    } else {
        findings_add(&findings, "config", VERDICT_FAILED, "%s", error.text);
    }
    AUTO_BUFFER struct buffer text = {0};
    (wants_json ? findings_print_json : findings_print)(&findings, &text);
    bool works = findings_worst(&findings) != VERDICT_FAILED;
    findings_free(&findings);
    return write_all(STDOUT_FILENO, text.data, text.size) && works ? STATUS_DONE : STATUS_FAILED;
}
