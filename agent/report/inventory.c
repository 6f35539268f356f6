#include "agent/report/inventory.h"

#include "export/report/overview.h"
#include "export/report/terminal.h"

#define MOST_VALUE_WIDTH 64

static bool is_named(const struct inventory *inventory, uint32_t string, const char *text)
{
    return strcmp(string_table_get(&inventory->strings, string), text) == 0;
}

static void add_value(struct inventory *inventory, struct inventory_row *row, const char *value)
{
    for (size_t i = 0; i < row->value_count; i++)
        if (is_named(inventory, row->values[i], value))
            return;
    row->has_more = row->value_count == INVENTORY_VALUES;
    if (!row->has_more)
        row->values[row->value_count++] = string_table_add(&inventory->strings, value);
}

static void add_label(struct inventory *inventory, const char *key, const char *value)
{
    size_t at = 0;
    while (at < inventory->label_count && !is_named(inventory, inventory->labels[at].key, key))
        at++;
    if (at == INVENTORY_KEYS)
        return;
    if (at == inventory->label_count)
        inventory->labels[inventory->label_count++].key =
            string_table_add(&inventory->strings, key);
    add_value(inventory, &inventory->labels[at], value);
}

void inventory_add(struct inventory *inventory, const struct profile *profile)
{
    for (size_t i = 0; i < profile->value_type_count; i++)
        add_value(inventory, &inventory->types,
                  profile_text(profile, profile->value_types[i].type));
    char room[LABEL_NUMBER_SIZE];
    ARRAY_EACH (label, profile->labels)
        add_label(inventory, profile_text(profile, label->key), label_value(profile, label, room));
}

static void print_text(const struct inventory *inventory, uint32_t string, struct buffer *out)
{
    put_fitted(&(struct terminal){0}, INK_PLAIN, string_table_get(&inventory->strings, string),
               MOST_VALUE_WIDTH, out);
}

static void print_values(const struct inventory *inventory, const struct inventory_row *row,
                         struct buffer *out)
{
    for (size_t i = 0; i < row->value_count; i++) {
        buffer_printf(out, "%s", i ? ", " : "");
        print_text(inventory, row->values[i], out);
    }
    buffer_printf(out, "%s\n", row->has_more ? " and more" : "");
}

void inventory_print(const struct inventory *inventory, struct buffer *out)
{
    buffer_printf(out, "  times: ");
    append_times(out, &inventory->times);
    buffer_printf(out, " (%zu profile%s)\n  types: ", inventory->times.profiles,
                  inventory->times.profiles == 1 ? "" : "s");
    print_values(inventory, &inventory->types, out);
    for (size_t i = 0; i < inventory->label_count; i++) {
        buffer_printf(out, "  label ");
        print_text(inventory, inventory->labels[i].key, out);
        buffer_printf(out, ": ");
        print_values(inventory, &inventory->labels[i], out);
    }
}

void inventory_free(struct inventory *inventory)
{
    string_table_free(&inventory->strings);
}
