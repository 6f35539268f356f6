/* All that the walk through a JVM knows of a CPU. To add one, fill this in, in a folder of its own.
 */
#pragma once

#include <assert.h>

#include "compat/array.h"
#include "runtimes/remote.h"

/* One way from a frame of generated code to its caller. The return address lies just below the
 * frame's top, and the top is the caller's SP. Code that is moving arguments keeps some of these in
 * registers, which go by DWARF's numbers. */
struct frame_exit {
    int32_t top; /* from `base` */
    uint8_t base;
    uint8_t fp_slot; /* words below the top; 0 if the frame pointer is still the caller's */
    bool has_return_register, has_sp_register;
    uint8_t return_register, sp_register;
    bool has_sender_slot; /* an interpreted frame holds its caller's SP */
    uint16_t kept_sp_at;  /* if not 0, `top` counts from the word that lies this far above `base` */
};

static inline struct frame_exit with_sp_in(uint8_t number, struct frame_exit exit)
{
    exit.has_sp_register = true;
    exit.sp_register = number;
    return exit;
}

#define MAX_EXITS 6

/* The likeliest first. */
struct exit_list {
    size_t count;
    struct frame_exit items[MAX_EXITS];
};

static inline void exit_list_add(struct exit_list *exits, struct frame_exit exit)
{
    assert(exits->count < MAX_EXITS);
    exits->items[exits->count++] = exit;
}

enum flow {
    FLOW_GOES_ON,
    FLOW_CALLS,
    FLOW_BRANCHES, /* to `target`, or goes on */
    FLOW_JUMPS,    /* to `target` */
    FLOW_RETURNS,
    FLOW_ENDS, /* an indirect jump, or no instruction */
};

struct instruction_flow {
    enum flow flow;
    uint64_t next, target; /* `next` is 0 if there is no instruction */
    bool sets_trap_reason; /* as the code before a call of C2's uncommon trap does */
};

/* A stretch of the interpreter in which the frame pointer is not the running method's. */
struct frameless_span {
    uint64_t start, end;
    struct frame_exit exit;
    bool is_entry; /* the method's address is in `method_register` */
};

typedef ARRAY(struct frameless_span) frameless_spans;

static inline void frameless_spans_add(frameless_spans *spans, struct frameless_span span)
{
    if (span.start < span.end && spans->count < 1024)
        ARRAY_PUSH(*spans, span);
}

struct jvm_site;

struct jvm_machine {
    uint16_t elf_machine;
    uint8_t sp, fp;
    uint8_t method_register;   /* on entry to the interpreter */
    uint8_t bytecode_register; /* between two methods, it holds the caller's SP instead */
    uint8_t call_alignment;    /* of SP in compiled code */
    /* An interpreted frame, in words below the frame pointer. */
    uint8_t sender_sp_slot, method_slot, bytecode_slot, bytecode_slot_of_jdk_8;

    struct frame_exit leaf_exit; /* of code that has pushed nothing */
    struct frame_exit call_stub_exit, interpreted_exit;
    struct frame_exit entering_exit; /* the interpreter has only just set its frame pointer */

    struct instruction_flow (*flow_at)(const struct memory *code, uint64_t pc);
    bool (*follows_call)(const struct memory *code, uint64_t pc);

    /* Of compiled code at a safepoint, where its frame has exactly this size. */
    struct frame_exit (*exit_of_frame)(uint32_t frame_size);
    /* Elsewhere it may be half way into or out of its frame. */
    struct frame_exit (*exit_of_method)(const struct memory *code, uint64_t pc,
                                        uint32_t frame_size);
    struct frame_exit (*exit_of_adapter)(const struct memory *code, uint64_t pc);
    /* For hand-written code. False if it does not tell. */
    bool (*exit_of_stub)(const struct memory *code, uint64_t pc, struct frame_exit *exit);
    /* These two list what is worth trying where no one exit is certain. */
    void (*list_exits_of_stub)(const struct jvm_site *site, struct exit_list *exits);
    void (*list_exits_of_span)(const struct frameless_span *span, struct exit_list *exits);

    /* The first searches one entry point of the interpreter, and the second all of its code. */
    void (*find_entry_spans)(const struct memory *code, uint64_t start, uint64_t end,
                             frameless_spans *spans);
    void (*find_return_spans)(const struct memory *code, uint64_t start, uint64_t end,
                              frameless_spans *spans);
};

extern const struct jvm_machine jvm_x86_64, jvm_aarch64;
