/* publisher FILE...: publishes each file in turn as its OpenTelemetry process context, and works.
 * With LATE in its environment, it works before that too. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

struct header {
    char signature[8];
    uint32_t version, size;
    volatile uint64_t published_at;
    const char *payload;
};

int main(int argc, char **argv)
{
    static char payload[4096];
    if (getenv("LATE"))
        burn_ms(200);
    int fd = memfd_create("OTEL_CTX", 0);
    if (ftruncate(fd, sizeof(struct header)) != 0)
        return 1;
    struct header *header = mmap(NULL, sizeof *header, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    close(fd);
    memcpy(header->signature, "OTEL_CTX", sizeof header->signature);
    header->version = 2;
    header->payload = payload;
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        header->published_at = 0;
        __sync_synchronize();
        header->size = (uint32_t)fread(payload, 1, sizeof payload, file);
        __sync_synchronize();
        header->published_at = (uint64_t)i;
        fclose(file);
        burn_ms(100);
        usleep(600000);
        burn_ms(100);
        usleep(300000);
    }
    return 0;
}
