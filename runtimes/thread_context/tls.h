/* Finds an exported thread-local variable in another process, under glibc on x86-64. */
#pragma once

#include "runtimes/runtime.h"

struct tls_variable {
    enum {
        TLS_LOCAL_EXEC,   /* `place` is its offset from the thread pointer */
        TLS_INITIAL_EXEC, /* `place` is the slot of the GOT that holds that offset, */
        TLS_DYNAMIC,      /* or its module's number, */
        TLS_DESCRIPTOR,   /* or its descriptor */
    } model;
    uint64_t place;
    uint64_t offset; /* in its module's block */
};

bool tls_find_variable(const struct runtime_file *file, const char *name,
                       struct tls_variable *variable);
/* Of the sample's thread, or 0. */
uint64_t tls_thread_pointer(const struct runtime_process *process);
/* 0 if the thread has yet to use the variable's module. */
uint64_t tls_address(const struct runtime_process *process, const struct tls_variable *variable,
                     uint64_t thread_pointer);
