/* What sort of code a frame is in. */
#pragma once

#include "export/profile.h"

enum frame_kind {
    FRAME_KIND_NATIVE,
    FRAME_KIND_KERNEL,
    FRAME_KIND_JVM,
    FRAME_KIND_CPYTHON,
    FRAME_KIND_PHP,
    FRAME_KIND_RUBY,
    FRAME_KIND_PERL,
    FRAME_KIND_V8,
    FRAME_KIND_DOTNET,
    FRAME_KIND_LUAJIT,
    FRAME_KIND_JIT,
    FRAME_KIND_NONE, /* a marker such as FRAME_TRUNCATED, or an address in no mapping */
    FRAME_KIND_COUNT,
};

/* OpenTelemetry's names, where it has one. */
extern const char *const frame_kind_names[FRAME_KIND_COUNT];

/* Told from the file name of the location's mapping. */
enum frame_kind frame_kind_of(const struct profile *profile, uint32_t location);
