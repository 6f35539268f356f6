#include "agent/doctor/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "compat/json.h"
#include "compat/text.h"

static const char *const verdict_names[] = {"ok", "limited", "failed"};

void findings_add(finding_list *findings, const char *check, enum verdict verdict,
                  const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_make_printable(text);
    struct finding finding = {check, verdict, copy_string(text)};
    char *semicolon = verdict == VERDICT_OK ? NULL : strrchr(finding.detail, ';');
    if (semicolon) {
        *semicolon = '\0';
        finding.remedy = text_trim(semicolon + 1);
    }
    ARRAY_PUSH(*findings, finding);
}

void findings_free(finding_list *findings)
{
    ARRAY_EACH (finding, *findings)
        free(finding->detail);
    ARRAY_FREE(*findings);
}

enum verdict findings_worst(const finding_list *findings)
{
    enum verdict worst = VERDICT_OK;
    ARRAY_EACH (finding, *findings)
        worst = MAX(worst, finding->verdict);
    return worst;
}

void findings_print(const finding_list *findings, struct buffer *out)
{
    static const char *const conclusions[] = {
        "Everything works.",
        "oldflame works here, within the limits above.",
        "oldflame will not work as configured until what failed is mended.",
    };
    ARRAY_EACH (finding, *findings) {
        buffer_printf(out, "%-8s%-16s%s\n", verdict_names[finding->verdict], finding->check,
                      finding->detail);
        if (finding->remedy)
            buffer_printf(out, "%24sRemedy: %s\n", "", finding->remedy);
    }
    buffer_printf(out, "\n%s\n", conclusions[findings_worst(findings)]);
}

void findings_print_json(const finding_list *findings, struct buffer *out)
{
    buffer_printf(out, "{\"format\": 1");
    json_put_text(out, "version", PACKAGE_VERSION);
    json_put_text(out, "status", verdict_names[findings_worst(findings)]);
    buffer_printf(out, ", \"checks\": [");
    ARRAY_EACH (finding, *findings) {
        json_begin_item(out, "{");
        json_put_text(out, "check", finding->check);
        json_put_text(out, "status", verdict_names[finding->verdict]);
        json_put_text(out, "detail", finding->detail);
        json_put_text(out, "remedy", finding->remedy);
        buffer_printf(out, "}");
    }
    buffer_printf(out, "]}\n");
}
