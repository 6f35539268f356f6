/* Preloaded into oldflame, garbles some of what it reads from other processes' memory. It begins
 * after the first large read, by when a runtime has been recognized, or with GARBLE_SOON after
 * as many reads as that takes in an interpreter. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

static uint64_t dice, reads_to_spare;

/* Workers have no environment. */
static __attribute__((constructor)) void read_environment(void)
{
    reads_to_spare = getenv("GARBLE_SOON") ? 200 : 0;
}

ssize_t pread64(int fd, void *out, size_t size, off64_t offset)
{
    ssize_t got = syscall(SYS_pread64, fd, out, size, offset);
    /* A file without a name is a log of spans or of the heap. */
    struct stat status;
    if (got <= 0 || (offset <= UINT32_MAX && (fstat(fd, &status) != 0 || status.st_nlink)))
        return got;
    if (!dice)
        dice = reads_to_spare ? --reads_to_spare == 0 : got > 4096;
    else if (next_random(&dice) % 16 == 0)
        for (ssize_t i = 0; i <= got / 64; i++)
            ((uint8_t *)out)[next_random(&dice) % (size_t)got] = (uint8_t)next_random(&dice);
    return got;
}
