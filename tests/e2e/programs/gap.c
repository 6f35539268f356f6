/* gap [MS]: spends its time in code that only its neighbours have symbols for. */
#include "burn.h"

void without_symbol(long steps);

/* `before` has no size, and nothing describes the loop that follows it. */
__asm__(".text\n"
        ".globl before\n.type before, @function\n"
        "before: ret\n"
        ".Lloop: dec %rdi\njnz .Lloop\nret\n"
        ".globl without_symbol\n.type without_symbol, @function\n"
        "without_symbol: jmp .Lloop\n.size without_symbol, . - without_symbol\n");

int main(int argc, char **argv)
{
    long ms = number_argument(argc, argv, 1, 100);
    for (long end = thread_cpu_us() + ms * 1000; thread_cpu_us() < end;)
        without_symbol(500000);
    return 0;
}
