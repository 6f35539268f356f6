/* Ways out of the frames that HotSpot generates on x86-64. */
#pragma once

#include "runtimes/hotspot/machine.h"

/* DWARF's numbers. */
enum {
    RAX = 0,
    RBX = 3,
    RBP = 6,
    RSP = 7,
    R13 = 13,
};

static inline struct frame_exit exit_of_frame(uint32_t size)
{
    return (struct frame_exit){.base = RSP, .top = (int32_t)size, .fp_slot = 2};
}

/* With this many words on the stack besides the return address, and RBP untouched. */
static inline struct frame_exit exit_without_frame(int32_t words)
{
    return (struct frame_exit){.base = RSP, .top = (words + 1) * (int32_t)WORD_SIZE};
}

static inline struct frame_exit exit_by_rbp(void)
{
    return (struct frame_exit){.base = RBP, .top = 2 * WORD_SIZE, .fp_slot = 2};
}

static inline struct frame_exit exit_by_register(uint8_t number)
{
    return (struct frame_exit){.base = RSP, .has_return_register = true, .return_register = number};
}

/* As struct jvm_machine describes them. */
struct frame_exit exit_of_method(const struct memory *code, uint64_t pc, uint32_t frame_size);
struct frame_exit exit_of_adapter(const struct memory *code, uint64_t pc);
bool exit_of_stub(const struct memory *code, uint64_t pc, struct frame_exit *exit);
void find_entry_spans(const struct memory *code, uint64_t start, uint64_t end,
                      frameless_spans *spans);
void find_return_spans(const struct memory *code, uint64_t start, uint64_t end,
                       frameless_spans *spans);
