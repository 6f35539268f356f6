/* Distinct strings, numbered in the order of their first use. Number 0 is always "". */
#pragma once

#include "compat/array.h"
#include "compat/index.h"

/* A zeroed table is ready. Its strings stay in place until it is freed. */
struct string_table {
    ARRAY(char *) strings;
    struct index index;
    ARRAY(char *) blocks;
    char *room;
    size_t room_size;
};

void string_table_free(struct string_table *table);
uint32_t string_table_add(struct string_table *table, const char *text);

static inline size_t string_table_count(const struct string_table *table)
{
    return table->strings.count + 1;
}

static inline const char *string_table_get(const struct string_table *table, uint32_t number)
{
    return number ? table->strings.items[number - 1] : "";
}
