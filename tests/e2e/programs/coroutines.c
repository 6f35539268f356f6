/* Runs `coroutine` on a stack of its own, made in the ways that libraries make them. */
#include <stdint.h>
#include <ucontext.h>
#include <unistd.h>

#include "modes.h"

void start_on(void *top, void (*function)(void));

static _Alignas(16) uintptr_t stack[8192];
static uintptr_t *const top = stack + 4096;
static volatile long ms_to_spin;
static volatile int is_done = 1;

static OWN_FRAME void coroutine(void)
{
    spin(ms_to_spin);
    if (is_done)
        _exit(0);
}

static OWN_FRAME void never_returns(void)
{
    for (;;)
        coroutine();
}

static void enter(long ms, void (*function)(void), uintptr_t return_address)
{
    ms_to_spin = ms;
    top[-1] = return_address;
    __asm__ volatile("mov %0, %%rsp; jmp *%1" : : "r"(top - 1), "r"(function) : "memory");
}

static OWN_FRAME void by_makecontext(long ms)
{
    ucontext_t context;
    ms_to_spin = ms;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack / 2};
    makecontext(&context, coroutine, 0);
    setcontext(&context);
}

static OWN_FRAME void over_zero(long ms)
{
    enter(ms, coroutine, 0);
}

static OWN_FRAME void over_function(long ms)
{
    enter(ms, coroutine, (uintptr_t)never_returns);
}

static OWN_FRAME void over_anything(long ms)
{
    enter(ms, never_returns, 0xdeadbeefdeadbeef);
}

static OWN_FRAME void from_bare_entry(long ms)
{
    ms_to_spin = ms;
    start_on(top, coroutine);
}

/* No coroutine: its return address is garbage, and it means to return. */
static OWN_FRAME void smashed(long ms)
{
    enter(ms, coroutine, 0x4141414141414141);
}

MAIN_OF_MODES(MODE(by_makecontext), MODE(over_zero), MODE(over_function), MODE(over_anything),
              MODE(from_bare_entry), MODE(smashed))
