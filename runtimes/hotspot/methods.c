#include "runtimes/hotspot/methods.h"

#include <stdio.h>

#include "compat/clock.h"
#include "compat/text.h"

enum {
    MAX_LINE_TABLE_SIZE = 1 << 14,
    READ_COST = 4096,
    BYTES_BESIDE_ENTRY = 64,
    ACCESS_NATIVE = 0x100,
    HAS_LINE_TABLE = 1,
    LINE_ESCAPE = 0xff,
    INVOKE_VIRTUAL = 182,
    INVOKE_INTERFACE = 185,
    INVOKE_DYNAMIC = 186,
    INVOKE_HANDLE = 233, /* HotSpot's own; one less in early JDK 8 */
};

void methods_clear(struct java_methods *methods)
{
    ARRAY_EACH (method, methods->all)
        free(*method);
    ARRAY_FREE(methods->all);
    ARRAY_FREE(methods->classes);
    index_free(&methods->index);
    index_free(&methods->class_index);
    string_table_free(&methods->strings);
    *methods = (struct java_methods){.changes = methods->changes};
}

/* Class files write a character beyond 16 bits as two surrogates of three bytes each. */
static void join_surrogates(char *text)
{
    uint8_t *out = (uint8_t *)text;
    for (const uint8_t *in = out; *in;) {
        if (in[0] != 0xed || strnlen((const char *)in, 6) < 6 || (in[1] & 0xf0) != 0xa0 ||
            in[3] != 0xed) {
            *out++ = *in++;
            continue;
        }
        uint32_t code = 0x10000 + ((in[1] & 15U) << 16 | (in[2] & 63U) << 10 | (in[4] & 15U) << 6 |
                                   (in[5] & 63U));
        *out++ = (uint8_t)(0xf0 | code >> 18);
        for (int shift = 12; shift >= 0; shift -= 6)
            *out++ = 0x80 | (code >> shift & 63);
        in += 6;
    }
    *out = '\0';
}

bool jvm_read_symbol(const struct jvm_changes *changes, uint64_t address, char out[MAX_SYMBOL_SIZE])
{
    const struct jvm_layout *layout = changes->layout;
    struct remote_object symbol;
    symbol.size = remote_read_some(changes->process, address, symbol.bytes, sizeof symbol.bytes);
    size_t length = MIN(field_u16(&symbol, layout->symbol.length), MAX_SYMBOL_SIZE - 1);
    if (length == 0 || layout->symbol.body + length > symbol.size)
        return false;
    memcpy(out, symbol.bytes + layout->symbol.body, length);
    out[length] = '\0';
    if (strlen(out) != length)
        return false;
    join_surrogates(out);
    return true;
}

static uint64_t read_constant(const struct jvm_changes *changes, const struct java_class *class,
                              uint16_t index)
{
    uint64_t first = class->pool + changes->layout->pool.type_size;
    return index && index < class->pool_length
               ? remote_word(changes->process, first + index * WORD_SIZE)
               : 0;
}

static uint32_t add_string(struct java_methods *methods, const char *text)
{
    size_t before = string_table_count(&methods->strings);
    uint32_t number = string_table_add(&methods->strings, text);
    methods->size += number == before ? strlen(text) + BYTES_BESIDE_ENTRY : 0;
    return number;
}

/* `name` is like java/util/Map$Entry. The file is then java/util/Map.java. */
static void name_class(struct java_methods *methods, struct java_class *class, char *name,
                       uint16_t source_index)
{
    char source[MAX_SYMBOL_SIZE];
    if (jvm_read_symbol(methods->changes, read_constant(methods->changes, class, source_index),
                        source)) {
        char file[2 * MAX_SYMBOL_SIZE];
        snprintf(file, sizeof file, "%.*s%s", (int)(path_basename(name) - name), name, source);
        class->file = add_string(methods, file);
    }
    /* A hidden class's name ends in its address, which would keep profiles from merging. */
    char *suffix = strstr(name, "+0x");
    if (suffix)
        *suffix = '\0';
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
    class->name = add_string(methods, name);
}

static bool read_class(struct java_methods *methods, uint64_t address, struct java_class *class)
{
    const struct jvm_changes *changes = methods->changes;
    const struct jvm_layout *layout = changes->layout;
    struct remote_object pool;
    if (!remote_object_read(changes->process, address, layout->pool.type_size, &pool))
        return false;
    *class = (struct java_class){
        .pool = address,
        .holder = field_u64(&pool, layout->pool.holder),
        .pool_cache = field_u64(&pool, layout->pool.cache),
        .pool_length = field_u32(&pool, layout->pool.length),
        .epoch = class_epoch(changes),
    };
    struct remote_object klass;
    char name[MAX_SYMBOL_SIZE];
    if (!remote_object_read(changes->process, class->holder,
                            MAX(layout->klass.name, layout->klass.source_index) + WORD_SIZE,
                            &klass) ||
        !jvm_read_symbol(changes, field_u64(&klass, layout->klass.name), name))
        return false;
    name_class(methods, class, name,
               layout->pool.source_index ? field_u16(&pool, layout->pool.source_index)
                                         : field_u16(&klass, layout->klass.source_index));
    class->first_read_at = monotonic_ns();
    return true;
}

