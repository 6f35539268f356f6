#include "runtimes/registry.h"

#define RUNTIME_ADDRESS(id, definition) [id] = &(definition),
const struct runtime *const runtime_registry[RUNTIME_COUNT] = {EACH_RUNTIME(RUNTIME_ADDRESS)};
