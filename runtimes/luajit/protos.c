#include "runtimes/luajit/protos.h"

#include "compat/text.h"

#define SMALLEST_PAGE (4 * KIB)
#define MAX_BYTECODE_SIZE (256 * KIB)
#define MAX_VARIABLE_NAMES (4 * KIB)
/* How far before a call we look for the instruction that loaded its function. */
#define SEARCHED_INSTRUCTIONS 256
#define TAG_SHIFT 47
#define FUNCTION_TAG 0x1fff7
/* For a site that holds a prototype's size, where another has its caller's pc. */
#define SIZE_OF_PROTO 1

/* lj_bc.h. */
enum {
    BC_ISLE = 2,
    BC_ISEQV = 4,
    BC_ISTC = 12,
    BC_ISFC = 13,
    BC_MOV = 18,
    BC_UNM = 20,
    BC_LEN = 21,
    BC_ADDVN = 22,
    BC_POW = 37,
    BC_CAT = 38,
    BC_KNIL = 44,
    BC_UGET = 45,
    BC_FNEW = 51,
    BC_GGET = 54,
    BC_GSET = 55,
    BC_TGETS = 57,
    BC_TSETV = 60,
    BC_CALLM = 65,
    BC_ITERC = 69,
    BC_ITERN = 70,
    BC_RETM = 73,
    BC_RET1 = 76,
    BC_LOOP = 85,
    BC_JMP = 88,
};

struct instruction {
    uint8_t op, a, c, b;
};

struct proto {
    uint64_t bytecode;
    struct remote_object fields;
};

static uint32_t operand_d(struct instruction instruction)
{
    return instruction.c | (uint32_t)instruction.b << 8;
}

/* Its constants that are objects lie between its bytecode and `k`. */
static bool is_proto_around(const struct memory *bytes, uint64_t at, uint64_t pc)
{
    if (memory_value(bytes, at + LUA_OBJECT_TYPE, 1) != LUA_TYPE_PROTO)
        return false;
    const uint64_t end =
        at + LUA_PROTO_SIZE + memory_value(bytes, at + LUA_PROTO_SIZEBC, 4) * LUA_INSTRUCTION_SIZE;
    const uint64_t k = end + memory_value(bytes, at + LUA_PROTO_SIZEKGC, 4) * WORD_SIZE;
    return pc <= end && memory_value(bytes, at + LUA_PROTO_K, WORD_SIZE) - k < WORD_SIZE;
}

/* Compiled code knows only the pcs of the frames that it has inlined, so a prototype is found by
 * going back from one. */
static bool find_proto(const struct language *lua, uint64_t pc, struct proto *proto)
{
    uint8_t bytes[SMALLEST_PAGE + LUA_PROTO_SIZE];
    for (uint64_t at = (pc - LUA_PROTO_SIZE) / WORD_SIZE * WORD_SIZE;
         pc - at < MAX_BYTECODE_SIZE;) {
        const struct memory page = {at - at % SMALLEST_PAGE, bytes,
                                    at % SMALLEST_PAGE + LUA_PROTO_SIZE};
        if (!remote_read(lua->process, page.address, bytes, page.size))
            return false;
        for (; at - page.address < SMALLEST_PAGE; at -= WORD_SIZE) {
            if (!is_proto_around(&page, at, pc))
                continue;
            proto->bytecode = at + LUA_PROTO_SIZE;
            proto->fields.size = LUA_PROTO_SIZE;
            memcpy(proto->fields.bytes, bytes + (at - page.address), LUA_PROTO_SIZE);
            return true;
        }
    }
    return false;
}

/* lj_debug_line. The first instruction is the function's header, and has no entry. */
static uint32_t line_at(const struct language *lua, const struct proto *proto, uint64_t pc)
{
    const uint64_t table = field_u64(&proto->fields, LUA_PROTO_LINEINFO);
    const uint64_t done = (pc - proto->bytecode) / LUA_INSTRUCTION_SIZE;
    const uint32_t lines = field_u32(&proto->fields, LUA_PROTO_NUMLINE);
    const size_t width = lines <= UINT8_MAX ? 1 : lines <= UINT16_MAX ? 2 : 4;
    uint32_t line = 0;
    if (!table || done < 2 || !remote_read(lua->process, table + (done - 2) * width, &line, width))
        return 0;
    return field_u32(&proto->fields, LUA_PROTO_FIRSTLINE) + line;
}

