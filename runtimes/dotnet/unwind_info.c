#include "runtimes/dotnet/unwind_info.h"

#define MAX_FRAME_SIZE (8 * MIB)
#define LONGEST_EPILOGUE 24

/* inc/win64unwind.h. */
enum {
    UWOP_PUSH_NONVOL = 0,
    UWOP_ALLOC_LARGE = 1,
    UWOP_ALLOC_SMALL = 2,
    UWOP_SET_FPREG = 3,
    UWOP_SAVE_NONVOL = 4,
    UWOP_SAVE_NONVOL_FAR = 5,
    UWOP_SAVE_XMM128 = 8,
    UWOP_SAVE_XMM128_FAR = 9,
    UWOP_SET_FPREG_LARGE = 11,
    ENCODED_RBP = 5,
};

/* A frame as it is being undone. Offsets count from its base register. */
struct undoing {
    const struct machine *machine;
    uint8_t base;
    int64_t top;
    uint32_t saved; /* a bit for each tracked register */
    int64_t saved_at[MAX_TRACKED];
};

static void note_saved(struct undoing *frame, unsigned encoded, int64_t offset)
{
    const struct machine *machine = frame->machine;
    /* DWARF has the same numbers for the others that a callee saves. */
    const unsigned number = encoded == ENCODED_RBP ? machine->tracked[0] : encoded;
    for (size_t i = 0; i < machine->tracked_count && encoded != machine->tracked[0]; i++) {
        if (machine->tracked[i] == number) {
            frame->saved |= 1U << i;
            frame->saved_at[i] = offset;
        }
    }
}

static void pop(struct undoing *frame, unsigned encoded)
{
    note_saved(frame, encoded, frame->top);
    frame->top += (int64_t)WORD_SIZE;
}

/* The codes describe no epilogue. Once SP has been set back, it is pops and a return or a tail
 * call. */
static bool undo_epilogue(const struct dotnet *dotnet, const struct managed_code *code, uint64_t pc,
                          struct undoing *frame)
{
    uint8_t bytes[LONGEST_EPILOGUE];
    struct cursor rest =
        cursor_over(bytes, remote_read_some(dotnet->process, pc, bytes, sizeof bytes));
    for (;;) {
        uint8_t opcode = cursor_u8(&rest);
        const uint8_t rex = (opcode & 0xf0) == 0x40 ? opcode : 0;
        opcode = rex ? cursor_u8(&rest) : opcode;
        if ((opcode & 0xf8) == 0x58) {
            pop(frame, (opcode & 7) + (rex & 1) * 8U);
            continue;
        }
        if (opcode == 0xe9) {
            const uint64_t distance = (uint64_t)(int32_t)cursor_u32(&rest);
            const uint64_t target = pc + (uint64_t)(rest.at - bytes) + distance;
            return frame->top || target <= code->start || target >= code->function_end;
        }
        /* A switch jumps through a register too, but without REX.W. */
        const uint8_t modrm = cursor_u8(&rest);
        return opcode == 0xc3 || (opcode == 0xff && (modrm & 0x38) == 0x20 &&
                                  (frame->top || rex & 8 || modrm == 0x25));
    }
}

/* The codes come last instruction first. Each says where in the prologue its instruction ends. */
static bool undo_prologue(const struct dotnet *dotnet, const struct managed_code *code, uint64_t pc,
                          struct undoing *frame)
{
    struct {
        uint8_t version, prologue_size, count, frame_register_and_offset;
        uint16_t slots[UINT8_MAX];
    } info = {0};
    const size_t size = remote_read_some(dotnet->process, code->unwind_info, &info, sizeof info);
    if ((info.version & 7) != 1 || size < (2U + info.count) * sizeof *info.slots)
        return false;
    struct cursor codes = cursor_over(info.slots, info.count * sizeof *info.slots);
    while (codes.left && !codes.failed) {
        const uint8_t done_at = cursor_u8(&codes), kind = cursor_u8(&codes);
        const unsigned op = kind & 0xf, detail = kind >> 4;
        const bool is_far = op == UWOP_SAVE_NONVOL_FAR || op == UWOP_SAVE_XMM128_FAR ||
                            op == UWOP_SET_FPREG_LARGE || (op == UWOP_ALLOC_LARGE && detail);
        const bool is_near =
            op == UWOP_SAVE_NONVOL || op == UWOP_SAVE_XMM128 || op == UWOP_ALLOC_LARGE;
        const int64_t operand = is_far ? cursor_u32(&codes) : is_near ? 8U * cursor_u16(&codes) : 0;
        if (done_at > pc - code->function_start)
            continue;
        if (op == UWOP_PUSH_NONVOL) {
            pop(frame, detail);
        } else if (op == UWOP_ALLOC_LARGE || op == UWOP_ALLOC_SMALL) {
            frame->top += op == UWOP_ALLOC_LARGE ? operand : 8 * (detail + 1);
        } else if (op == UWOP_SET_FPREG || op == UWOP_SET_FPREG_LARGE) {
            frame->base = frame->machine->tracked[0];
            frame->top = -16 * (is_far ? operand : info.frame_register_and_offset >> 4);
            frame->saved = 0;
        } else if (op == UWOP_SAVE_NONVOL || op == UWOP_SAVE_NONVOL_FAR) {
            note_saved(frame, detail, operand);
        }
    }
    return !codes.failed;
}

bool dotnet_read_rule(const struct dotnet *dotnet, const struct managed_code *code,
                      const struct walk_position *at, struct rule *rule)
{
    const struct undoing untouched = {at->machine, at->machine->sp};
    struct undoing frame = untouched;
    if (at->is_return_address || !undo_epilogue(dotnet, code, at->registers.pc, &frame)) {
        frame = untouched;
        if (!undo_prologue(dotnet, code, at->registers.pc, &frame))
            return false;
    }
    const int64_t cfa = frame.top + (int64_t)WORD_SIZE;
    *rule = (struct rule){(int32_t)cfa, RULE_SIMPLE, frame.base, -1};
    for (size_t i = 0; i < at->machine->tracked_count; i++)
        if (frame.saved >> i & 1)
            rule->saved_slot[i] = (int16_t)((frame.saved_at[i] - cfa) / (int64_t)WORD_SIZE);
    return cfa > 0 && cfa < (int64_t)MAX_FRAME_SIZE;
}
