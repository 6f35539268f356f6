/* The runtimes that oldflame knows. */
#pragma once

/* One line each: its number's name, and the struct runtime that its folder defines. Where two claim
 * an address, the earlier wins. */
#define EACH_RUNTIME(ENTRY)                                                                        \
    ENTRY(RUNTIME_HOTSPOT, hotspot_runtime)                                                        \
    ENTRY(RUNTIME_CPYTHON, cpython_runtime)                                                        \
    ENTRY(RUNTIME_PHP, php_runtime)                                                                \
    ENTRY(RUNTIME_RUBY, ruby_runtime)                                                              \
    ENTRY(RUNTIME_PERL, perl_runtime)                                                              \
    ENTRY(RUNTIME_LUAJIT, luajit_runtime)                                                          \
    ENTRY(RUNTIME_DOTNET, dotnet_runtime)                                                          \
    ENTRY(RUNTIME_V8, v8_runtime)                                                                  \
    ENTRY(RUNTIME_JIT, jit_runtime)                                                                \
    ENTRY(RUNTIME_GO, go_runtime)                                                                  \
    ENTRY(RUNTIME_THREAD_CONTEXT, thread_context_runtime)

#define RUNTIME_ID(id, definition) id,
enum runtime_id {
    EACH_RUNTIME(RUNTIME_ID) RUNTIME_COUNT
};
#undef RUNTIME_ID

#define RUNTIME_DECLARATION(id, definition) extern const struct runtime definition;
EACH_RUNTIME(RUNTIME_DECLARATION)
#undef RUNTIME_DECLARATION

extern const struct runtime *const runtime_registry[RUNTIME_COUNT];
