#include "agent/runtimes/hotspot/layout.h"

#include <inttypes.h>
#include <stdio.h>

#include "agent/runtimes/hotspot/target.h"
#include "compat/text.h"

enum {
    MAX_ENTRIES = 4096,
    MAX_ROUTINES = 256,
    MAX_NAME_SIZE = 64,
};

/* A type's size goes by the name "Type::". */
static const struct fact {
    const char *name;
    size_t position;
    unsigned first, last; /* the versions that have it under this name; 0 for no limit */
} facts[] = {
#define FACT(field, text, ...)                                                                     \
    {                                                                                              \
        .name = text, .position = offsetof(struct layout, field), __VA_ARGS__                      \
    }
    FACT(statics.major_version, "Abstract_VM_Version::_vm_major_version"),
    FACT(statics.heap, "CodeCache::_heap", .last = 8),
    FACT(statics.heaps, "CodeCache::_heaps", .first = 11),
    FACT(statics.interpreter, "AbstractInterpreter::_code"),
    FACT(statics.call_stub_return, "StubRoutines::_call_stub_return_address"),
    FACT(statics.counters, "PerfMemory::_prologue"),
    FACT(statics.can_redefine, "JvmtiExport::_can_hotswap_or_post_breakpoint"),
    FACT(array.length, "GenericGrowableArray::_len", .last = 11),
    FACT(array.length, "GrowableArrayBase::_len", .first = 17),
    FACT(array.data, "GrowableArray<int>::_data"),
    FACT(heap.type_size, "CodeHeap::"),
    FACT(heap.memory, "CodeHeap::_memory"),
    FACT(heap.segment_map, "CodeHeap::_segmap"),
    FACT(heap.segment_shift, "CodeHeap::_log2_segment_size"),
    FACT(heap.low, "VirtualSpace::_low_boundary"),
    FACT(heap.high, "VirtualSpace::_high_boundary"),
    FACT(block.type_size, "HeapBlock::"),
    FACT(block.is_used, "HeapBlock::Header::_used"),
    FACT(blob.name, "CodeBlob::_name"),
    FACT(blob.size, "CodeBlob::_size"),
    FACT(blob.header_size, "CodeBlob::_header_size"),
    FACT(blob.code, "CodeBlob::_code_offset", .last = 8),
    FACT(blob.code, "CodeBlob::_code_begin", .first = 11),
    FACT(blob.frame_complete, "CodeBlob::_frame_complete_offset"),
    FACT(blob.frame_words, "CodeBlob::_frame_size"),
    FACT(nmethod.type_size, "nmethod::"),
    FACT(nmethod.method, "nmethod::_method", .last = 8),
    FACT(nmethod.method, "CompiledMethod::_method", .first = 11),
    FACT(nmethod.compile_id, "nmethod::_compile_id"),
    FACT(nmethod.deopt_handler, "nmethod::_deoptimize_offset", .last = 8),
    FACT(nmethod.deopt_handler, "CompiledMethod::_deopt_handler_begin", .first = 11),
    FACT(nmethod.deopt_handle_handler, "nmethod::_deoptimize_mh_offset", .last = 8),
    FACT(nmethod.deopt_handle_handler, "CompiledMethod::_deopt_mh_handler_begin", .first = 11),
    FACT(nmethod.original_pc, "nmethod::_orig_pc_offset"),
    FACT(nmethod.metadata, "nmethod::_metadata_offset"),
    FACT(nmethod.scopes, "nmethod::_scopes_data_offset", .last = 8),
    FACT(nmethod.scopes, "CompiledMethod::_scopes_data_begin", .first = 11),
    FACT(nmethod.points, "nmethod::_scopes_pcs_offset"),
    FACT(nmethod.points_end, "nmethod::_dependencies_offset"),
    FACT(point.type_size, "PcDesc::"),
    FACT(point.pc, "PcDesc::_pc_offset"),
    FACT(point.scope, "PcDesc::_scope_decode_offset"),
    FACT(queue.buffer, "StubQueue::_stub_buffer"),
    FACT(queue.end, "StubQueue::_queue_end"),
    FACT(codelet.size, "InterpreterCodelet::_size"),
    FACT(codelet.description, "InterpreterCodelet::_description"),
    FACT(method.type_size, "Method::"),
    FACT(method.constant_part, "Method::_constMethod"),
    FACT(method.access_flags, "Method::_access_flags"),
    FACT(constant_part.type_size, "ConstMethod::"),
    FACT(constant_part.pool, "ConstMethod::_constants"),
    FACT(constant_part.words, "ConstMethod::_constMethod_size"),
    FACT(constant_part.flags, "ConstMethod::_flags", .last = 17),
    FACT(constant_part.flags, "ConstMethod::_flags._flags", .first = 21),
    FACT(constant_part.code_size, "ConstMethod::_code_size"),
    FACT(constant_part.name_index, "ConstMethod::_name_index"),
    FACT(pool.type_size, "ConstantPool::"),
    FACT(pool.holder, "ConstantPool::_pool_holder"),
    FACT(pool.cache, "ConstantPool::_cache"),
    FACT(pool.length, "ConstantPool::_length"),
    FACT(pool.source_index, "ConstantPool::_source_file_name_index", .first = 17),
    FACT(pool_cache.type_size, "ConstantPoolCache::"),
    FACT(pool_cache.entry_size, "ConstantPoolCacheEntry::"),
    FACT(pool_cache.indices, "ConstantPoolCacheEntry::_indices"),
    FACT(klass.name, "Klass::_name"),
    FACT(klass.source_index, "InstanceKlass::_source_file_name_index", .last = 11),
    FACT(symbol.length, "Symbol::_length"),
    FACT(symbol.body, "Symbol::_body"),
#undef FACT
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

struct reading {
    const struct host_process *host;
    struct layout *layout;
    routine_list *routines;
    uint64_t exports[EXPORT_COUNT];
    bool is_found[COUNT_OF(facts)];
};

static void note(struct reading *reading, const char *type, const char *field, uint64_t value,
                 bool is_static)
{
    char name[2 * MAX_NAME_SIZE + 2];
    snprintf(name, sizeof name, "%s::%s", type, field);
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        size_t in_statics = facts[i].position - offsetof(struct layout, statics);
        if (strcmp(facts[i].name, name) != 0 ||
            is_static != (in_statics < sizeof reading->layout->statics) ||
            (!is_static && value > MAX_OBJECT_SIZE) || (!*field && !value))
            continue;
        memcpy((char *)reading->layout + facts[i].position, &value, sizeof value);
        reading->is_found[i] = true;
        return;
    }
    if (is_static && text_after(name, "StubRoutines::_") &&
        reading->routines->count < MAX_ROUTINES) {
        struct routine routine = {.variable = value};
        text_copy(routine.name, sizeof routine.name, field + 1);
        ARRAY_PUSH(*reading->routines, routine);
    }
}

