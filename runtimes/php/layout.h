/* Where each version of PHP keeps what we read, on 64-bit machines. tests/e2e/programs/php_layout.c
 * prints a version's row from its headers: zend_compile.h, zend_globals.h and zend_generators.h. */
#pragma once

#include <stdint.h>

/* The same from 7.0 on. The first, and those of functions and classes, hold in PHP 5 too. */
enum {
    PHP_FRAME_OPLINE = 0,
    PHP5_FRAME_CALLED = 8, /* function_state.function */
    PHP_FRAME_FUNC = 24,
    PHP_FRAME_THIS = 32,
    PHP_FRAME_CALL_INFO = 40,
    PHP_FUNCTION_NAME = 8,
    PHP_FUNCTION_SCOPE = 16,
    PHP_CLASS_NAME = 8,
    PHP_STRING_LEN = 16,
    PHP_STRING_VAL = 24,
    PHP_INTERNAL_FUNCTION = 1,
    PHP_USER_FUNCTION = 2,
    PHP_EVAL_CODE = 4,
};

struct php_layout {
    uint16_t major, minor;
    uint16_t current_execute_data; /* in executor_globals */
    uint16_t prev_execute_data;
    uint16_t call_top_bit;
    uint16_t last, opcodes, refcount, filename, line_start; /* of zend_op_array */
    uint16_t op_size, op_lineno;
    uint16_t generator_frame, generator_parent;
    uint16_t op_array, nested; /* of a frame, in PHP 5 only */
};

/* NULL for a version that we do not know. */
const struct php_layout *php_layout_of(unsigned major, unsigned minor);
