#include "export/report/counters.h"

#include <inttypes.h>
#include <stdio.h>

#include "compat/buffer.h"
#include "compat/text.h"

static void add(struct counters *counters, const struct counter *more)
{
    for (size_t i = 0; i < counters->count; i++) {
        if (strcmp(counters->items[i].name, more->name) == 0) {
            counters->items[i].value += more->value;
            return;
        }
    }
    if (counters->count < MAX_COUNTERS)
        counters->items[counters->count++] = *more;
}

bool counters_read(struct counters *counters, const char *comment)
{
    const char *at = text_after(comment, "oldflame ") ? strstr(comment, ": kept=") : NULL;
    if (!at)
        return false;
    at++;
    struct counter counter;
    int length = 0;
    for (int i = 0; i < MAX_COUNTERS && sscanf(at, " %39[a-z_]=%19" SCNu64 "%n", counter.name,
                                               &counter.value, &length) == 2;
         i++, at += length)
        add(counters, &counter);
    return true;
}

void counters_write(const struct counters *counters, struct profile *profile)
{
    if (!counters->count)
        return;
    AUTO_BUFFER struct buffer comment = {0};
    buffer_printf(&comment, "oldflame " PACKAGE_VERSION ":");
    for (size_t i = 0; i < counters->count; i++)
        buffer_printf(&comment, " %s=%" PRIu64, counters->items[i].name, counters->items[i].value);
    ARRAY_PUSH(profile->comments, profile_string(profile, comment.data));
}
