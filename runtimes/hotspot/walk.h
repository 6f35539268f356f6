/* Walks through a JVM's generated code, up to the next frame that is in a file. */
#pragma once

#include "runtimes/hotspot/jvm.h"

enum generated_step jvm_walk(struct jvm *jvm, const struct memory *stack, struct walk *walk);
/* For a pc that frame pointers led to, with no stack to look at. */
struct frame jvm_name(struct jvm *jvm, uint64_t pc, bool is_return_address);
