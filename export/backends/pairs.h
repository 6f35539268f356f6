/* The syntax of a backend's line: KIND=URL, then KEY=VALUE pairs with blanks between them. */
#pragma once

#include "compat/error.h"

enum value_form {
    VALUE_UNKNOWN, /* there is no such key */
    VALUE_WORD,
    VALUE_WORDS,
    VALUE_URL,
    VALUE_PATH,
    VALUE_SECRET_PATH, /* of a file that holds a secret */
    VALUE_HEADER,
};

/* The form of value that this kind or setting takes. The key is `length` bytes long. */
typedef enum value_form form_finder(const char *key, size_t length);

struct pair {
    const char *key; /* in lower case, with '-' for '_' */
    const char *value;
    enum value_form form;
};

/* Cuts the next pair off `*rest`, in place. A key with no '=' has the value "". What could be read
 * in two ways is refused. Errors quote no value, since any may be a secret. */
bool pair_cut(char **rest, form_finder *find_form, struct pair *pair, struct error *error);
/* Whether `length` bytes spell this key, in any letter case and with '_' for '-'. */
bool key_equals(const char *text, size_t length, const char *key);
