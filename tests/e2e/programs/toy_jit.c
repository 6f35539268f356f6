/* Generates one function and prints its address. For each line of input it then runs that function
 * for 100 ms of CPU time, and says so. With a path, it maps that file as a JIT does its jitdump. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "burn.h"

/* push %rbp; mov %rsp, %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const unsigned char count_down_code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                                0xcf, 0x75, 0xfb, 0x5d, 0xc3};

int main(int argc, char **argv)
{
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED ||
        (argc > 1 && mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE,
                          open(argv[1], O_RDONLY | O_CLOEXEC), 0) == MAP_FAILED))
        return 1;
    memcpy(code, count_down_code, sizeof count_down_code);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("ready\n%p\n", code);
    while (getchar() != EOF) {
        for (long end = thread_cpu_us() + 100000; thread_cpu_us() < end;)
            ((void (*)(long))code)(1000000);
        puts("done");
    }
    return 0;
}
