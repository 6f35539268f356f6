#include "compat/json.h"

#include <string.h>

#include "compat/memory.h"
#include "compat/text.h"

void json_put_string(struct buffer *out, const char *text)
{
    if (!text) {
        buffer_printf(out, "null");
        return;
    }
    AUTO_FREE char *valid = copy_string(text);
    text_make_utf8(valid);
    buffer_append(out, "\"", 1);
    for (const char *at = valid; *at;) {
        uint32_t character = (uint8_t)*at;
        size_t size = strchr("\"\\<", *at) ? 1 : text_control_at(at, &character);
        if (size)
            buffer_printf(out, "\\u%04x", character);
        else
            buffer_append(out, at, 1);
        at += MAX(size, 1);
    }
    buffer_append(out, "\"", 1);
}

static void separate(struct buffer *out, const char *comma)
{
    if (out->size && !strchr("{[", out->data[out->size - 1]))
        buffer_printf(out, "%s", comma);
}

void json_put_name(struct buffer *out, const char *name)
{
    separate(out, ", ");
    buffer_printf(out, "\"%s\": ", name);
}

void json_put_text(struct buffer *out, const char *name, const char *text)
{
    json_put_name(out, name);
    json_put_string(out, text);
}

void json_put_number(struct buffer *out, const char *name, double number)
{
    json_put_name(out, name);
    buffer_printf(out, number > 1e15 || number < -1e15 ? "%.0f" : "%.16g", number);
}

void json_begin_item(struct buffer *out, const char *opening)
{
    separate(out, ",\n  ");
    buffer_printf(out, "%s", opening);
}
