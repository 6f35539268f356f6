/* Where each version of Ruby keeps what we read, on 64-bit machines.
 * tests/e2e/programs/ruby_layout.c prints a version's row from the headers in its source:
 * vm_core.h, iseq.h and method.h. */
#pragma once

#include <stdint.h>

/* The same from 2.0 on. */
enum {
    RUBY_TYPE_MASK = 0x1f,
    RUBY_TYPE_STRING = 5,
    RUBY_TYPE_ARRAY = 7,
    RUBY_TYPE_DATA = 0xc,
    RUBY_EMBED_FLAG = 1 << 13, /* set in an array that holds its own items, and clear in a string */
    RUBY_HEAP_LENGTH = 16,
    RUBY_STRING_POINTER = 24,
    RUBY_ARRAY_ITEMS = 16,
    RUBY_ARRAY_POINTER = 32,
    RUBY_DATA_POINTER = 32,
    RUBY_FRAME_PC = 0,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order of the printed row */
struct ruby_layout {
    uint16_t major, minor;
    uint16_t vm_stack; /* of an execution context or, to 2.4, a thread; its size and cfp follow */
    struct {
        uint16_t size, iseq, ep;
        uint16_t flag; /* 0 where the flags are at ep[0] */
        uint16_t me;   /* 0 where the method entry is below ep */
    } frame;
    struct {
        uint32_t mask, cfunc, dummy, finish; /* without `dummy`, the outermost frame is one */
    } magic;
    uint16_t iseq_body; /* 0 where a frame points at the body itself */
    struct {
        uint16_t iseq_size, encoded, path, label, first_line, first_line_is_fixnum;
        uint16_t lines, line_count;
        uint16_t succ_index; /* 0 where entries hold their position */
    } body;
    uint16_t line_size, line_no; /* of an entry */
    uint16_t method_def, original_id, embedded_text;
    uint16_t last_operator_id; /* 0 where the names of IDs are in an st_table */
};

/* NULL for a version that we do not know. */
const struct ruby_layout *ruby_layout_of(unsigned major, unsigned minor);
