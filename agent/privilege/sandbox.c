/* The filter refuses a list of calls with an errno. A list of allowed ones would be tighter, but
 * the program runs on whichever libc the host has, and each makes other calls. */
#include "agent/privilege/sandbox.h"

#include <errno.h>
#include <linux/filter.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "compat/array.h"
#include "compat/syscalls.h"

/* Linux 2.6.32's headers have none of these. */
#ifdef __x86_64__
#define OWN_ARCHITECTURE 0xc000003eU
#define BY_ARCHITECTURE(x86_64, aarch64) (x86_64)
#else
#define OWN_ARCHITECTURE 0xc00000b7U
#define BY_ARCHITECTURE(x86_64, aarch64) (aarch64)
#endif
#define ALLOW 0x7fff0000U
#define REFUSE_WITH(cause) (0x00050000U | (cause))

enum {
    SET_NO_NEW_PRIVS = 38,
    FILTER_MODE = 2,
    /* Offsets in what a filter sees; of an argument, its lower half. */
    CALL_NUMBER = 0,
    ARCHITECTURE = 4,
    FIRST_ARGUMENT = 16,
    SECOND_ARGUMENT = 24,
    /* From here on numbers are alike on all architectures: io_uring, clone3, pidfd_getfd, the new
     * mount calls, x32's. Whatever uses one falls back when it seems to be missing. */
    FIRST_MODERN_CALL = 424,
};

static const unsigned refused_to_all[] = {
    SYS_execve,
    BY_ARCHITECTURE(322, 281), /* execveat */
#ifndef SANITIZED              /* LeakSanitizer traces its own process */
    SYS_ptrace,
#endif
    NR_PROCESS_VM_READV,
    BY_ARCHITECTURE(311, 271), /* process_vm_writev */
    BY_ARCHITECTURE(321, 280), /* bpf */
    BY_ARCHITECTURE(323, 282), /* userfaultfd */
    BY_ARCHITECTURE(308, 268), /* setns */
    SYS_perf_event_open,
    SYS_unshare,
    SYS_mount,
    SYS_chroot,
    SYS_add_key,
    SYS_request_key,
    SYS_keyctl,
    SYS_vmsplice,
    SYS_listen,
};

static const unsigned refused_to_parsers[] = {SYS_socket, SYS_connect, SYS_bind};

typedef ARRAY(struct sock_filter) program;

static void add(program *filter, uint16_t code, uint32_t operand, uint8_t if_so, uint8_t if_not)
{
    ARRAY_PUSH(*filter, (struct sock_filter){code, if_so, if_not, operand});
}

static void load(program *filter, uint32_t offset)
{
    add(filter, BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
}

static void refuse_if(program *filter, uint16_t comparison, uint32_t value, bool outcome, int cause)
{
    add(filter, BPF_JMP | comparison | BPF_K, value, !outcome, outcome);
    add(filter, BPF_RET | BPF_K, REFUSE_WITH((uint32_t)cause), 0, 0);
}

static void refuse_calls(program *filter, const unsigned *calls, size_t count)
{
    load(filter, CALL_NUMBER);
    while (count--)
        refuse_if(filter, BPF_JEQ, calls[count], true, EPERM);
}

/* Refuses the call when (argument & mask == value) has this outcome. */
static void refuse_use(program *filter, unsigned call, uint32_t argument, uint32_t mask,
                       uint32_t value, bool outcome)
{
    const uint8_t rest_of_this_check = 4;
    load(filter, CALL_NUMBER);
    add(filter, BPF_JMP | BPF_JEQ | BPF_K, call, 0, rest_of_this_check);
    load(filter, argument);
    add(filter, BPF_ALU | BPF_AND | BPF_K, mask, 0, 0);
    refuse_if(filter, BPF_JEQ, value, outcome, EPERM);
}

static void build(program *filter, enum worker_kind kind)
{
    load(filter, ARCHITECTURE);
    refuse_if(filter, BPF_JEQ, OWN_ARCHITECTURE, false, ENOSYS);
    load(filter, CALL_NUMBER);
    refuse_if(filter, BPF_JGE, FIRST_MODERN_CALL, true, ENOSYS);
    refuse_calls(filter, refused_to_all, COUNT_OF(refused_to_all));
    refuse_use(filter, SYS_clone, FIRST_ARGUMENT, CLONE_NEWUSER, 0, false);
    /* stderr may be root's terminal, and these two type into it. */
    refuse_use(filter, SYS_ioctl, SECOND_ARGUMENT, UINT32_MAX, TIOCSTI, true);
    refuse_use(filter, SYS_ioctl, SECOND_ARGUMENT, UINT32_MAX, TIOCLINUX, true);
    if (kind == WORKER_PARSER) {
        refuse_calls(filter, refused_to_parsers, COUNT_OF(refused_to_parsers));
        /* Channels stay possible. A datagram pair could send to any local socket. */
        refuse_use(filter, SYS_socketpair, SECOND_ARGUMENT, 0xf, SOCK_SEQPACKET, false);
        /* The sampler reads the events, and has no business steering them. */
        refuse_use(filter, SYS_ioctl, SECOND_ARGUMENT, 0xff00, '$' << 8, true);
    }
    add(filter, BPF_RET | BPF_K, ALLOW, 0, 0);
}

/* Not the address space, which mapped files fill; nor processes, which count by user. */
static void limit_resources(void)
{
    static const struct {
        int resource;
        rlim_t most;
    } limits[] = {
        {RLIMIT_FSIZE, (rlim_t)64 << 30},
        {RLIMIT_NOFILE, 32768},
        {RLIMIT_MSGQUEUE, 0},
        {RLIMIT_RTPRIO, 0},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit limit = {0};
        getrlimit(limits[i].resource, &limit);
        limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, limits[i].most);
        setrlimit(limits[i].resource, &limit);
    }
}

bool sandbox_is_available(void)
{
    return prctl(PR_SET_SECCOMP, FILTER_MODE, NULL, 0, 0) != 0 && errno == EFAULT;
}

bool sandbox_enter(enum worker_kind kind)
{
    limit_resources();
    if (prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || !sandbox_is_available())
        return true;
    program filter = {0};
    build(&filter, kind);
    struct sock_fprog whole = {(unsigned short)filter.count, filter.items};
    bool is_set = prctl(PR_SET_SECCOMP, FILTER_MODE, &whole, 0, 0) == 0;
    ARRAY_FREE(filter);
    return is_set;
}
