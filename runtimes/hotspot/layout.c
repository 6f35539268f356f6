#include "runtimes/hotspot/layout.h"

#include <inttypes.h>
#include <stdio.h>

#include "compat/text.h"

enum {
    MAX_ENTRIES = 4096,
    MAX_ROUTINES = 256,
    MAX_NAME_SIZE = 64,
};

/* What we take from the tables, and where it goes in the layout. A type's size goes by the name
 * "Type::". */
static const struct wanted_entry {
    const char *name;
    size_t position;
    unsigned first, last; /* the versions that have it under this name; 0 for no limit */
} wanted_entries[] = {
#define ENTRY(field, text, ...)                                                                    \
    {                                                                                              \
        .name = text, .position = offsetof(struct jvm_layout, field), __VA_ARGS__                  \
    }
    ENTRY(statics.major_version, "Abstract_VM_Version::_vm_major_version"),
    ENTRY(statics.heap, "CodeCache::_heap", .last = 8),
    ENTRY(statics.heaps, "CodeCache::_heaps", .first = 11),
    ENTRY(statics.interpreter, "AbstractInterpreter::_code"),
    ENTRY(statics.call_stub_return, "StubRoutines::_call_stub_return_address"),
    ENTRY(statics.counters, "PerfMemory::_prologue"),
    ENTRY(statics.can_redefine, "JvmtiExport::_can_hotswap_or_post_breakpoint"),
    ENTRY(statics.flags, "JVMFlag::flags", .first = 21),
    ENTRY(statics.flag_count, "JVMFlag::numFlags", .first = 21),
    ENTRY(statics.oop_base, "CompressedOops::_narrow_oop._base", .first = 21, .last = 23),
    ENTRY(statics.oop_base, "CompressedOops::_base", .first = 24),
    ENTRY(statics.oop_shift, "CompressedOops::_narrow_oop._shift", .first = 21, .last = 23),
    ENTRY(statics.oop_shift, "CompressedOops::_shift", .first = 24),
    ENTRY(statics.klass_base, "CompressedKlassPointers::_narrow_klass._base", .first = 21,
          .last = 21),
    ENTRY(statics.klass_base, "CompressedKlassPointers::_base", .first = 22),
    ENTRY(statics.klass_shift, "CompressedKlassPointers::_narrow_klass._shift", .first = 21,
          .last = 21),
    ENTRY(statics.klass_shift, "CompressedKlassPointers::_shift", .first = 22),
    ENTRY(array.length, "GenericGrowableArray::_len", .last = 11),
    ENTRY(array.length, "GrowableArrayBase::_len", .first = 17),
    ENTRY(array.data, "GrowableArray<int>::_data"),
    ENTRY(heap.type_size, "CodeHeap::"),
    ENTRY(heap.memory, "CodeHeap::_memory"),
    ENTRY(heap.segment_map, "CodeHeap::_segmap"),
    ENTRY(heap.segment_shift, "CodeHeap::_log2_segment_size"),
    ENTRY(heap.low, "VirtualSpace::_low_boundary"),
    ENTRY(heap.high, "VirtualSpace::_high_boundary"),
    ENTRY(block.type_size, "HeapBlock::"),
    ENTRY(block.is_used, "HeapBlock::Header::_used"),
    ENTRY(blob.name, "CodeBlob::_name"),
    ENTRY(blob.size, "CodeBlob::_size"),
    ENTRY(blob.header_size, "CodeBlob::_header_size"),
    ENTRY(blob.code, "CodeBlob::_code_offset", .last = 8),
    ENTRY(blob.code, "CodeBlob::_code_begin", .first = 11, .last = 22),
    ENTRY(blob.code, "CodeBlob::_code_offset", .first = 23),
    ENTRY(blob.data, "CodeBlob::_data_offset", .first = 23),
    ENTRY(blob.mutable_data, "CodeBlob::_mutable_data", .first = 25),
    ENTRY(blob.mutable_size, "CodeBlob::_mutable_data_size", .first = 25),
    ENTRY(blob.relocation_size, "CodeBlob::_relocation_size", .first = 25),
    ENTRY(blob.frame_complete, "CodeBlob::_frame_complete_offset"),
    ENTRY(blob.frame_words, "CodeBlob::_frame_size"),
    ENTRY(nmethod.type_size, "nmethod::"),
    ENTRY(nmethod.method, "nmethod::_method", .last = 8),
    ENTRY(nmethod.method, "CompiledMethod::_method", .first = 11, .last = 22),
    ENTRY(nmethod.method, "nmethod::_method", .first = 23),
    ENTRY(nmethod.compile_id, "nmethod::_compile_id"),
    ENTRY(nmethod.deopt_handler, "nmethod::_deoptimize_offset", .last = 8),
    ENTRY(nmethod.deopt_handler, "CompiledMethod::_deopt_handler_begin", .first = 11, .last = 22),
    ENTRY(nmethod.deopt_handler, "nmethod::_deopt_handler_offset", .first = 23),
    ENTRY(nmethod.deopt_handle_handler, "nmethod::_deoptimize_mh_offset", .last = 8),
    ENTRY(nmethod.deopt_handle_handler, "CompiledMethod::_deopt_mh_handler_begin", .first = 11,
          .last = 22),
    ENTRY(nmethod.deopt_handle_handler, "nmethod::_deopt_mh_handler_offset", .first = 23),
    ENTRY(nmethod.stubs, "nmethod::_stub_offset"),
    ENTRY(nmethod.original_pc, "nmethod::_orig_pc_offset"),
    ENTRY(nmethod.metadata, "nmethod::_metadata_offset", .last = 24),
    ENTRY(nmethod.immutable_data, "nmethod::_immutable_data", .first = 23),
    ENTRY(nmethod.immutable_size, "nmethod::_immutable_data_size", .first = 23),
    ENTRY(nmethod.scopes, "nmethod::_scopes_data_offset", .last = 8),
    ENTRY(nmethod.scopes, "CompiledMethod::_scopes_data_begin", .first = 11, .last = 22),
    ENTRY(nmethod.scopes, "nmethod::_scopes_data_offset", .first = 23),
    ENTRY(nmethod.pc_descs, "nmethod::_scopes_pcs_offset"),
    ENTRY(nmethod.pc_descs_end, "nmethod::_dependencies_offset", .last = 22),
    ENTRY(pc_desc.type_size, "PcDesc::"),
    ENTRY(pc_desc.pc, "PcDesc::_pc_offset"),
    ENTRY(pc_desc.scope, "PcDesc::_scope_decode_offset"),
    ENTRY(queue.buffer, "StubQueue::_stub_buffer"),
    ENTRY(queue.end, "StubQueue::_queue_end"),
    ENTRY(codelet.size, "InterpreterCodelet::_size"),
    ENTRY(codelet.description, "InterpreterCodelet::_description"),
    ENTRY(method.type_size, "Method::"),
    ENTRY(method.const_method, "Method::_constMethod"),
    ENTRY(method.access_flags, "Method::_access_flags"),
    ENTRY(const_method.type_size, "ConstMethod::"),
    ENTRY(const_method.pool, "ConstMethod::_constants"),
    ENTRY(const_method.words, "ConstMethod::_constMethod_size"),
    ENTRY(const_method.flags, "ConstMethod::_flags", .last = 17),
    ENTRY(const_method.flags, "ConstMethod::_flags._flags", .first = 21),
    ENTRY(const_method.code_size, "ConstMethod::_code_size"),
    ENTRY(const_method.name_index, "ConstMethod::_name_index"),
    ENTRY(pool.type_size, "ConstantPool::"),
    ENTRY(pool.holder, "ConstantPool::_pool_holder"),
    ENTRY(pool.cache, "ConstantPool::_cache"),
    ENTRY(pool.length, "ConstantPool::_length"),
    ENTRY(pool.source_index, "ConstantPool::_source_file_name_index", .first = 17),
    ENTRY(pool_cache.type_size, "ConstantPoolCache::"),
    ENTRY(pool_cache.entry_size, "ConstantPoolCacheEntry::", .last = 21),
    ENTRY(pool_cache.entry_size, "ResolvedMethodEntry::", .first = 22),
    ENTRY(pool_cache.indices, "ConstantPoolCacheEntry::_indices", .last = 21),
    ENTRY(pool_cache.indices, "ResolvedMethodEntry::_cpool_index", .first = 22),
    ENTRY(pool_cache.methods, "ConstantPoolCache::_resolved_method_entries", .first = 22),
    ENTRY(pool_cache.first_method, "Array<ResolvedMethodEntry>::_data", .first = 22),
    ENTRY(klass.name, "Klass::_name"),
    ENTRY(klass.source_index, "InstanceKlass::_source_file_name_index", .last = 11),
    ENTRY(klass.super, "Klass::_super"),
    ENTRY(klass.layout_helper, "Klass::_layout_helper"),
    ENTRY(klass.pool, "InstanceKlass::_constants"),
    ENTRY(klass.fields, "InstanceKlass::_fieldinfo_stream", .first = 21),
    ENTRY(flag.type_size, "JVMFlag::", .first = 21),
    ENTRY(flag.name, "JVMFlag::_name", .first = 21),
    ENTRY(flag.address, "JVMFlag::_addr", .first = 21),
    ENTRY(symbol.length, "Symbol::_length"),
    ENTRY(symbol.body, "Symbol::_body"),
#undef ENTRY
};

