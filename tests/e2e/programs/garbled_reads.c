/* Preloaded into oldflame, garbles some of what it reads from other processes' memory. It spares
 * the first GARBLE_AFTER reads, and that number is also the seed. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

ssize_t pread64(int fd, void *out, size_t size, off64_t offset)
{
    static uint64_t reads, state;
    ssize_t got = syscall(SYS_pread64, fd, out, size, offset);
    const char *after = getenv("GARBLE_AFTER");
    if (got <= 0 || offset <= UINT32_MAX || !after)
        return got;
    if (++reads <= strtoul(after, NULL, 10))
        state = reads;
    else if (next_random(&state) % 16 == 0)
        for (ssize_t i = 0; i <= got / 64; i++)
            ((uint8_t *)out)[next_random(&state) % (size_t)got] = (uint8_t)next_random(&state);
    return got;
}
