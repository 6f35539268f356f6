/* based_on_r12 [MS]: spins in a function whose frame can be found only through R12. */
#include "burn.h"

void spin_on_r12(long steps);

__asm__(".text\n.globl spin_on_r12\n.type spin_on_r12, @function\n"
        "spin_on_r12: .cfi_startproc\n"
        "push %r12\n.cfi_def_cfa_offset 16\n.cfi_offset r12, -16\n"
        "mov %rsp, %r12\n.cfi_def_cfa_register r12\n"
        /* Where a walk would go if it took R8 for R12: to a frame that seems called from decoy. */
        "lea .Lin_decoy(%rip), %rax\npush %rax\npush %rax\nmov %rsp, %r8\nmov %rsp, %r9\n"
        "1: dec %rdi\njnz 1b\n"
        "mov %r12, %rsp\npop %r12\n.cfi_def_cfa rsp, 8\nret\n.cfi_endproc\n"
        ".size spin_on_r12, . - spin_on_r12\n"
        ".type decoy, @function\ndecoy: call decoy\n.Lin_decoy: ret\n.size decoy, . - decoy\n");

int main(int argc, char **argv)
{
    long ms = number_argument(argc, argv, 1, 100);
    for (long end = thread_cpu_us() + ms * 1000; thread_cpu_us() < end;)
        spin_on_r12(500000);
    return 0;
}
