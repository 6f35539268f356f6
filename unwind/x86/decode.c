#include "unwind/x86/decode.h"

/* What follows each opcode:
 *   .  nothing          b  a byte     z  16 or 32 bits    w  16 bits    e  24 bits
 *   m  ModRM            B  ModRM, b   Z  ModRM, z         t  ModRM, and for TEST b or z
 *   v  a whole operand  a  an address p  (a prefix)       x  (not valid, or not for programs) */
/* clang-format off */
static const char plain_forms[256 + 1] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "................" "................" "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "aaaa....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.xx.bxx" "mmmmxxx.mmmmmmmm" "bbbbbbbbzzxb...." "pxpp..tt......mm";
static const char escaped_forms[256 + 1] =
    "mmmmx.xxxxx.xm.B" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "x.x..xxxxxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmxxmmmm"
    "zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "xx.mBmxxxxxmBmmm" "mmmmmmmmmxBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmx";
/* clang-format on */

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    MAX_PREFIXES = 14
};

struct prefixes {
    uint8_t rex;
    bool short_operand, short_address;
};

static int64_t read_signed(struct cursor *code, size_t size)
{
    switch (size) {
    case 1:
        return (int8_t)cursor_u8(code);
    case 2:
        return (int16_t)cursor_u16(code);
    case 4:
        return (int32_t)cursor_u32(code);
    default:
        cursor_take(code, size);
        return 0;
    }
}

/* Returns the first byte that is no prefix. */
static uint8_t read_prefixes(struct cursor *code, bool is_64_bit, struct prefixes *prefixes)
{
    uint8_t byte = cursor_u8(code);
    for (int count = 0; count < MAX_PREFIXES; count++, byte = cursor_u8(code)) {
        bool is_rex = is_64_bit && (byte & 0xf0) == 0x40;
        if (!is_rex && plain_forms[byte] != 'p')
            break;
        prefixes->rex = is_rex ? byte : 0;
        prefixes->short_operand |= byte == 0x66;
        prefixes->short_address |= byte == 0x67;
    }
    return byte;
}

/* Map 1 is 0F, 2 is 0F 38 and 3 is 0F 3A. */
static char read_mapped_form(struct cursor *code, unsigned map)
{
    uint8_t opcode = cursor_u8(code);
    if (map == 1 && (escaped_forms[opcode] == 'B' || opcode == 0x77))
        return escaped_forms[opcode];
    return map == 3 ? 'B' : 'm';
}

static char read_opcode(struct cursor *code, uint8_t first, unsigned *opcode)
{
    *opcode = X86_VECTOR;
    if (first == 0xc5) {
        cursor_u8(code);
        return read_mapped_form(code, 1);
    }
    if (first == 0xc4 || first == 0x62) {
        unsigned map = cursor_u8(code) & 7;
        cursor_take(code, first == 0x62 ? 2 : 1);
        return read_mapped_form(code, map);
    }
    if (first != 0x0f) {
        *opcode = first;
        return plain_forms[first];
    }
    uint8_t second = cursor_u8(code);
    if (second == 0x38 || second == 0x3a)
        return read_mapped_form(code, second == 0x38 ? 2 : 3);
    *opcode = X86_ESCAPED + second;
    return escaped_forms[second];
}

static void read_modrm(struct cursor *code, uint8_t rex, struct x86_instruction *instruction)
{
    uint8_t modrm = cursor_u8(code);
    uint8_t mode = modrm >> 6;
    uint8_t base = modrm & 7;
    bool has_sib = mode != 3 && base == X86_SP;
    bool has_index = false;
    if (has_sib) {
        uint8_t sib = cursor_u8(code);
        has_index = (sib >> 3 & 7) != X86_SP || rex & REX_X;
        base = sib & 7;
    }
    bool lacks_base = mode == 0 && base == X86_BP;
    instruction->reg = (modrm >> 3 & 7) | (rex & REX_R ? 8 : 0);
    instruction->has_memory = mode != 3;
    instruction->base = has_index     ? X86_INDEXED
                        : !lacks_base ? base | (rex & REX_B ? 8 : 0)
                        : has_sib     ? X86_NO_BASE
                                      : X86_IP_BASE;
    instruction->displacement = read_signed(code, mode == 1 ? 1 : mode == 2 || lacks_base ? 4 : 0);
}

static size_t immediate_size(char form, const struct x86_instruction *instruction,
                             const struct prefixes *prefixes, bool is_64_bit)
{
    size_t operand = prefixes->short_operand && !(prefixes->rex & REX_W) ? 2 : 4;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'z':
    case 'Z':
        return operand;
    case 'v':
        return prefixes->rex & REX_W ? 8 : operand;
    case 'a':
        return (size_t)(is_64_bit ? 8 : 4) >> prefixes->short_address;
    case 't':
        return (instruction->reg & 7) > 1 ? 0 : instruction->opcode & 1 ? operand : 1;
    default:
        return 0;
    }
}

bool x86_decode(struct cursor *code, bool is_64_bit, struct x86_instruction *instruction)
{
    struct prefixes prefixes = {0};
    *instruction = (struct x86_instruction){0};
    char form = read_opcode(code, read_prefixes(code, is_64_bit, &prefixes), &instruction->opcode);
    if (form == 'x' || form == 'p')
        return false;
    instruction->is_word_sized = is_64_bit ? prefixes.rex & REX_W : !prefixes.short_operand;
    instruction->opcode_register = (instruction->opcode & 7) | (prefixes.rex & REX_B ? 8 : 0);
    if (strchr("mBZt", form))
        read_modrm(code, prefixes.rex, instruction);
    instruction->immediate =
        read_signed(code, immediate_size(form, instruction, &prefixes, is_64_bit));
    return !code->failed;
}
