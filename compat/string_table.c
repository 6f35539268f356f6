#include "compat/string_table.h"

#define BLOCK_SIZE (16 * KIB)

void string_table_free(struct string_table *table)
{
    ARRAY_EACH (block, table->blocks)
        free(*block);
    ARRAY_FREE(table->blocks);
    ARRAY_FREE(table->strings);
    index_free(&table->index);
    *table = (struct string_table){0};
}

static char *store(struct string_table *table, const char *text, size_t size)
{
    if (size > table->room_size) {
        table->room_size = MAX(size, BLOCK_SIZE);
        table->room = reallocate(NULL, table->room_size, 1);
        ARRAY_PUSH(table->blocks, table->room);
    }
    char *copy = memcpy(table->room, text, size);
    table->room += size;
    table->room_size -= size;
    return copy;
}

uint32_t string_table_add(struct string_table *table, const char *text)
{
    size_t length = strlen(text);
    if (length == 0)
        return 0;
    uint64_t hash = hash_bytes(text, length);
    INDEX_EACH_MATCH (match, &table->index, hash)
        if (strcmp(string_table_get(table, match.id), text) == 0)
            return match.id;
    ARRAY_PUSH(table->strings, store(table, text, length + 1));
    uint32_t number = (uint32_t)table->strings.count;
    index_insert(&table->index, hash, number);
    return number;
}
