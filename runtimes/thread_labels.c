#include "runtimes/thread_labels.h"

#include <stdio.h>
#include <string.h>

#include "compat/text.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static bool take_id(char *id, size_t bytes, const char *text)
{
    size_t length = strlen(text);
    if (length != 2 * bytes || strspn(text, "0123456789abcdef") != length)
        return false;
    if (strspn(text, "0") != length)
        memcpy(id, text, length + 1);
    return true;
}

void thread_labels_set_ids(struct thread_labels *labels, const uint8_t trace_id[TRACE_ID_BYTES],
                           const uint8_t span_id[SPAN_ID_BYTES])
{
    char text[sizeof labels->trace_id];
    text_hex(text, trace_id, TRACE_ID_BYTES);
    take_id(labels->trace_id, TRACE_ID_BYTES, text);
    text_hex(text, span_id, SPAN_ID_BYTES);
    if (labels->trace_id[0])
        take_id(labels->span_id, SPAN_ID_BYTES, text);
}

void thread_labels_add(struct thread_labels *labels, char *key, char *value)
{
    /* The names that Pyroscope's and Parca's helpers use. */
    bool is_trace = strcmp(key, "trace_id") == 0 || strcmp(key, "otel.traceid") == 0;
    if ((is_trace && take_id(labels->trace_id, TRACE_ID_BYTES, value)) ||
        (strcmp(key, "span_id") == 0 && take_id(labels->span_id, SPAN_ID_BYTES, value)))
        return;
    for (char *at = key; *(at += strspn(at, KEY_CHARACTERS));)
        *at = '_';
    text_make_printable(value);
    size_t used = strlen(labels->lines);
    size_t key_length = strlen(key);
    for (const char *line = labels->lines; *line; line = strchr(line, '\n') + 1)
        if (strncmp(line, key, key_length) == 0 && line[key_length] == '=')
            return;
    if (!*key || !*value || labels->count == MAX_THREAD_LABELS ||
        used + key_length + strlen(value) + sizeof "=\n" > sizeof labels->lines)
        return;
    snprintf(labels->lines + used, sizeof labels->lines - used, "%s=%s\n", key, value);
    labels->count++;
}
