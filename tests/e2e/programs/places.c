/* Spends its time at places in code that are hard to unwind from. */
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "modes.h"

#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static OWN_FRAME void nothing(void)
{
    __asm__ volatile("");
}

/* Nearly all of it is prologue and epilogue. */
static OWN_FRAME void saves_registers(void)
{
    nothing();
#ifdef __x86_64__
    __asm__ volatile("" : : : "rbx", "r12", "r13", "r14", "r15");
#endif
}

static OWN_FRAME void prologues(long ms)
{
    FOR_MS(ms, 100000)
    saves_registers();
}

static OWN_FRAME void stubs(long ms)
{
    FOR_MS(ms, 100000)
    ESCAPE(pthread_getspecific(0));
}

static OWN_FRAME void vdso(long ms)
{
    struct timespec now;
    FOR_MS(ms, 10000)
    clock_gettime(CLOCK_MONOTONIC, &now);
}

static OWN_FRAME void loader(long ms)
{
    FOR_MS(ms, 1000)
    ESCAPE(dlsym(RTLD_DEFAULT, "qsort"));
}

static OWN_FRAME void system_calls(long ms)
{
    static char zeros[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    FOR_MS(ms, 10)
    ESCAPE(read(fd, zeros, sizeof zeros));
}

static OWN_FRAME int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static OWN_FRAME void sorts(long ms)
{
    static int numbers[2000];
    FOR_MS(ms, 1)
    {
        for (int i = 0; i < 2000; i++)
            numbers[i] = i * 7919 % 2003;
        qsort(numbers, 2000, sizeof *numbers, compare);
    }
}

static OWN_FRAME void allocates(long ms)
{
    char *room = alloca((size_t)ms % 1000 + 100);
    ESCAPE(room);
    spin(ms);
    ESCAPE(room);
}

/* With both, gcc finds the CFA by an expression that reads the stack. */
static OWN_FRAME void realigns(long ms)
{
    __attribute__((aligned(256))) char aligned[256];
    char *room = alloca((size_t)ms % 1000 + 100);
    ESCAPE(aligned);
    ESCAPE(room);
    spin(ms);
    ESCAPE(room);
}

static OWN_FRAME __attribute__((noreturn)) void exits(long ms)
{
    spin(ms);
    _exit(0);
}

/* Its return address is the first byte after it. */
static OWN_FRAME void never_returns(long ms)
{
    exits(ms);
}

static OWN_FRAME void jumps(long ms)
{
    static jmp_buf back;
    static long end;
    static int laps;
    end = thread_cpu_us() + ms * 1000;
    setjmp(back);
    if (++laps % 10000 || thread_cpu_us() < end)
        longjmp(back, 1);
}

static long handler_ms;

static OWN_FRAME void handler(int number)
{
    (void)number;
    spin(handler_ms); /* NOLINT(bugprone-signal-handler): it calls only clock_gettime */
    _exit(0);
}

/* One instruction, so stepping back from the interrupted address would leave it. */
static OWN_FRAME void waits(void)
{
    for (;;)
        __asm__ volatile("");
}

static OWN_FRAME void interrupted(long ms, int flags)
{
    static char other_stack[1 << 16];
    handler_ms = 3 * ms; /* the signal may come some ticks late */
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
    waits();
}

static OWN_FRAME void signals(long ms)
{
    interrupted(ms, 0);
}

static OWN_FRAME void signals_elsewhere(long ms)
{
    interrupted(ms, SA_ONSTACK);
}

static void returns_at_once(int number)
{
    (void)number;
}

static OWN_FRAME void signals_often(long ms)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = returns_at_once}, NULL);
    FOR_MS(ms, 100)
    raise(SIGUSR1);
}

static OWN_FRAME void *worker(void *ms)
{
    spin((long)ms);
    return NULL;
}

static OWN_FRAME void threads(long ms)
{
    pthread_t thread;
    pthread_create(&thread, NULL, worker, (void *)ms);
    pthread_join(thread, NULL);
}

static void exit_after(long ms)
{
    handler_ms = 0;
    signal(SIGVTALRM, handler);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {ms / 1000, ms % 1000 * 1000}}, NULL);
}

/* Ends by a signal, so that neither it nor its callers have any way out. */
static OWN_FRAME void endless(long ms)
{
    exit_after(ms);
    waits();
}

/* Some CPUs take no interrupt at a jump that they pass through, so this stub jumps to itself. */
static OWN_FRAME void stays_in_stub(long ms)
{
    exit_after(ms);
#ifdef __x86_64__
    char *stub;
    __asm__("lea getppid@PLT(%%rip), %0" : "=r"(stub));
    const char *operand = (char *)memmem(stub, 16, "\xff\x25", 2) + 2;
    int32_t distance;
    memcpy(&distance, operand, sizeof distance);
    *(char *volatile *)(operand + sizeof distance + distance) = stub;
#endif
    ESCAPE((long)getppid());
}

MAIN_OF_MODES(MODE(prologues), MODE(stubs), MODE(vdso), MODE(loader), MODE(system_calls),
              MODE(sorts), MODE(allocates), MODE(realigns), MODE(never_returns), MODE(jumps),
              MODE(signals), MODE(signals_elsewhere), MODE(threads), MODE(endless),
              MODE(stays_in_stub), MODE(signals_often))