/* False after the last entry. */
static bool read_entry(const struct reading *reading, enum export table, size_t number,
                       struct object *entry, char *type)
{
    const uint64_t *exports = reading->exports;
    uint64_t stride = exports[table == FIELDS ? FIELD_STRIDE : TYPE_STRIDE];
    uint64_t type_at = exports[table == FIELDS ? FIELD_TYPE : TYPE_NAME];
    return number < MAX_ENTRIES &&
           object_read(reading->host, exports[table] + number * stride, stride, entry) &&
           read_text(reading->host, field_u64(entry, type_at), type, MAX_NAME_SIZE);
}

static void read_tables(struct reading *reading)
{
    const uint64_t *exports = reading->exports;
    struct object entry;
    char type[MAX_NAME_SIZE];
    char field[MAX_NAME_SIZE];
    for (size_t i = 0; read_entry(reading, FIELDS, i, &entry, type); i++) {
        uint64_t address = field_u64(&entry, exports[FIELD_ADDRESS]);
        if (read_text(reading->host, field_u64(&entry, exports[FIELD_NAME]), field, sizeof field))
            note(reading, type, field, address ? address : field_u64(&entry, exports[FIELD_OFFSET]),
                 address != 0);
    }
    for (size_t i = 0; read_entry(reading, TYPES, i, &entry, type); i++)
        note(reading, type, "", field_u64(&entry, exports[TYPE_SIZE]), false);
}

/* Up to JDK 8 the JVM had one code heap, and version numbers of its own. */
static uint64_t read_version(const struct reading *reading)
{
    uint32_t major = (uint32_t)read_word(reading->host, reading->layout->statics.major_version);
    bool has_one_heap = reading->layout->statics.heap != 0;
    return !has_one_heap ? major : major == 25 ? 8 : major > 20 ? 7 : major ? 6 : 0;
}

static bool check(const struct reading *reading, struct error *error)
{
    uint64_t version = reading->layout->version;
    if (version != 8 && version != 11 && version != 17 && version != 21)
        return FAIL(error, "HotSpot of JDK %" PRIu64 " is not one of 8, 11, 17 and 21", version);
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        if (!reading->is_found[i] && version >= facts[i].first &&
            (!facts[i].last || version <= facts[i].last))
            return FAIL(error, "this HotSpot of JDK %" PRIu64 " does not describe %s", version,
                        facts[i].name);
    return true;
}

enum attach_result layout_read(const struct host_process *host, const struct runtime_file *file,
                               struct layout *layout, routine_list *routines, struct error *error)
{
    struct runtime_symbol symbols[EXPORT_COUNT];
    runtime_find_symbols(file, export_names, EXPORT_COUNT, symbols);
    if (!symbols[FIELDS].address)
        return ATTACH_NOT_MINE;
    if (file->module->image.machine->elf_machine != EM_X86_64) {
        error_set(error, "HotSpot's frames are known only on x86-64");
        return ATTACH_UNSUPPORTED;
    }
    struct reading reading = {.host = host, .layout = layout, .routines = routines};
    for (size_t i = 0; i < EXPORT_COUNT; i++)
        reading.exports[i] = read_word(host, symbols[i].address);
    read_tables(&reading);
    layout->version = read_version(&reading);
    /* The call stub is made after the code heaps, and before any Java runs. */
    uint64_t call_stub = layout->statics.call_stub_return;
    if (!layout->version || (call_stub && !read_word(host, call_stub)))
        return ATTACH_TOO_EARLY;
    if (check(&reading, error))
        return ATTACH_DONE;
    /* The library may still have been loading as we began. */
    routines->count = 0;
    read_tables(&reading);
    return check(&reading, error) ? ATTACH_DONE : ATTACH_UNSUPPORTED;
}
