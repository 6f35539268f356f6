/* Prints the row of runtimes/php/layout.c for the PHP whose headers this is built against. */
#if __has_include(<main/php.h>)
#include <main/php.h>

#include <Zend/zend_generators.h>

#include "runtimes/php/layout.h"

#define SAME(ours, theirs) _Static_assert((ours) == (theirs), #ours)
SAME(PHP_FRAME_OPLINE, offsetof(zend_execute_data, opline));
SAME(PHP_FRAME_FUNC, offsetof(zend_execute_data, func));
SAME(PHP_FRAME_THIS, offsetof(zend_execute_data, This));
SAME(PHP_FRAME_CALL_INFO, offsetof(zend_execute_data, This.u1.type_info));
SAME(PHP_FUNCTION_NAME, offsetof(zend_function, common.function_name));
SAME(PHP_FUNCTION_SCOPE, offsetof(zend_function, common.scope));
SAME(PHP_CLASS_NAME, offsetof(zend_class_entry, name));
SAME(PHP_STRING_LEN, offsetof(zend_string, len));
SAME(PHP_STRING_VAL, offsetof(zend_string, val));
SAME(PHP_OP_LINENO, offsetof(zend_op, lineno));
SAME(PHP_OP_SIZE, sizeof(zend_op));
SAME(PHP_INTERNAL_FUNCTION, ZEND_INTERNAL_FUNCTION);
SAME(PHP_USER_FUNCTION, ZEND_USER_FUNCTION);
SAME(PHP_EVAL_CODE, ZEND_EVAL_CODE);

#ifndef ZEND_CALL_INFO_SHIFT
#define ZEND_CALL_INFO_SHIFT 0
#endif
#undef printf

int main(void)
{
    printf("{%d, %d, %zu, %zu, %d, %zu, %zu, %zu, %zu, %zu, %zu, %zu},\n", PHP_MAJOR_VERSION,
           PHP_MINOR_VERSION, offsetof(zend_executor_globals, current_execute_data),
           offsetof(zend_execute_data, prev_execute_data),
           __builtin_ctz(ZEND_CALL_TOP) + ZEND_CALL_INFO_SHIFT, offsetof(zend_op_array, last),
           offsetof(zend_op_array, opcodes), offsetof(zend_op_array, refcount),
           offsetof(zend_op_array, filename), offsetof(zend_op_array, line_start),
           offsetof(zend_generator, execute_data), offsetof(zend_generator, node.parent));
    return 0;
}
#endif