/* The exported variables that say how to read the two tables. */
enum export {
    FIELDS,
    FIELD_STRIDE,
    FIELD_TYPE,
    FIELD_NAME,
    FIELD_OFFSET,
    FIELD_ADDRESS,
    TYPES,
    TYPE_STRIDE,
    TYPE_NAME,
    TYPE_SIZE,
    EXPORT_COUNT
};

static const char *const export_names[EXPORT_COUNT] = {
    [FIELDS] = "gHotSpotVMStructs",
    [FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
    [FIELD_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
    [FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
    [FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
    [FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
    [TYPES] = "gHotSpotVMTypes",
    [TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
    [TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
    [TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
};

struct vm_tables {
    const struct runtime_process *process;
    struct jvm_layout *layout;
    routine_list *routines;
    uint64_t exports[EXPORT_COUNT];
    bool is_found[COUNT_OF(wanted_entries)];
};

static void note_entry(struct vm_tables *tables, const char *type, const char *field,
                       uint64_t value, bool is_static)
{
    char name[2 * MAX_NAME_SIZE + 2];
    snprintf(name, sizeof name, "%s::%s", type, field);
    for (size_t i = 0; i < COUNT_OF(wanted_entries); i++) {
        size_t in_statics = wanted_entries[i].position - offsetof(struct jvm_layout, statics);
        if (strcmp(wanted_entries[i].name, name) != 0 ||
            is_static != (in_statics < sizeof tables->layout->statics) ||
            (!is_static && value > MAX_REMOTE_OBJECT_SIZE) || (!*field && !value))
            continue;
        memcpy((char *)tables->layout + wanted_entries[i].position, &value, sizeof value);
        tables->is_found[i] = true;
    }
    if (is_static && text_after(name, "StubRoutines::_") &&
        tables->routines->count < MAX_ROUTINES) {
        struct stub_routine routine = {.variable = value};
        text_copy(routine.name, sizeof routine.name, field + 1);
        ARRAY_PUSH(*tables->routines, routine);
    }
}

/* False after the last entry. */
static bool read_entry(const struct vm_tables *tables, enum export table, size_t number,
                       struct remote_object *entry, char *type)
{
    const uint64_t *exports = tables->exports;
    uint64_t stride = exports[table == FIELDS ? FIELD_STRIDE : TYPE_STRIDE];
    uint64_t type_at = exports[table == FIELDS ? FIELD_TYPE : TYPE_NAME];
    return number < MAX_ENTRIES &&
           remote_object_read(tables->process, exports[table] + number * stride, stride, entry) &&
           remote_string(tables->process, field_u64(entry, type_at), type, MAX_NAME_SIZE);
}

static void read_tables(struct vm_tables *tables)
{
    const uint64_t *exports = tables->exports;
    struct remote_object entry;
    char type[MAX_NAME_SIZE];
    char field[MAX_NAME_SIZE];
    for (size_t i = 0; read_entry(tables, FIELDS, i, &entry, type); i++) {
        uint64_t address = field_u64(&entry, exports[FIELD_ADDRESS]);
        if (remote_string(tables->process, field_u64(&entry, exports[FIELD_NAME]), field,
                          sizeof field))
            note_entry(tables, type, field,
                       address ? address : field_u64(&entry, exports[FIELD_OFFSET]), address != 0);
    }
    for (size_t i = 0; read_entry(tables, TYPES, i, &entry, type); i++)
        note_entry(tables, type, "", field_u64(&entry, exports[TYPE_SIZE]), false);
}

/* Up to JDK 8 the JVM had one code heap, and version numbers of its own. */
static uint64_t read_version(const struct vm_tables *tables)
{
    uint32_t major = (uint32_t)remote_word(tables->process, tables->layout->statics.major_version);
    bool has_one_heap = tables->layout->statics.heap != 0;
    return !has_one_heap ? major : major == 25 ? 8 : major > 20 ? 7 : major ? 6 : 0;
}

static bool is_supported(const struct vm_tables *tables, struct error *error)
{
    uint64_t version = tables->layout->version;
    if (version != 8 && version != 11 && version != 17 && (version < 21 || version > 25))
        return FAIL(error, "HotSpot of JDK %" PRIu64 " is not one of 8, 11, 17 and 21 to 25",
                    version);
    for (size_t i = 0; i < COUNT_OF(wanted_entries); i++)
        if (!tables->is_found[i] && version >= wanted_entries[i].first &&
            (!wanted_entries[i].last || version <= wanted_entries[i].last))
            return FAIL(error, "this HotSpot of JDK %" PRIu64 " does not describe %s", version,
                        wanted_entries[i].name);
    return true;
}

static const struct jvm_machine *jvm_machine_of(unsigned elf_machine)
{
    return elf_machine == EM_X86_64 ? &jvm_x86_64 : elf_machine == EM_AARCH64 ? &jvm_aarch64 : NULL;
}

enum attach_result jvm_layout_read(const struct runtime_process *process,
                                   const struct runtime_file *file, struct jvm_layout *layout,
                                   routine_list *routines, struct error *error)
{
    struct runtime_symbol symbols[EXPORT_COUNT];
    runtime_find_symbols(file, export_names, EXPORT_COUNT, symbols);
    if (!symbols[FIELDS].address)
        return ATTACH_NOT_MINE;
    layout->machine = jvm_machine_of(file->image->machine->elf_machine);
    if (!layout->machine) {
        error_set(error, "HotSpot's frames are known only on x86-64 and aarch64");
        return ATTACH_UNSUPPORTED;
    }
    struct vm_tables tables = {.process = process, .layout = layout, .routines = routines};
    for (size_t i = 0; i < EXPORT_COUNT; i++)
        tables.exports[i] = remote_word(process, symbols[i].address);
    read_tables(&tables);
    layout->version = read_version(&tables);
    /* The call stub is made after the code heaps, and before any Java runs. */
    uint64_t call_stub = layout->statics.call_stub_return;
    if (!layout->version || (call_stub && !remote_word(process, call_stub)))
        return ATTACH_TOO_EARLY;
    if (is_supported(&tables, error))
        return ATTACH_DONE;
    /* The library may still have been loading as we began. */
    routines->count = 0;
    read_tables(&tables);
    return is_supported(&tables, error) ? ATTACH_DONE : ATTACH_UNSUPPORTED;
}
