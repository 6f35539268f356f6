/* For programs that run as NAME MODE [MS]: main -> outer -> the mode's function. */
#pragma once

#include <string.h>

#include "burn.h"

struct mode {
    const char *name;
    void (*run)(long ms);
};

static char **program_arguments;

static OWN_FRAME void spin(long ms)
{
    burn_ms(ms);
}

static OWN_FRAME void outer(const struct mode *mode, long ms)
{
    mode->run(ms);
}

#define MODE(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }

#define MAIN_OF_MODES(...)                                                                         \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const struct mode modes[] = {__VA_ARGS__, {0}};                                     \
        const struct mode *mode = modes;                                                           \
        while (mode->name && (argc < 2 || strcmp(mode->name, argv[1]) != 0))                       \
            mode++;                                                                                \
        program_arguments = argv;                                                                  \
        if (mode->name)                                                                            \
            outer(mode, number_argument(argc, argv, 2, 200));                                      \
        return mode->name ? 0 : 2;                                                                 \
    }

/* Repeats the statement that follows, in batches, until that much CPU time is spent. */
#define FOR_MS(ms, batch)                                                                          \
    for (long end = thread_cpu_us() + (ms)*1000; thread_cpu_us() < end;)                           \
        for (int left = batch; left > 0; left--)
