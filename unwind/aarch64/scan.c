#include "unwind/aarch64/scan.h"

#include <stdlib.h>

enum {
    MAX_STEPS = 2048,
    MAX_BRANCHES = 64,
    MAX_OFFSET = 1 << 28,
    UNKNOWN = 0xff,
};

/* A value in terms of the registers as they are at the first instruction: base + offset, or the
 * word stored there. */
struct value {
    uint8_t base;
    bool is_loaded;
    int32_t offset;
};

/* FP or LR: what it holds, and what this path has itself stored from it, and where. */
struct followed {
    struct value value, stored, stored_at;
};

struct aarch64_path {
    uint64_t pc;
    struct value sp;
    struct followed fp, lr;
};

/* The paths that branches have begun. Each target is taken once. */
struct search {
    struct aarch64_path paths[MAX_BRANCHES];
    size_t count;
};

enum progress {
    GOES_ON,
    RETURNS,
    ENDS,
};

static const struct value unknown = {.base = UNKNOWN};

static uint32_t bits(uint32_t word, int low, int count)
{
    return word >> low & ((1U << count) - 1);
}

static int32_t signed_bits(uint32_t word, int low, int count)
{
    int32_t sign = 1 << (count - 1);
    return ((int32_t)bits(word, low, count) ^ sign) - sign;
}

static uint64_t branch_target(uint64_t pc, uint32_t word, int low, int count)
{
    return pc + (uint64_t)((int64_t)signed_bits(word, low, count) * 4);
}

static uint32_t word_at(const struct memory *code, uint64_t pc)
{
    uint64_t word = 0; /* permanently undefined */
    memory_read(code, pc, 4, &word);
    return (uint32_t)word;
}

static bool is_direct_call(uint32_t word)
{
    return (word & 0xfc000000) == 0x94000000;
}

/* BLR, and its forms that check a signature. */
static bool is_indirect_call(uint32_t word)
{
    return (word & 0xfefff000) == 0xd63f0000;
}

/* mov x8, #__NR_rt_sigreturn; svc #0 */
static bool is_signal_trampoline(const struct memory *code, uint64_t pc)
{
    return word_at(code, pc) == 0xd2801168 && word_at(code, pc + 4) == 0xd4000001;
}

static struct value plus(struct value value, int32_t offset)
{
    value.offset += offset;
    return value.is_loaded || abs(value.offset) > MAX_OFFSET ? unknown : value;
}

static struct followed *followed_of(struct aarch64_path *path, uint32_t number)
{
    return number == AARCH64_FP ? &path->fp : number == AARCH64_LR ? &path->lr : NULL;
}

/* For operands in which number 31 means SP. NULL for the registers that we do not follow. */
static struct value *value_of(struct aarch64_path *path, uint32_t number)
{
    struct followed *followed = followed_of(path, number);
    return followed ? &followed->value : number == AARCH64_SP ? &path->sp : NULL;
}

static void transfer(struct followed *followed, bool is_load, struct value address)
{
    if (!followed)
        return;
    if (!is_load) {
        followed->stored = followed->value;
        followed->stored_at = address;
    } else if (address.base != UNKNOWN && address.base == followed->stored_at.base &&
               address.offset == followed->stored_at.offset) {
        followed->value = followed->stored;
    } else {
        followed->value = (struct value){address.base, true, address.offset};
    }
}

/* `mode` is as encoded: 1 moves the base afterwards, 3 beforehand, and the others leave it. */
static void access_memory(struct aarch64_path *path, uint32_t word, int32_t offset, uint32_t mode,
                          bool is_pair)
{
    struct value *base = value_of(path, bits(word, 5, 5));
    bool is_word = is_pair ? bits(word, 30, 2) == 2 : bits(word, 30, 2) == 3;
    bool is_load = bits(word, 22, 1);
    struct value address = base && is_word ? plus(*base, mode == 1 ? 0 : offset) : unknown;
    if (base && mode & 1)
        *base = plus(*base, offset);
    if (bits(word, 26, 1)) /* vector registers */
        return;
    transfer(followed_of(path, bits(word, 0, 5)), is_load, address);
    if (is_pair)
        transfer(followed_of(path, bits(word, 10, 5)), is_load, plus(address, 8));
}

static int32_t pair_scale(uint32_t word)
{
    return 4 << (bits(word, 26, 1) ? bits(word, 30, 2) : bits(word, 31, 1));
}

