#include "unwind/x86/path.h"

#include <stdlib.h>

#define MAX_OFFSET (1 << 28)

static const struct x86_value unknown = {.base = X86_UNKNOWN};

uint8_t x86_dwarf_number(const struct machine *machine, unsigned hardware_number)
{
    static const uint8_t first_eight[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return machine->word_size == 8 && hardware_number < COUNT_OF(first_eight)
               ? first_eight[hardware_number]
               : (uint8_t)hardware_number;
}

/* Its position among the machine's tracked registers, or -1. */
static int tracked_position(const struct machine *machine, unsigned reg)
{
    for (int i = 0; i < machine->tracked_count; i++)
        if (machine->tracked[i] == x86_dwarf_number(machine, reg))
            return i;
    return -1;
}

void x86_path_begin(struct x86_path *path, uint64_t pc)
{
    *path = (struct x86_path){.pc = pc, .sp_at_call = unknown, .next_base = X86_REGISTERS};
    for (unsigned reg = 0; reg < X86_REGISTERS; reg++)
        path->value[reg].base = (uint8_t)reg;
    for (size_t i = 0; i < MAX_TRACKED; i++)
        path->saved_at[i] = path->restored_from[i] = unknown;
}

static struct x86_value plus(const struct x86_path *path, unsigned reg, int64_t addend)
{
    if (reg >= X86_REGISTERS || llabs(path->value[reg].offset + addend) > MAX_OFFSET)
        return unknown;
    struct x86_value sum = path->value[reg];
    sum.offset += (int32_t)addend;
    return sum;
}

static void set(struct x86_path *path, unsigned reg, struct x86_value value)
{
    if (reg == X86_SP && value.base == X86_UNKNOWN && path->next_base != X86_UNKNOWN)
        value = (struct x86_value){.base = path->next_base++};
    path->value[reg] = value;
}

static struct x86_store *find_store(struct x86_path *path, struct x86_value at)
{
    for (struct x86_store *store = path->stores; store < path->stores + path->store_count; store++)
        if (x86_have_one_base(store->at, at) && store->at.offset == at.offset)
            return store;
    return NULL;
}

static void load(struct x86_path *path, const struct machine *machine, unsigned reg,
                 struct x86_value from)
{
    const struct x86_store *earlier = find_store(path, from);
    int position = tracked_position(machine, reg);
    if (position >= 0)
        path->restored_from[position] = from;
    set(path, reg,
        earlier          ? earlier->value
        : from.is_loaded ? unknown
                         : (struct x86_value){from.base, true, from.offset, 0});
}

static void store(struct x86_path *path, const struct machine *machine, struct x86_value value,
                  struct x86_value at)
{
    bool is_as_it_came = value.base < X86_REGISTERS && !value.is_loaded && value.offset == 0;
    int position = is_as_it_came ? tracked_position(machine, value.base) : -1;
    if (position >= 0 && path->saved_at[position].base == X86_UNKNOWN &&
        x86_counts_from(at, X86_SP))
        path->saved_at[position] = at;
    struct x86_store *earlier = find_store(path, at);
    if (earlier)
        earlier->value = value;
    else if (x86_counts_from(value, X86_SP) && at.base != X86_UNKNOWN &&
             path->store_count < X86_MAX_STORES)
        path->stores[path->store_count++] = (struct x86_store){at, value};
}

static void push(struct x86_path *path, const struct machine *machine, struct x86_value value)
{
    set(path, X86_SP, plus(path, X86_SP, -machine->word_size));
    store(path, machine, value, path->value[X86_SP]);
}

static void pop(struct x86_path *path, const struct machine *machine, unsigned reg)
{
    struct x86_value top = path->value[X86_SP];
    set(path, X86_SP, plus(path, X86_SP, machine->word_size));
    load(path, machine, reg, top);
}

/* MOV either way, and LEA. */
static void move(struct x86_path *path, const struct machine *machine,
                 const struct x86_instruction *it)
{
    struct x86_value operand = it->is_word_sized ? plus(path, it->base, it->displacement) : unknown;
    struct x86_value source = it->is_word_sized ? path->value[it->reg] : unknown;
    if (it->opcode == 0x89 && it->has_memory)
        store(path, machine, source, operand);
    else if (it->opcode == 0x89)
        set(path, it->base, source);
    else if (it->opcode == 0x8b && it->has_memory)
        load(path, machine, it->reg, operand);
    else
        set(path, it->reg, operand);
}

static void calculate(struct x86_path *path, const struct x86_instruction *it)
{
    enum {
        ADD = 0,
        SUB = 5,
        CMP = 7
    };
    bool has_immediate = it->opcode >= 0x80;
    unsigned operation = has_immediate ? it->reg & 7 : it->opcode >> 3;
    bool writes_reg = !has_immediate && it->opcode & 2;
    if (operation == CMP || (it->has_memory && !writes_reg))
        return;
    unsigned target = writes_reg ? it->reg : it->base;
    bool is_sum = has_immediate && (operation == ADD || operation == SUB);
    set(path, target,
        is_sum ? plus(path, target, operation == ADD ? it->immediate : -it->immediate) : unknown);
}

void x86_path_execute(struct x86_path *path, const struct machine *machine,
                      const struct x86_instruction *instruction)
{
    const unsigned op = instruction->opcode;
    if ((op & ~7U) == 0x50) {
        push(path, machine, path->value[instruction->opcode_register]);
    } else if (op == 0x68 || op == 0x6a || op == 0x9c ||
               (op == 0xff && (instruction->reg & 7) == 6)) {
        push(path, machine, unknown);
    } else if ((op & ~7U) == 0x58) {
        pop(path, machine, instruction->opcode_register);
    } else if (op == 0x8f || op == 0x9d) { /* pop to memory, popf */
        set(path, X86_SP, plus(path, X86_SP, machine->word_size));
    } else if (op == 0xc9) { /* leave */
        set(path, X86_SP, path->value[X86_BP]);
        pop(path, machine, X86_BP);
    } else if (op == 0x89 || op == 0x8b || op == 0x8d) {
        move(path, machine, instruction);
    } else if (op == 0x81 || op == 0x83 || (op < 0x40 && (op & 5) == 1)) {
        calculate(path, instruction);
    } else if ((op & ~7U) == 0xb8) { /* mov of a constant */
        set(path, instruction->opcode_register, unknown);
    } else if (op == 0xc8 || op == 0x94 || (op == 0x87 && instruction->reg == X86_SP)) {
        set(path, X86_SP, unknown); /* enter, xchg */
    }
}
