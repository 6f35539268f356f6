/* Prints the row of runtimes/php/layout.c for the PHP whose headers this is built against. */
#if __has_include(<main/php.h>)
#include <stddef.h>

#include <main/php.h>

#include "runtimes/php/layout.h"

#define SAME(ours, theirs) _Static_assert((ours) == (theirs), #ours)
#define FRAME(field) offsetof(zend_execute_data, field)
#define CODE(field) offsetof(zend_op_array, field)
SAME(PHP_FRAME_OPLINE, FRAME(opline));
SAME(PHP_FUNCTION_NAME, offsetof(zend_function, common.function_name));
SAME(PHP_FUNCTION_SCOPE, offsetof(zend_function, common.scope));
SAME(PHP_CLASS_NAME, offsetof(zend_class_entry, name));
SAME(PHP_INTERNAL_FUNCTION, ZEND_INTERNAL_FUNCTION);
SAME(PHP_USER_FUNCTION, ZEND_USER_FUNCTION);
SAME(PHP_EVAL_CODE, ZEND_EVAL_CODE);

#if PHP_MAJOR_VERSION == 5
SAME(PHP5_FRAME_CALLED, FRAME(function_state.function));
#define CALL_TOP_BIT 0
#define LAST_COLUMNS 0UL, 0UL, FRAME(op_array), FRAME(nested)
#else
#include <Zend/zend_generators.h>
SAME(PHP_FRAME_FUNC, FRAME(func));
SAME(PHP_FRAME_THIS, FRAME(This));
SAME(PHP_FRAME_CALL_INFO, FRAME(This.u1.type_info));
SAME(PHP_STRING_LEN, offsetof(zend_string, len));
SAME(PHP_STRING_VAL, offsetof(zend_string, val));
#ifndef ZEND_CALL_INFO_SHIFT
#define ZEND_CALL_INFO_SHIFT 0
#endif
#define CALL_TOP_BIT (__builtin_ctz(ZEND_CALL_TOP) + ZEND_CALL_INFO_SHIFT)
#define LAST_COLUMNS                                                                               \
    offsetof(zend_generator, execute_data), offsetof(zend_generator, node.parent), 0UL, 0UL
#endif
#undef printf

int main(void)
{
    printf("{%d, %d, %zu, %zu, %d, %zu, %zu, %zu, %zu, %zu, %zu, %zu, %zu, %zu, %zu, %zu},\n",
           PHP_MAJOR_VERSION, PHP_MINOR_VERSION,
           offsetof(zend_executor_globals, current_execute_data), FRAME(prev_execute_data),
           CALL_TOP_BIT, CODE(last), CODE(opcodes), CODE(refcount), CODE(filename),
           CODE(line_start), sizeof(zend_op), offsetof(zend_op, lineno), LAST_COLUMNS);
    return 0;
}
#endif