static const struct java_class *get_class(struct java_methods *methods, uint64_t pool)
{
    struct java_class *known = NULL;
    INDEX_EACH_MATCH (match, &methods->class_index, hash_pair(pool, 0))
        if (methods->classes.items[match.id].pool == pool)
            known = &methods->classes.items[match.id];
    if (known && known->epoch == class_epoch(methods->changes))
        return known;
    struct java_class class;
    if (!read_class(methods, pool, &class))
        return NULL;
    if (!known) {
        index_insert(&methods->class_index, hash_pair(pool, 0), (uint32_t)methods->classes.count);
        ARRAY_PUSH(methods->classes, class);
        methods->size += sizeof class + BYTES_BESIDE_ENTRY;
        return &methods->classes.items[methods->classes.count - 1];
    }
    class.first_read_at = known->first_read_at;
    class.is_in_reused_memory =
        known->is_in_reused_memory || known->name != class.name || known->holder != class.holder;
    *known = class;
    return known;
}

static uint32_t cursor_signed5(struct cursor *cursor, uint64_t version)
{
    uint32_t folded = cursor_unsigned5(cursor, version);
    return folded >> 1 ^ -(folded & 1);
}

/* Each entry is a step in bytecode and line: five and three bits, or an escape and two numbers.
 * See CompressedLineNumberReadStream in share/oops/method.cpp. */
static void decode_lines(struct cursor table, uint64_t version, struct java_method *method)
{
    struct line_start at = {0};
    for (uint8_t byte; (byte = cursor_u8(&table));) {
        at.bci += byte == LINE_ESCAPE ? cursor_signed5(&table, version) : byte >> 3U;
        at.line += byte == LINE_ESCAPE ? cursor_signed5(&table, version) : byte & 7U;
        method->lines[method->line_count++] = at;
        method->first_line = method->first_line ? MIN(method->first_line, at.line) : at.line;
        method->last_line = MAX(method->last_line, at.line);
    }
}

/* Bytecodes follow the ConstMethod, and the line table follows them: see
 * share/oops/constMethod.hpp. */
static struct java_method *create_with_lines(const struct jvm_changes *changes, uint64_t address,
                                             const struct remote_object *const_method)
{
    const struct jvm_layout *layout = changes->layout;
    uint16_t code_size = field_u16(const_method, layout->const_method.code_size);
    uint64_t table_at = layout->const_method.type_size + code_size;
    uint64_t end = field_u32(const_method, layout->const_method.words) * WORD_SIZE;
    bool has_table = field_u8(const_method, layout->const_method.flags) & HAS_LINE_TABLE;
    size_t size = has_table && table_at < end ? MIN(end - table_at, MAX_LINE_TABLE_SIZE) : 0;
    AUTO_FREE uint8_t *table = allocate(size + 1, 1);
    if (size)
        size = remote_read_some(changes->process, address + table_at, table, size);
    struct java_method *method = allocate(1, sizeof *method + size * sizeof *method->lines);
    method->code_address = address + layout->const_method.type_size;
    method->code_size = code_size;
    decode_lines(cursor_over(table, size), layout->version, method);
    return reallocate(method, 1, sizeof *method + method->line_count * sizeof *method->lines);
}

static struct java_method *read_method(struct java_methods *methods, uint64_t address)
{
    const struct jvm_changes *changes = methods->changes;
    const struct jvm_layout *layout = changes->layout;
    struct remote_object object;
    struct remote_object const_method;
    remote_object_read(changes->process, address, layout->method.type_size, &object);
    uint64_t const_method_at = field_u64(&object, layout->method.const_method);
    if (!remote_object_read(changes->process, const_method_at, layout->const_method.type_size,
                            &const_method))
        return NULL;
    const struct java_class *class =
        get_class(methods, field_u64(&const_method, layout->const_method.pool));
    if (!class)
        return NULL;
    uint64_t name_symbol =
        read_constant(changes, class, field_u16(&const_method, layout->const_method.name_index));
    char name[MAX_SYMBOL_SIZE];
    if (!jvm_read_symbol(changes, name_symbol, name))
        return NULL;
    struct java_method *method = create_with_lines(changes, const_method_at, &const_method);
    method->address = address;
    method->epoch = class_epoch(changes);
    method->name_symbol = name_symbol;
    method->class_number = (uint32_t)(class - methods->classes.items);
    method->is_native = field_u32(&object, layout->method.access_flags) & ACCESS_NATIVE;
    char full_name[2 * MAX_SYMBOL_SIZE];
    snprintf(full_name, sizeof full_name, "%s.%s", string_table_get(&methods->strings, class->name),
             name);
    method->function =
        frame_names_add(changes->process->names, full_name,
                        string_table_get(&methods->strings, class->file), method->first_line);
    return method;
}

