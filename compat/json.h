/* JSON that is safe inside a script element too. */
#pragma once

#include "compat/buffer.h"

/* In quotes; NULL is null. */
void json_put_string(struct buffer *out, const char *text);
/* `"name": "text"`, after a comma unless it is the first of its object. */
void json_put_text(struct buffer *out, const char *name, const char *text);
/* The same up to the value, which the caller appends. */
void json_put_name(struct buffer *out, const char *name);
void json_put_number(struct buffer *out, const char *name, double number);
/* Appends `opening`, after a comma unless it is the first of its array. */
void json_begin_item(struct buffer *out, const char *opening);
