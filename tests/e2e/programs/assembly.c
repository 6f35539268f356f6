/* Calls the functions of assembly.s. Before each call, a chain of other
 * calls leaves its frames where the assembly's will be, and ends in that very function. */
#include "modes.h"

enum {
    ROUNDS = 500000
};

#define CALLERS(function, call)                                                                    \
    void function(long rounds);                                                                    \
    static void (*volatile pointer_to_##function)(long) = function;                                \
    /* NOLINTNEXTLINE(misc-no-recursion) */                                                        \
    static OWN_FRAME void decoy_of_##function(int depth)                                           \
    {                                                                                              \
        if (depth)                                                                                 \
            decoy_of_##function(depth - 1);                                                        \
        else                                                                                       \
            function(1);                                                                           \
        __asm__ volatile("");                                                                      \
    }                                                                                              \
    static OWN_FRAME void calls_##function(long ms)                                                \
    {                                                                                              \
        FOR_MS(ms, 8)                                                                              \
        {                                                                                          \
            decoy_of_##function(left * 9);                                                         \
            (call)(ROUNDS);                                                                        \
        }                                                                                          \
        (void)pointer_to_##function;                                                               \
    }

CALLERS(in_register, pointer_to_in_register)
CALLERS(with_bare_cfi, pointer_to_with_bare_cfi)
CALLERS(in_frame, pointer_to_in_frame)
CALLERS(with_helper, pointer_to_with_helper)
CALLERS(leaves_by_pointer, pointer_to_leaves_by_pointer)
CALLERS(below_sp, below_sp)

MAIN_OF_MODES(MODE(calls_in_register), MODE(calls_with_bare_cfi), MODE(calls_in_frame),
              MODE(calls_with_helper), MODE(calls_leaves_by_pointer), MODE(calls_below_sp))
