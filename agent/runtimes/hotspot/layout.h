/* Where a JVM keeps things, from the tables that it exports for debuggers. */
#pragma once

#include "agent/runtimes/runtime.h"

/* No type that we read is larger, and no field lies beyond. */
#define MAX_OBJECT_SIZE 512

/* Offsets of fields, except where it says otherwise. */
struct layout {
    uint64_t version; /* 8, 11, ... */
    /* Addresses of static fields. */
    struct {
        uint64_t major_version, heap, heaps, interpreter, call_stub_return;
        uint64_t counters, can_redefine;
    } statics;
    struct {
        uint64_t length, data;
    } array;
    struct {
        uint64_t type_size, memory, segment_map, segment_shift, low, high;
    } heap;
    struct {
        uint64_t type_size, is_used;
    } block;
    /* JDK 8 has offsets from the blob for `code`, `scopes` and the handlers; others, addresses. */
    struct {
        uint64_t name, size, header_size, code, frame_complete, frame_words;
    } blob;
    struct {
        uint64_t type_size, method, compile_id, deopt_handler, deopt_handle_handler, original_pc;
        uint64_t metadata, scopes, points, points_end;
    } nmethod;
    struct {
        uint64_t type_size, pc, scope;
    } point;
    struct {
        uint64_t buffer, end;
    } queue;
    struct {
        uint64_t size, description;
    } codelet;
    struct {
        uint64_t type_size, constant_part, access_flags;
    } method;
    struct {
        uint64_t type_size, pool, words, flags, code_size, name_index;
    } constant_part;
    struct {
        uint64_t type_size, holder, cache, length, source_index;
    } pool;
    struct {
        uint64_t type_size, entry_size, indices;
    } pool_cache;
    struct {
        uint64_t name, source_index;
    } klass;
    struct {
        uint64_t length, body;
    } symbol;
};

/* Hand-written assembly that the JVM exports by name, such as jbyte_arraycopy. */
struct routine {
    uint64_t variable; /* holds its entry; until it is generated, 0 or a stand-in in C++ */
    uint64_t entry;
    char name[48];
};

typedef ARRAY(struct routine) routine_list;

enum attach_result layout_read(const struct host_process *host, const struct runtime_file *file,
                               struct layout *layout, routine_list *routines, struct error *error);
