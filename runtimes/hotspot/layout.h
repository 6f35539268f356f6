/* Where a JVM keeps things, from the tables that it exports for debuggers: see
 * share/runtime/vmStructs.cpp. Such paths in this folder are below OpenJDK's src/hotspot. */
#pragma once

#include "runtimes/hotspot/machine.h"
#include "runtimes/runtime.h"

/* Offsets of fields, except where it says otherwise. */
struct jvm_layout {
    const struct jvm_machine *machine;
    uint64_t version; /* 8, 11, ... */
    /* Addresses of static fields. */
    struct {
        uint64_t major_version, heap, heaps, interpreter, call_stub_return;
        uint64_t counters, can_redefine;
        uint64_t flags, flag_count, oop_base, oop_shift, klass_base, klass_shift;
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
    /* JDK 11 to 22 have addresses for `code`, `scopes` and the handlers; others, offsets. */
    struct {
        uint64_t name, size, header_size, code, frame_complete, frame_words;
        uint64_t data, mutable_data, mutable_size, relocation_size;
    } blob;
    struct {
        uint64_t type_size, method, compile_id, deopt_handler, deopt_handle_handler, original_pc;
        uint64_t metadata, scopes, pc_descs, pc_descs_end, immutable_data, immutable_size, stubs;
    } nmethod;
    struct {
        uint64_t type_size, pc, scope;
    } pc_desc;
    struct {
        uint64_t buffer, end;
    } queue;
    struct {
        uint64_t size, description;
    } codelet;
    struct {
        uint64_t type_size, const_method, access_flags;
    } method;
    struct {
        uint64_t type_size, pool, words, flags, code_size, name_index;
    } const_method;
    struct {
        uint64_t type_size, holder, cache, length, source_index;
    } pool;
    struct {
        uint64_t type_size, entry_size, indices, methods, first_method;
    } pool_cache;
    struct {
        uint64_t name, source_index, super, layout_helper, pool, fields;
    } klass;
    struct {
        uint64_t type_size, name, address;
    } flag;
    struct {
        uint64_t length, body;
    } symbol;
};

/* Hand-written assembly that the JVM exports by name, such as jbyte_arraycopy. */
struct stub_routine {
    uint64_t variable; /* holds its entry; until it is generated, 0 or a stand-in in C++ */
    uint64_t entry;
    char name[48];
};

typedef ARRAY(struct stub_routine) routine_list;

enum attach_result jvm_layout_read(const struct runtime_process *process,
                                   const struct runtime_file *file, struct jvm_layout *layout,
                                   routine_list *routines, struct error *error);

/* HotSpot's numbers of one to five bytes, each worth 64 times the one before; a byte below 192 is
 * the last. Since JDK 20 all bytes are one higher, so that none is zero. See
 * share/code/compressedStream.cpp and share/utilities/unsigned5.hpp. */
static inline uint32_t cursor_unsigned5(struct cursor *cursor, uint64_t version)
{
    uint32_t sum = 0;
    for (unsigned shift = 0; shift <= 24; shift += 6) {
        uint8_t byte = cursor_u8(cursor);
        sum += (uint32_t)(byte - (version >= 20)) << shift;
        if (byte < 192)
            break;
    }
    return sum;
}
