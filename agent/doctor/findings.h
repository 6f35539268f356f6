/* What the doctor found, and its two printed forms. */
#pragma once

#include "compat/array.h"
#include "compat/buffer.h"

enum verdict {
    VERDICT_OK,
    VERDICT_LIMITED, /* profiles arrive, but hold less than they could */
    VERDICT_FAILED,
};

struct finding {
    const char *check; /* in snake case; scripts rely on it */
    enum verdict verdict;
    char *detail;
    const char *remedy; /* NULL, or within `detail`'s memory */
};

typedef ARRAY(struct finding) finding_list;

/* Unless all is well, the text is like an error's: the remedy follows its last semicolon. */
PRINTF_LIKE(4)
void findings_add(finding_list *findings, const char *check, enum verdict verdict,
                  const char *format, ...);
void findings_free(finding_list *findings);

enum verdict findings_worst(const finding_list *findings);
void findings_print(const finding_list *findings, struct buffer *out);
void findings_print_json(const finding_list *findings, struct buffer *out);
