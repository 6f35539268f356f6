#include "runtimes/v8/code.h"

#include "runtimes/v8/functions.h"
#include "runtimes/v8/heap.h"

#define CODE_ALIGNMENT 32
#define SEARCH_STEP (4 * KIB)
#define LONGEST_CODE (512 * KIB)
#define MAX_BYTECODE_COUNT 256

static bool describe_code(struct v8 *v8, uint64_t holder, struct v8_code *code)
{
    const struct v8_layout *layout = &v8->layout;
    const uint64_t value =
        layout->type.stream ? remote_word(v8->process, holder + V8_STREAM_CODE) : holder + 1;
    struct remote_object object;
    if (v8_read(v8, value, V8_CODE_START + WORD_SIZE, &object) != layout->type.code ||
        (layout->type.stream && field_u64(&object, V8_CODE_STREAM) != holder + 1))
        return false;
    *code = (struct v8_code){layout->type.stream ? field_u64(&object, V8_CODE_START)
                                                 : holder + (uint64_t)layout->code_header,
                             field_u64(&object, (uint64_t)layout->code_deoptimization),
                             field_u64(&object, (uint64_t)layout->code_positions)};
    const size_t own = V8_ARRAY_DATA + (size_t)layout->own_function * WORD_SIZE;
    if (v8_read(v8, code->deoptimization, own + WORD_SIZE, &object) == layout->type.bytecode ||
        !field_u64(&object, V8_ARRAY_LENGTH))
        return true;
    /* From 12 on it is in a wrapper. */
    uint64_t shared = field_u64(&object, own);
    for (int depth = 0; depth < 2 && !code->shared; depth++, shared = field_u64(&object, WORD_SIZE))
        code->shared =
            v8_read(v8, shared, 2 * WORD_SIZE, &object) == layout->type.shared ? shared : 0;
    return true;
}

/* Instructions follow the header of their object, which begins with its map. */
bool v8_find_code(struct v8 *v8, uint64_t address, struct v8_code *code)
{
    const int wanted = v8->layout.type.stream ?: v8->layout.type.code;
    const size_t step = v8->code_map ? 1 : CODE_ALIGNMENT / WORD_SIZE;
    uint64_t words[SEARCH_STEP / WORD_SIZE];
    for (uint64_t end = address & ~(WORD_SIZE - 1), start; address - end < LONGEST_CODE;
         end = start) {
        start = (end - 1) & ~(SEARCH_STEP - 1);
        if (!remote_read(v8->process, start, words, end - start))
            return false;
        for (size_t at = (end - start) / WORD_SIZE; at-- > 0;) {
            if (v8->code_map ? words[at] != v8->code_map
                             : at % (step / 2) || v8_type_of_map(v8, words[at]) != wanted)
                continue;
            if (describe_code(v8, start + at * WORD_SIZE, code) && code->start <= address) {
                v8->code_map = words[at];
                return true;
            }
        }
    }
    return false;
}

static int64_t cursor_zigzag(struct cursor *cursor)
{
    uint64_t folded = cursor_varint(cursor);
    return (int64_t)(folded >> 1 ^ -(folded & 1));
}

/* The last SourcePosition at or before an offset, or 0. See src/codegen/source-position-table.cc.
 */
static uint64_t look_up(struct v8 *v8, uint64_t array, int64_t offset)
{
    struct cursor table = v8_bytes(v8, array);
    uint64_t position = 0;
    /* That of a function's entry comes first. */
    for (int64_t at = -1; table.left;) {
        /* Whether it is a statement is in its sign, and from 14 on in the lower of two flags. */
        if (v8->layout.major >= 14) {
            at += (uint32_t)cursor_varint(&table) >> 2;
        } else {
            int32_t step = (int32_t)cursor_zigzag(&table);
            at += step < 0 ? -(step + 1) : step;
        }
        uint64_t change = (uint64_t)cursor_zigzag(&table);
        if (table.failed || at > offset)
            break;
        position += change;
    }
    return position;
}

/* A SourcePosition is a flag, 30 bits for its character plus one, and 16 for its inlining plus one.
 */
