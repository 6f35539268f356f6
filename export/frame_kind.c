#include "export/frame_kind.h"

#include "compat/text.h"

const char *const frame_kind_names[FRAME_KIND_COUNT] = {
    [FRAME_KIND_NATIVE] = "native", [FRAME_KIND_KERNEL] = "kernel",
    [FRAME_KIND_JVM] = "jvm",       [FRAME_KIND_CPYTHON] = "cpython",
    [FRAME_KIND_PHP] = "php",       [FRAME_KIND_RUBY] = "ruby",
    [FRAME_KIND_PERL] = "perl",     [FRAME_KIND_V8] = "v8js",
    [FRAME_KIND_DOTNET] = "dotnet", [FRAME_KIND_LUAJIT] = "luajit",
    [FRAME_KIND_JIT] = "jit",       [FRAME_KIND_NONE] = "none",
};

static const char *const mapping_names[FRAME_KIND_COUNT] = {
    [FRAME_KIND_KERNEL] = MAPPING_KERNEL,   [FRAME_KIND_JVM] = MAPPING_JVM,
    [FRAME_KIND_CPYTHON] = MAPPING_CPYTHON, [FRAME_KIND_PHP] = MAPPING_PHP,
    [FRAME_KIND_RUBY] = MAPPING_RUBY,       [FRAME_KIND_PERL] = MAPPING_PERL,
    [FRAME_KIND_V8] = MAPPING_V8,           [FRAME_KIND_DOTNET] = MAPPING_DOTNET,
    [FRAME_KIND_LUAJIT] = MAPPING_LUAJIT,   [FRAME_KIND_JIT] = MAPPING_JIT,
};

enum frame_kind frame_kind_of(const struct profile *profile, uint32_t location)
{
    uint32_t mapping = profile->locations.items[location].mapping;
    if (mapping == PROFILE_NONE)
        return FRAME_KIND_NONE;
    const char *name = profile_text(profile, profile->mappings.items[mapping].filename);
    for (int kind = 0; name[0] == '[' && kind < FRAME_KIND_COUNT; kind++)
        if (mapping_names[kind] && text_after(name, mapping_names[kind]))
            return kind;
    return FRAME_KIND_NATIVE;
}
