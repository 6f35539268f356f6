/* Splits x86 code into instructions, with just the fields that the scan looks at. */
#pragma once

#include "compat/cursor.h"

enum {
    X86_SP = 4,
    X86_BP = 5,
    X86_NO_BASE = 16,
    X86_IP_BASE = 17,
    X86_INDEXED = 18
};

/* Opcodes after the 0F escape have this added. */
#define X86_ESCAPED 0x100
/* Stands for any opcode of the longer maps, VEX or EVEX. None of them moves the stack. */
#define X86_VECTOR 0x200

/* Registers are numbered as the hardware does. */
struct x86_instruction {
    unsigned opcode;
    bool is_word_sized; /* its operands are as wide as an address */
    bool has_memory;    /* else `base` is the register operand itself */
    uint8_t reg, base;
    uint8_t opcode_register; /* of push and pop */
    int64_t displacement, immediate;
};

/* Moves the cursor past one instruction. False if it is cut off or not valid. */
bool x86_decode(struct cursor *code, bool is_64_bit, struct x86_instruction *instruction);
