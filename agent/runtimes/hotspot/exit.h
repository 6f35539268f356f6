/* Ways from a frame of generated code to its caller. */
#pragma once

#include "agent/runtimes/hotspot/target.h"

/* DWARF's numbers. */
enum {
    RAX = 0,
    RBX = 3,
    RBP = 6,
    RSP = 7,
    R13 = 13,
};

/* The return address lies just below the frame's top, and the top is the caller's SP. Code that is
 * shifting arguments keeps some of these in registers. */
struct exit {
    int32_t top; /* from `base` */
    uint8_t base;
    uint8_t rbp_slot; /* words below the top; 0 if RBP is still the caller's */
    bool has_return_register, has_sp_register;
    uint8_t return_register, sp_register;
    bool has_sender_slot; /* an interpreted frame holds its caller's SP */
    uint16_t kept_sp_at;  /* if not 0, `top` counts from the word that lies this far above `base` */
};

static inline struct exit exit_of_frame(uint32_t size)
{
    return (struct exit){.base = RSP, .top = (int32_t)size, .rbp_slot = 2};
}

/* With this many words on the stack besides the return address, and RBP untouched. */
static inline struct exit exit_without_frame(int32_t words)
{
    return (struct exit){.base = RSP, .top = (words + 1) * (int32_t)WORD};
}

static inline struct exit exit_by_rbp(void)
{
    return (struct exit){.base = RBP, .top = 2 * WORD, .rbp_slot = 2};
}

static inline struct exit exit_by_register(uint8_t number)
{
    return (struct exit){.base = RSP, .has_return_register = true, .return_register = number};
}

static inline struct exit with_sp_in(uint8_t number, struct exit exit)
{
    exit.has_sp_register = true;
    exit.sp_register = number;
    return exit;
}
