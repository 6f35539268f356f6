/* dozes [touch]: the calls of chain.c without end, at a tenth of a CPU. With an argument, it first
 * reads all of its file that the unwinder needs, so that this is in the page cache. */
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

#include "burn.h"

static OWN_FRAME void spin(void)
{
    burn_ms(10);
}

static OWN_FRAME void inner(void)
{
    spin();
}

static OWN_FRAME void outer(void)
{
    inner();
}

static void touch(const char *path)
{
    int fd = open(path, O_RDONLY);
    static char bytes[65536];
    ElfW(Ehdr) header;
    if (read(fd, &header, sizeof header) < 0 || read(fd, bytes, 4 * 4096) < 0 ||
        pread(fd, bytes, sizeof bytes, (off_t)header.e_shoff - 1024) < 0)
        _exit(1);
    close(fd);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        touch(argv[0]);
    outer();
    putchar('\n');
    fflush(stdout);
    while (usleep(90000) == 0)
        outer();
    return 0;
}
