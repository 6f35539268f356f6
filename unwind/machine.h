/* The seam between the walker and a CPU architecture. Registers go by their DWARF numbers. */
#pragma once

#include <string.h>

#include "compat/base.h"
#include "compat/cursor.h"

#if defined(__aarch64__)
#define MAX_REGISTERS 32
#else
#define MAX_REGISTERS 17
#endif
#define MAX_TRACKED 6

struct registers {
    uint64_t pc;
    uint32_t known; /* bit n: value[n] can be trusted */
    uint64_t value[MAX_REGISTERS];
};

/* Bytes of a stack or of a file's code, and the address of the first. */
struct memory {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

enum rule_kind {
    RULE_NONE,           /* no CFI, and the code does not tell */
    RULE_NEVER_RETURNS,  /* no CFI, and no way back to read the frame's size from */
    RULE_ROOT,           /* the outermost frame */
    RULE_SIMPLE,         /* from CFI */
    RULE_SCANNED,        /* like RULE_SIMPLE, but read off the code, so its result is checked */
    RULE_GENERAL,        /* CFI with expressions; `cfa_offset` is its number in the cache */
    RULE_SIGNAL_CONTEXT, /* a signal trampoline without CFI */
    RULE_DISPUTED,       /* CFI that says nothing of a frame which the code plainly makes */
    RULE_NOT_CALLED,     /* asked of a return address, but no call ends there */
};

/* How to get from a frame to its caller. Slots count words from the CFA; 0 means "still in its
 * register". */
struct rule {
    int32_t cfa_offset;
    uint8_t kind;
    uint8_t cfa_register;
    int16_t return_slot;
    int16_t saved_slot[MAX_TRACKED];
};

/* Where a function keeps its CFA, according to its code. */
struct frame_layout {
    struct rule rule; /* RULE_SCANNED if it is known */
    /* If set, the rule gives the address of a word, and the CFA is that word plus `addend`. */
    bool is_indirect;
    int32_t addend;
    bool ends_at_once; /* of RULE_NEVER_RETURNS: within a few instructions, and with no branch */
};

struct machine;

struct scan_request {
    const struct machine *machine;
    struct memory code;
    uint64_t pc;
    bool is_return_address;
    bool has_foreign_calls; /* Go: calls do not keep the C ABI's stack alignment */
    uint64_t function_end;  /* of the function in which the scan starts, or 0 */
};

enum reach {
    REACHES,
    MAY_REACH,      /* by a tail call through a pointer, or the code was too long to tell */
    HARDLY_REACHES, /* only by a tail call in a case of a switch */
    NEVER_REACHES,
    LEAVES_BY_SLOT, /* it is a PLT stub */
};

/* What following the code from a function's entry to an address shows. */
struct prologue {
    enum reach reach;
    struct frame_layout layout; /* at that address */
    uint64_t slot;              /* of LEAVES_BY_SLOT, in the GOT */
};

/* What precedes a supposed return address. */
enum call_kind {
    NOT_A_CALL,
    INDIRECT_CALL,
    DIRECT_CALL,
    CALL_BY_SLOT, /* the target is the address of a pointer, as in the GOT */
    FAR_CALL,     /* a direct call if there is code at the target, which is outside these bytes */
};

struct machine {
    uint16_t elf_machine;
    uint8_t word_size;
    uint8_t register_count;
    uint8_t sp, return_column;
    /* Calls push nothing, and a frame record may lie anywhere in its frame. */
    bool has_link_register;
    /* The callee-saved registers that a CFA may depend on. The first is the frame pointer. */
    uint8_t tracked[MAX_TRACKED];
    uint8_t tracked_count;
    uint32_t tracked_mask;
    uint64_t code_address_mask; /* clears signatures and other tags */

    struct rule (*scan)(const struct scan_request *request);
    /* These three are slower, and NULL where only `scan` is written. */
    struct frame_layout (*read_epilogue)(const struct scan_request *request);
    /* Goes from `entry` to any address from `pc` to before `end`. */
    struct prologue (*read_prologue)(const struct scan_request *request, uint64_t entry,
                                     uint64_t end);
    /* Whether the first instructions from `pc` change SP, short of the last before `end`. */
    bool (*moves_sp)(const struct scan_request *request, uint64_t end);
    enum call_kind (*call_before)(const struct memory *code, uint64_t pc, uint64_t *target);
    /* For RULE_SIGNAL_CONTEXT. False if the context is not in the stack's bytes. */
    bool (*restore_signal_context)(const struct memory *stack, struct registers *registers);
};

/* The registers to ask perf for. */
extern const uint64_t perf_register_mask;
/* Fills `registers` from a sample's, which follow that mask, and says which machine they are of.
 * NULL if we cannot unwind that ABI. */
const struct machine *machine_of_sample(bool is_32_bit, const uint64_t *sampled,
                                        struct registers *registers);
const struct machine *machine_of_elf(unsigned elf_machine);

static inline const struct machine *machine_of_process(bool is_32_bit)
{
    static const uint64_t none_sampled[64];
    return machine_of_sample(is_32_bit, none_sampled, &(struct registers){0});
}

/* Written for little-endian machines, which all of ours are. */
static inline bool memory_read(const struct memory *memory, uint64_t address, size_t size,
                               uint64_t *value)
{
    uint64_t offset = address - memory->address;
    if (offset >= memory->size || memory->size - offset < size)
        return false;
    if (size == sizeof *value) {
        memcpy(value, memory->bytes + offset, sizeof *value);
    } else {
        *value = 0;
        memcpy(value, memory->bytes + offset, size);
    }
    return true;
}

/* The bytes from an address to the memory's end. */
static inline struct cursor cursor_at(const struct memory *memory, uint64_t address)
{
    return cursor_from(cursor_over(memory->bytes, memory->size), address - memory->address);
}

static inline bool register_is_known(const struct registers *registers, uint64_t number)
{
    return number < MAX_REGISTERS && registers->known >> number & 1;
}

static inline void register_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->value[number] = value;
    registers->known |= 1U << number;
}