/* Everything but branches. */
static void execute(struct aarch64_path *path, uint32_t word)
{
    struct value *result = value_of(path, bits(word, 0, 5));
    const struct value *source = value_of(path, bits(word, 5, 5));
    if ((word & 0x3a000000) == 0x28000000) { /* LDP, STP */
        access_memory(path, word, signed_bits(word, 15, 7) * pair_scale(word), bits(word, 23, 2),
                      true);
    } else if ((word & 0x3b200000) == 0x38000000) { /* LDR, STR with a signed offset */
        access_memory(path, word, signed_bits(word, 12, 9), bits(word, 10, 2), false);
    } else if ((word & 0x3b000000) == 0x39000000) { /* and with a scaled one */
        access_memory(path, word, (int32_t)bits(word, 10, 12) * 8, 0, false);
    } else if (result && (word & 0xbf800000) == 0x91000000) { /* ADD, SUB with a constant */
        int32_t constant = (int32_t)bits(word, 10, 12) << 12 * bits(word, 22, 1);
        *result = source ? plus(*source, bits(word, 30, 1) ? -constant : constant) : unknown;
    } else if (result == &path->sp) {
        /* Number 31 is SP for ADD and SUB with an extended register and for AND; else, zero. */
        if ((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000)
            *result = unknown;
    } else if (result && ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)) {
        *result = unknown; /* other arithmetic */
    }
}

static void fork_path(struct search *search, const struct aarch64_path *path, uint64_t target)
{
    for (size_t i = 0; i < search->count; i++)
        if (search->paths[i].pc == target)
            return;
    if (search->count < MAX_BRANCHES) {
        search->paths[search->count] = *path;
        search->paths[search->count++].pc = target;
    }
}

static enum progress advance(struct search *search, struct aarch64_path *path, uint32_t word)
{
    const uint64_t pc = path->pc;
    path->pc += 4;
    /* RET, RETAA and RETAB; and BR through X16 or X17, as PLT stubs and tail calls leave. */
    if (word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff ||
        (word & 0xffffffdf) == 0xd61f0200)
        return RETURNS;
    if (is_direct_call(word) || is_indirect_call(word)) {
        path->lr.value = unknown;
    } else if ((word & 0xfc000000) == 0x14000000) { /* B */
        fork_path(search, path, branch_target(pc, word, 0, 26));
        return ENDS;
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
        fork_path(search, path, branch_target(pc, word, 5, 19)); /* B.cond, CBZ, CBNZ */
    } else if ((word & 0x7e000000) == 0x36000000) {              /* TBZ, TBNZ */
        fork_path(search, path, branch_target(pc, word, 5, 14));
    } else if (word >> 16 == 0 || word >> 25 == 0x6b || word >> 21 == 0x6a1) {
        return ENDS; /* UDF, other jumps through a register, BRK */
    } else {
        execute(path, word);
    }
    return GOES_ON;
}

/* Where the caller's value of a register is, given what that register holds on return. */
static bool find_slot(struct value value, uint8_t number, struct value cfa, int16_t *slot)
{
    if (!value.is_loaded) {
        *slot = 0;
        return value.base == number && value.offset == 0;
    }
    int32_t offset = value.offset - cfa.offset;
    *slot = (int16_t)(offset / 8);
    return value.base == cfa.base && offset < 0 && *slot * 8 == offset;
}

static bool make_rule(const struct aarch64_path *path, struct rule *rule)
{
    const struct value cfa = path->sp;
    *rule = (struct rule){.kind = RULE_SCANNED, .cfa_register = cfa.base, .cfa_offset = cfa.offset};
    return (cfa.base == AARCH64_SP || cfa.base == AARCH64_FP) && cfa.offset >= 0 &&
           find_slot(path->lr.value, AARCH64_LR, cfa, &rule->return_slot) &&
           find_slot(path->fp.value, AARCH64_FP, cfa, &rule->saved_slot[0]);
}

struct rule aarch64_scan(const struct scan_request *request)
{
    /* In the system call, the pc is past the trampoline's end. */
    if (is_signal_trampoline(&request->code, request->pc) ||
        (!request->is_return_address && is_signal_trampoline(&request->code, request->pc - 8)))
        return (struct rule){.kind = RULE_SIGNAL_CONTEXT};
    if (request->is_return_address && request->has_foreign_calls)
        return (struct rule){.kind = RULE_NONE};
    struct search search = {.count = 1};
    search.paths[0] = (struct aarch64_path){
        .pc = request->pc,
        .sp = {AARCH64_SP},
        .fp = {{AARCH64_FP}, unknown, unknown},
        .lr = {{request->is_return_address ? UNKNOWN : AARCH64_LR}, unknown, unknown},
    };
    int steps = 0;
    for (size_t i = 0; i < search.count; i++) {
        struct aarch64_path path = search.paths[i];
        enum progress progress = GOES_ON;
        while (progress == GOES_ON && steps++ < MAX_STEPS)
            progress = advance(&search, &path, word_at(&request->code, path.pc));
        struct rule rule;
        if (progress == RETURNS && make_rule(&path, &rule))
            return rule;
    }
    return (struct rule){.kind = RULE_NONE};
}

enum call_kind aarch64_call_before(const struct memory *code, uint64_t pc, uint64_t *target)
{
    uint32_t word = pc % 4 == 0 ? word_at(code, pc - 4) : 0;
    if (is_direct_call(word)) {
        *target = branch_target(pc - 4, word, 0, 26);
        return DIRECT_CALL;
    }
    /* The kernel makes the trampoline's return address, with no call. */
    return is_indirect_call(word) || is_signal_trampoline(code, pc) ? INDIRECT_CALL : NOT_A_CALL;
}
