/* Java methods by their address in the JVM: names, lines, and what they call. */
#pragma once

#include "runtimes/hotspot/changes.h"

struct java_class {
    uint64_t pool, holder, pool_cache;
    uint32_t pool_length;
    uint32_t name, file; /* in the methods' strings */
    uint64_t epoch;
    int64_t first_read_at;
    bool is_in_reused_memory;
};

struct java_method {
    uint64_t address, epoch;
    uint64_t name_symbol;
    uint64_t code_address;
    uint32_t code_size;
    uint32_t class_number, function;
    uint32_t first_line, last_line;
    uint32_t line_count;
    bool is_native;
    struct line_start {
        uint16_t bci, line;
    } lines[];
};

/* Ready once `changes` is set. */
struct java_methods {
    struct jvm_changes *changes;
    ARRAY(struct java_method *) all;
    ARRAY(struct java_class) classes;
    struct index index, class_index;
    struct string_table strings;
    size_t size; /* roughly, in bytes */
};

#define MAX_SYMBOL_SIZE 400

bool jvm_read_symbol(const struct jvm_changes *changes, uint64_t address,
                     char out[MAX_SYMBOL_SIZE]);

/* Leaves it empty and ready. */
void methods_clear(struct java_methods *methods);

/* NULL if there is no method. The result lasts until the next call. */
const struct java_method *methods_get(struct java_methods *methods, uint64_t address);
/* Whether the method was at its address when the sample in hand was taken. */
bool method_is_sure(const struct java_methods *methods, const struct java_method *method);
const char *method_class_name(const struct java_methods *methods, const struct java_method *method);
/* 0 if unknown. */
uint32_t method_line(const struct java_method *method, uint32_t bci);
/* Whether that bytecode calls a method of this name, or one that it does not name. */
bool method_may_call(const struct java_methods *methods, const struct java_method *caller,
                     uint32_t bci, uint64_t name_symbol);

static inline struct frame java_frame(uint32_t function, uint32_t line)
{
    return named_frame(RUNTIME_HOTSPOT, function, line);
}