static uint32_t character_of(uint64_t position)
{
    return position & 1 ? NO_POSITION : (uint32_t)(position >> 1 & 0x3fffffff) - 1;
}

static uint16_t inlining_of(uint64_t position)
{
    return (uint16_t)(position >> 31);
}

static uint64_t item_of(const struct v8 *v8, uint64_t array, int32_t index)
{
    return v8_field(v8, array, V8_ARRAY_DATA + (uint32_t)index * WORD_SIZE);
}

size_t v8_frames_in_code(struct v8 *v8, const struct v8_code *code, uint64_t address,
                         struct frame frames[MAX_INLINED], bool *may_lack_calls)
{
    uint64_t position = look_up(v8, code->positions, (int64_t)(address - code->start));
    uint64_t inlinings = 0, functions = 0;
    if (inlining_of(position) || !position)
        inlinings = item_of(v8, code->deoptimization, v8->layout.inlining_positions);
    if (inlining_of(position))
        functions = item_of(v8, code->deoptimization, v8->layout.inlined_functions);
    *may_lack_calls = !position && v8_field(v8, inlinings, V8_ARRAY_LENGTH);
    size_t count = 0;
    while (inlining_of(position) && count + 1 < MAX_INLINED) {
        struct {
            uint64_t position;
            int32_t function;
        } call;
        if (!remote_read(v8->process,
                         address_of(inlinings) + V8_ARRAY_DATA +
                             (inlining_of(position) - 1U) * sizeof call,
                         &call, sizeof call) ||
            !v8_frame_of(v8,
                         call.function < 0 ? code->shared : item_of(v8, functions, call.function),
                         character_of(position), &frames[count++]))
            return 0;
        position = call.position;
    }
    return v8_frame_of(v8, code->shared,
                       inlining_of(position) ? NO_POSITION : character_of(position), &frames[count])
               ? count + 1
               : 0;
}

/* V8 makes the table only once it is asked for, and until then the field holds no array. */
uint32_t v8_position_in_bytecode(struct v8 *v8, uint64_t bytecode, uint32_t offset)
{
    uint64_t table = v8_field(v8, bytecode, (uint64_t)v8->layout.bytecode_positions);
    struct remote_object object;
    int type = v8_read(v8, table, WORD_SIZE, &object);
    return type == V8_NO_TYPE || type == v8->layout.type.oddball
               ? NO_POSITION
               : character_of(look_up(v8, table, offset));
}

/* Its table has the size of the prologue, and then that of each bytecode's instructions. See
 * src/baseline/bytecode-offset-iterator.h. */
uint32_t v8_position_in_baseline(struct v8 *v8, const struct v8_code *code, uint64_t bytecode,
                                 uint64_t address)
{
    const size_t kinds = v8->layout.bytecode_count;
    uint8_t sizes[3 * MAX_BYTECODE_COUNT];
    if (!kinds || kinds > MAX_BYTECODE_COUNT ||
        !remote_read(v8->process, v8->bias + v8->layout.bytecode_sizes, sizes, 3 * kinds))
        return NO_POSITION;
    struct cursor table = v8_bytes(v8, code->positions);
    uint64_t end = code->start + cursor_varint(&table);
    size_t passed = 0;
    while (table.left && (end += cursor_varint(&table)) <= address)
        passed++;
    /* No bytecode is longer than this. */
    const size_t longest = 24;
    uint8_t *bytes = v8->shared->memory->scratch;
    size_t size =
        remote_read_some(v8->process, address_of(bytecode) + (uint64_t)v8->layout.bytecode_data,
                         bytes, MIN(passed * longest + 2, V8_SCRATCH_SIZE));
    size_t offset = 0;
    for (; passed && offset + 1 < size; passed--) {
        /* The first two are prefixes, for wider operands. */
        size_t scale = bytes[offset] < 2 ? bytes[offset++] + 1U : 0;
        offset += bytes[offset] < kinds ? sizes[scale * kinds + bytes[offset]] : size;
    }
    return passed ? NO_POSITION : v8_position_in_bytecode(v8, bytecode, (uint32_t)offset);
}
