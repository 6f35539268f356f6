/* moved_text anonymous|file|other MS: puts all of its text in other memory at the same address, as
 * programs do to get huge pages. Prints a line, waits for one, and spins. With "other", the new
 * memory has other code in a place that never runs. */
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

static OWN_FRAME void spin(long ms)
{
    burn_ms(ms);
}

static OWN_FRAME void outer(long ms)
{
    spin(ms);
}

struct text {
    char *start;
    size_t size;
};

static int find_text(struct dl_phdr_info *program, size_t size, void *context)
{
    (void)size;
    for (const ElfW(Phdr) *it = program->dlpi_phdr; it < program->dlpi_phdr + program->dlpi_phnum;
         it++) {
        uintptr_t start = (program->dlpi_addr + it->p_vaddr) & ~(uintptr_t)4095;
        uintptr_t end = program->dlpi_addr + it->p_vaddr + it->p_memsz;
        if (it->p_type == PT_LOAD && it->p_flags & PF_X)
            *(struct text *)context = (struct text){(char *)start, (end - start + 4095) & ~4095UL};
    }
    return 1;
}

int main(int argc, char **argv)
{
    struct text text = {0};
    dl_iterate_phdr(find_text, &text);
    int fd = argc > 1 && strcmp(argv[1], "file") == 0 ? memfd_create("huge", 0) : -1;
    if (argc < 3 || !text.start || (fd >= 0 && ftruncate(fd, (off_t)text.size + 4096) != 0))
        return 2;
    char *copy = mmap(NULL, text.size, PROT_READ | PROT_WRITE | PROT_EXEC,
                      fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, fd >= 0 ? 4096 : 0);
    memcpy(copy, text.start, text.size);
    if (strcmp(argv[1], "other") == 0)
        memset(copy + ((char *)find_text - text.start), 0xcc, 16);
    if (mremap(copy, text.size, text.size, MREMAP_MAYMOVE | MREMAP_FIXED, text.start) ==
            MAP_FAILED ||
        mprotect(text.start, text.size, PROT_READ | PROT_EXEC) != 0)
        return 1;
    puts("ready");
    fflush(stdout);
    getchar();
    outer(number_argument(argc, argv, 2, 0));
    return 0;
}