/* debug_varname. Each entry is a name or the number of a loop's hidden variable, and then the
 * instructions that it spans. */
static bool name_local(const struct language *lua, const struct proto *proto, uint64_t position,
                       unsigned slot, char name[MAX_NAME_LENGTH])
{
    enum {
        HIDDEN_VARIABLES = 7
    };
    uint8_t bytes[MAX_VARIABLE_NAMES];
    const uint64_t table = field_u64(&proto->fields, LUA_PROTO_VARINFO);
    struct cursor entries =
        cursor_over(bytes, table ? remote_read_some(lua->process, table, bytes, sizeof bytes) : 0);
    for (uint64_t start = 0; entries.left && !entries.failed && *entries.at;) {
        const bool is_hidden = *entries.at < HIDDEN_VARIABLES && cursor_u8(&entries);
        const char *text = is_hidden ? "(for generator)" : cursor_string(&entries);
        start += cursor_varint(&entries);
        if (start > position)
            break;
        if (position < start + cursor_varint(&entries) && slot-- == 0) {
            text_copy(name, MAX_NAME_LENGTH, text);
            return true;
        }
    }
    return false;
}

static void name_upvalue(const struct language *lua, const struct proto *proto, uint32_t number,
                         char name[MAX_NAME_LENGTH])
{
    uint8_t bytes[MAX_VARIABLE_NAMES];
    const uint64_t table = field_u64(&proto->fields, LUA_PROTO_UVINFO);
    struct cursor names =
        cursor_over(bytes, table ? remote_read_some(lua->process, table, bytes, sizeof bytes) : 0);
    while (number-- && !names.failed)
        cursor_string(&names);
    text_copy(name, MAX_NAME_LENGTH, cursor_string(&names));
}

static void name_constant(const struct language *lua, const struct proto *proto, uint64_t number,
                          char name[MAX_NAME_LENGTH])
{
    const uint64_t string = remote_word(lua->process, field_u64(&proto->fields, LUA_PROTO_K) -
                                                          (number + 1) * WORD_SIZE);
    remote_string(lua->process, string ? string + LUA_STRING_TEXT : 0, name, MAX_NAME_LENGTH);
}

static bool sets_slot(struct instruction instruction, unsigned slot)
{
    const unsigned op = instruction.op;
    if (op == BC_KNIL)
        return slot >= instruction.a && slot <= operand_d(instruction);
    if (op >= BC_CALLM && op < BC_LOOP)
        return slot >= instruction.a;
    return instruction.a == slot &&
           (op == BC_ISTC || op == BC_ISFC || (op >= BC_MOV && op <= BC_UGET) ||
            (op >= BC_FNEW && op < BC_TSETV && op != BC_GSET) || op > BC_JMP);
}

/* Of the metamethod that an instruction calls. */
static const char *metamethod_of(unsigned op)
{
    static const char *const arithmetic[] = {"__add", "__sub", "__mul", "__div", "__mod"};
    if (op >= BC_ADDVN && op < BC_POW)
        return arithmetic[(op - BC_ADDVN) % COUNT_OF(arithmetic)];
    if (op >= BC_GGET && op < BC_CALLM)
        return op == BC_GSET || op >= BC_TSETV ? "__newindex" : "__index";
    if (op < BC_ISTC)
        return op < BC_ISLE ? "__lt" : op < BC_ISEQV ? "__le" : "__eq";
    return op == BC_UNM   ? "__unm"
           : op == BC_LEN ? "__len"
           : op == BC_POW ? "__pow"
           : op == BC_CAT ? "__concat"
                          : "";
}

/* lj_debug_funcname. `code` ends in the call, and starts at the prototype's instruction `first`. */
static void name_callee(const struct language *lua, const struct proto *caller,
                        const struct instruction *code, size_t count, uint64_t first,
                        char name[MAX_NAME_LENGTH])
{
    enum {
        ITERATOR_SLOTS = 3
    };
    size_t at = count - 1;
    if (code[at].op < BC_CALLM || code[at].op > BC_ITERN) {
        text_copy(name, MAX_NAME_LENGTH, metamethod_of(code[at].op));
        return;
    }
    unsigned slot = code[at].a - (code[at].op >= BC_ITERC ? ITERATOR_SLOTS : 0U);
    for (; !name_local(lua, caller, first + at, slot, name); slot = operand_d(code[at])) {
        do {
            if (at-- == 0)
                return;
        } while (!sets_slot(code[at], slot));
        if (code[at].op == BC_GGET)
            name_constant(lua, caller, operand_d(code[at]), name);
        else if (code[at].op == BC_TGETS)
            name_constant(lua, caller, code[at].c, name);
        else if (code[at].op == BC_UGET)
            name_upvalue(lua, caller, operand_d(code[at]), name);
        if (code[at].op != BC_MOV)
            return;
    }
}

