/* The namespaces of the calling process. All is inline, for the libraries in users' programs. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* 0 where the kernel does not say. */
static inline uint64_t own_namespace(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* How far a time namespace puts the caller's CLOCK_MONOTONIC ahead of the host's. */
static inline int64_t own_clock_offset(void)
{
    /* The file is about the namespace that children will get. */
    if (own_namespace("/proc/self/ns/time") != own_namespace("/proc/self/ns/time_for_children"))
        return 0;
    char text[128] = "";
    int fd = open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    char *at = read(fd, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
    close(fd);
    if (!at)
        return 0;
    int64_t seconds = strtoll(at, &at, 10);
    return seconds * 1000000000 + strtoll(at, NULL, 10);
}
