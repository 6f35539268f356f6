/* What a run of x86 instructions does to the stack, in terms of the registers at its start. */
#pragma once

#include "unwind/machine.h"
#include "unwind/x86/decode.h"

enum {
    X86_REGISTERS = 16,
    /* Bases from X86_REGISTERS on stand for values of SP that we cannot tell, as after aligning. */
    X86_UNKNOWN = UINT8_MAX,
    X86_MAX_STORES = 4,
};

/* `base` + `offset`; or if it is loaded, the word at `base` + `slot`, plus `offset`. */
struct x86_value {
    uint8_t base;
    bool is_loaded;
    int32_t slot, offset;
};

struct x86_path {
    uint64_t pc;
    struct x86_value value[X86_REGISTERS];
    /* Where each tracked register was first stored, and last loaded from. */
    struct x86_value saved_at[MAX_TRACKED], restored_from[MAX_TRACKED];
    /* The first stores of addresses that count from the first SP. */
    struct x86_store {
        struct x86_value at, value;
    } stores[X86_MAX_STORES];
    struct x86_value sp_at_call; /* the first call */
    uint8_t store_count, next_base;
};

void x86_path_begin(struct x86_path *path, uint64_t pc);
/* Follows the moves, loads and sums that frames are made with. Other writes to a register go
 * unseen, a callee's too, so what comes of a path must be checked. */
void x86_path_execute(struct x86_path *path, const struct machine *machine,
                      const struct x86_instruction *instruction);

uint8_t x86_dwarf_number(const struct machine *machine, unsigned hardware_number);

static inline bool x86_have_one_base(struct x86_value a, struct x86_value b)
{
    return a.base != X86_UNKNOWN && a.base == b.base && a.is_loaded == b.is_loaded &&
           a.slot == b.slot;
}

static inline bool x86_counts_from(struct x86_value value, unsigned base)
{
    return value.base == base && !value.is_loaded;
}