static size_t size_of(const struct java_method *method)
{
    return sizeof *method + method->line_count * sizeof *method->lines + BYTES_BESIDE_ENTRY;
}

const struct java_method *methods_get(struct java_methods *methods, uint64_t address)
{
    if (!methods->changes->is_readable)
        return NULL;
    struct java_method **known = NULL;
    INDEX_EACH_MATCH (match, &methods->index, hash_pair(address, 0)) {
        if (methods->all.items[match.id]->address == address) {
            known = &methods->all.items[match.id];
            break;
        }
    }
    if (known && (*known)->epoch == class_epoch(methods->changes))
        return *known;
    struct java_method *method =
        address % WORD_SIZE == 0 && changes_spend(methods->changes, READ_COST)
            ? read_method(methods, address)
            : NULL;
    if (!method)
        return NULL;
    changes_poll_classes(methods->changes);
    methods->size += size_of(method);
    if (known) {
        methods->size -= size_of(*known);
        free(*known);
        return *known = method;
    }
    index_insert(&methods->index, hash_pair(address, 0), (uint32_t)methods->all.count);
    ARRAY_PUSH(methods->all, method);
    return method;
}

/* After an unloading, a class counts only if it was there both before the sample and since. */
bool method_is_sure(const struct java_methods *methods, const struct java_method *method)
{
    const struct java_class *class = &methods->classes.items[method->class_number];
    return no_unloading_since_sample(methods->changes) ||
           (class->first_read_at <= methods->changes->sample_time && !class->is_in_reused_memory);
}

uint32_t method_line(const struct java_method *method, uint32_t bci)
{
    struct line_start best = {0};
    for (const struct line_start *at = method->lines; at < method->lines + method->line_count; at++)
        if (at->bci <= bci && at->bci >= best.bci)
            best = *at;
    return best.line;
}

/* Linking turns a call's operand into an index of the pool's cache. That leads to a Methodref, to
 * its NameAndType and so to the name, which is interned. See share/interpreter/rewriter.cpp. */
static uint64_t read_called_name(const struct jvm_changes *changes, const struct java_class *class,
                                 uint16_t operand)
{
    const struct jvm_layout *layout = changes->layout;
    uint64_t first =
        layout->version < 22
            ? class->pool_cache + layout->pool_cache.type_size
            : remote_word(changes->process, class->pool_cache + layout->pool_cache.methods) +
                  layout->pool_cache.first_method;
    uint64_t entry = first + operand * layout->pool_cache.entry_size;
    uint16_t reference =
        (uint16_t)remote_word(changes->process, entry + layout->pool_cache.indices);
    uint16_t name_and_type = (uint16_t)(read_constant(changes, class, reference) >> 16);
    return read_constant(changes, class, (uint16_t)read_constant(changes, class, name_and_type));
}

const char *method_class_name(const struct java_methods *methods, const struct java_method *method)
{
    return string_table_get(&methods->strings, methods->classes.items[method->class_number].name);
}

bool method_may_call(const struct java_methods *methods, const struct java_method *caller,
                     uint32_t bci, uint64_t name_symbol)
{
    const struct jvm_changes *changes = methods->changes;
    uint64_t code =
        bci < caller->code_size ? remote_word(changes->process, caller->code_address + bci) : 0;
    if ((uint8_t)code < INVOKE_VIRTUAL || (uint8_t)code > INVOKE_INTERFACE)
        return (uint8_t)code == INVOKE_DYNAMIC || (uint8_t)code == INVOKE_HANDLE ||
               (uint8_t)code == INVOKE_HANDLE - 1;
    uint64_t called = read_called_name(changes, &methods->classes.items[caller->class_number],
                                       (uint16_t)(code >> 8));
    char name[MAX_SYMBOL_SIZE];
    /* The linkers of method handles jump to anything, and leave no frame. */
    return called == name_symbol ||
           (jvm_read_symbol(changes, called, name) &&
            (text_after(name, "linkTo") || text_after(name, "invokeBasic")));
}
