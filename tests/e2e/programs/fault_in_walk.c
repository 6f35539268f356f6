/* Preloaded. Once, gives the sampler a wild pointer in the middle of a walk: the code that reads an
 * unwind rule's operations is ours, and not libdw's. Counts that in the file $FAULT_IN_WALK. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static char *has_faulted;

int dwarf_frame_cfa(void *frame, void **ops, size_t *count);

__attribute__((constructor)) static void share(void)
{
    const char *path = getenv("FAULT_IN_WALK");
    int fd = path ? open(path, O_RDWR) : -1;
    has_faulted = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

int dwarf_frame_cfa(void *frame, void **ops, size_t *count)
{
    __typeof__(dwarf_frame_cfa) *real = dlsym(RTLD_NEXT, "dwarf_frame_cfa");
    int result = real(frame, ops, count);
    if (result == 0 && *count == 1 && !*has_faulted) {
        *has_faulted = 1;
        *ops = (void *)64;
    }
    return result;
}