static bool read_call(const struct language *lua, uint64_t pc, struct cached_site *site,
                      char name[MAX_NAME_LENGTH])
{
    struct proto caller;
    struct instruction code[SEARCHED_INSTRUCTIONS];
    if (!find_proto(lua, pc, &caller))
        return false;
    const uint64_t done = (pc - caller.bytecode) / sizeof *code;
    const size_t count = MIN(done, COUNT_OF(code));
    if (!count || !remote_read(lua->process, pc - count * sizeof *code, code, count * sizeof *code))
        return false;
    site->data[LUA_CALL_SLOTS] = code[count - 1].a + 2U;
    name_callee(lua, &caller, code, count, done - count, name);
    return true;
}

/* A chunk that was loaded from a string has its whole source for a name. */
static const char *file_of(const char *chunk_name)
{
    return text_after(chunk_name, "@") ?: text_after(chunk_name, "=") ?: "[string]";
}

bool lua_read_site(struct language *lua, uint64_t pc, uint64_t caller_pc, struct cached_site *site)
{
    if (language_recall(lua, pc, caller_pc, site))
        return true;
    char name[MAX_NAME_LENGTH] = "", chunk[MAX_NAME_LENGTH] = "=";
    struct proto proto = {0};
    if ((caller_pc && !read_call(lua, caller_pc, site, name)) ||
        (pc && !find_proto(lua, pc, &proto)))
        return false;
    if (pc)
        remote_string(lua->process, field_u64(&proto.fields, LUA_PROTO_CHUNKNAME) + LUA_STRING_TEXT,
                      chunk, sizeof chunk);
    /* Those of LuaJIT's own library have no lines, and start at -1. */
    const int32_t first_line = (int32_t)field_u32(&proto.fields, LUA_PROTO_FIRSTLINE);
    const char *shown = pc && first_line == 0 ? "(main)" : *name ? name : "(anonymous)";
    site->frame = language_name(lua, shown, file_of(chunk), (uint32_t)MAX(first_line, 0));
    const uint32_t line = pc ? line_at(lua, &proto, pc) : 0;
    site->frame.address |= line <= MAX_LINE ? line : 0;
    language_keep(lua, site);
    return true;
}

bool lua_is_at_return(const struct language *lua, uint64_t pc)
{
    struct instruction code[2];
    return remote_read(lua->process, pc - sizeof *code, code, sizeof code) &&
           ((code[0].op >= BC_RETM && code[0].op <= BC_RET1) ||
            (code[1].op >= BC_RETM && code[1].op <= BC_RET1));
}

bool lua_read_function(struct language *lua, uint64_t value, struct lua_bytecode *bytecode)
{
    struct remote_object function;
    *bytecode = (struct lua_bytecode){0};
    if (value >> TAG_SHIFT != FUNCTION_TAG ||
        !remote_object_read(lua->process, value & ((UINT64_C(1) << TAG_SHIFT) - 1),
                            LUA_FUNCTION_SIZE, &function) ||
        field_u8(&function, LUA_OBJECT_TYPE) != LUA_TYPE_FUNCTION)
        return false;
    if (field_u8(&function, LUA_FUNCTION_FFID))
        return true;
    const uint64_t start = field_u64(&function, LUA_FUNCTION_PC);
    struct cached_site size;
    if (!language_recall(lua, start, SIZE_OF_PROTO, &size)) {
        size.data[0] =
            (uint32_t)remote_word(lua->process, start - LUA_PROTO_SIZE + LUA_PROTO_SIZEBC);
        language_keep(lua, &size);
    }
    *bytecode = (struct lua_bytecode){start, start + size.data[0] * LUA_INSTRUCTION_SIZE};
    return true;
}
