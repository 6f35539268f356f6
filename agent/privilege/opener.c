#include "agent/privilege/opener.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "agent/privilege/capabilities.h"
#include "agent/privilege/jit_file.h"
#include "agent/privilege/mapped.h"
#include "agent/privilege/paths.h"
#include "compat/channel.h"
#include "compat/file.h"
#include "compat/syscalls.h"
#include "compat/text.h"

#define MAX_ENVIRONMENT_SIZE (256 * KIB)

struct opener_answer {
    struct reply reply;
    union {
        struct task_stat stat;
        struct task_facts facts;
        struct task_wait wait;
        struct syscall_stack syscall_stack;
        struct residency blocks[MAX_BLOCKS_AT_ONCE];
        pid_t tids[MAX_LISTED];
        uint64_t address;
        char bytes[MAX_READ_SIZE];
    };
};

static int open_of_task(const struct opener_rights *rights, pid_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "%d/%s", tid, name);
    return openat(rights->proc_fd, path, O_RDONLY | O_CLOEXEC);
}

/* The rest of the environment may hold secrets, and goes no further than here. */
static void read_service_name(int task_fd, struct task_facts *facts)
{
    AUTO_BUFFER struct buffer variables = {0};
    read_file(task_fd, "environ", MAX_ENVIRONMENT_SIZE, &variables);
    for (size_t at = 0; at < variables.size; at += strlen(variables.data + at) + 1) {
        const char *value = text_after(variables.data + at, "OTEL_SERVICE_NAME=");
        if (value)
            text_copy(facts->otel_service_name, sizeof facts->otel_service_name, value);
    }
}

/* A command line may hold secrets too. */
static uint64_t match_command_line(int task_fd, const struct text_list *patterns)
{
    AUTO_BUFFER struct buffer line = {0};
    if (patterns && patterns->count)
        read_file(task_fd, "cmdline", MAX_ENVIRONMENT_SIZE, &line);
    for (size_t at = 0; at < line.size; at++)
        line.data[at] = (char)(line.data[at] ? line.data[at] : ' ');
    uint64_t matches = 0;
    for (size_t i = 0; line.size && i < patterns->count; i++) {
        AUTO_FREE char *anywhere = format_string("*%s*", patterns->items[i]);
        matches |= (uint64_t)(fnmatch(anywhere, line.data, 0) == 0) << i;
    }
    return matches;
}

static bool read_facts(const struct opener_rights *rights, pid_t tid, struct task_facts *facts)
{
    AUTO_CLOSE int task_fd = open_of_task(rights, tid, ".");
    struct stat status;
    struct task_stat before;
    if (task_fd < 0 || fstat(task_fd, &status) != 0 ||
        !proc_read_stat(rights->proc_fd, tid, &before))
        return false;
    *facts = (struct task_facts){.uid = status.st_uid};
    AUTO_BUFFER struct buffer cgroups = {0};
    if (read_file(task_fd, "cgroup", sizeof facts->cgroups * 4, &cgroups))
        text_copy(facts->cgroups, sizeof facts->cgroups, cgroups.data);
    if (readlinkat(task_fd, "exe", facts->executable, sizeof facts->executable - 1) > 0) {
        proc_strip_deleted(facts->executable);
        read_service_name(task_fd, facts);
        facts->command_lines = match_command_line(task_fd, rights->command_lines);
    }
    struct task_stat after;
    if (!proc_read_stat(rights->proc_fd, tid, &after))
        return false;
    facts->is_partial = before.is_in_exec || after.is_in_exec || after.is_exiting;
    /* Version 1 hierarchies, which are listed first, put every exiting task at their roots. */
    if (after.is_exiting && !text_after(facts->cgroups, "0::"))
        facts->cgroups[0] = '\0';
    return true;
}

static bool is_readable_by(int fd, uid_t user)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (status.st_uid == user || status.st_mode & S_IROTH);
}

/* Without CAP_SETUID we stay who we are, and then go by the mode of what we find. */
static int open_as(uid_t user, gid_t group, int root_fd, const char *path)
{
    setfsgid(group);
    setfsuid(user);
    bool has_switched = (uid_t)setfsuid(user) == user;
    AUTO_CLOSE int fd = capabilities_suspend(true) ? open_in_root(root_fd, path) : -1;
    int cause = fd < 0 ? errno : EACCES;
    capabilities_suspend(false);
    setfsuid(geteuid());
    setfsgid(getegid());
    if (fd >= 0 && (has_switched || is_readable_by(fd, user)))
        return take_fd(&fd);
    errno = cause;
    return -1;
}

/* A file names its own debug file, so its owner must gain nothing by naming someone else's. */
static int open_near(const struct opener_rights *rights, const struct request *request, int near_fd)
{
    struct stat owner;
    if (fstat(near_fd, &owner) != 0)
        owner.st_uid = rights->user.uid;
    AUTO_CLOSE int root_fd = open_of_task(rights, request->tid, "root");
    if (root_fd < 0)
        root_fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Not the file's group: its owner need not be a member. */
    return only_elf(owner.st_uid == 0
                        ? open_in_root(root_fd, request->path)
                        : open_as(owner.st_uid, rights->user.gid, root_fd, request->path));
}

static int open_pdb(const struct opener_rights *rights, const struct request *request)
{
    AUTO_CLOSE int root_fd = open_of_task(rights, request->tid, "root");
    AUTO_CLOSE int task_fd = open_of_task(rights, request->tid, ".");
    struct task_status status;
    struct stat owner;
    if (root_fd < 0 || fstat(task_fd, &owner) != 0 ||
        !proc_read_status(rights->proc_fd, request->tid, &status))
        return -1;
    /* The folder is root's if the process has changed its user. */
    const gid_t group = owner.st_uid == status.fsuid ? owner.st_gid : rights->user.gid;
    return only_with_magic(open_as(status.fsuid, group, root_fd, request->path), "BSJB");
}

static bool lies_in(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && *rest == '/' && !strstr(rest, "/../");
}

static int copy_first_to_second(void *context)
{
    const int *fds = context;
    char bytes[4 * KIB];
    for (ssize_t size; (size = read(fds[0], bytes, sizeof bytes)) > 0;)
        if (!write_all(fds[1], bytes, (size_t)size))
            break;
    return 0;
}

/* Old kernels go by who reads some files of /proc, not by who opened them, and give a worker
 * nothing or zeros. So a child reads the file for it, into the pipe that is returned. */
static int relay(int opened)
{
    AUTO_CLOSE int fd = opened;
    int ends[2];
    if (fd < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    int fds[] = {fd, ends[1]};
    worker_start(&(struct worker_job){"oldflame-relay", .fds = fds, .fd_count = COUNT_OF(fds),
                                      .run = copy_first_to_second},
                 fds);
    close(ends[1]);
    return ends[0];
}

static int open_on_host(const struct opener_rights *rights, const char *path)
{
    if (strcmp(path, "/proc/kallsyms") == 0 || strcmp(path, "/proc/modules") == 0)
        return relay(open(path, O_RDONLY | O_CLOEXEC));
    bool is_allowed = lies_in(path, "/usr/lib/debug");
    for (size_t i = 0; i < rights->debug_folders->count; i++)
        is_allowed |= lies_in(path, rights->debug_folders->items[i]);
    AUTO_CLOSE int root_fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    errno = EACCES;
    return is_allowed ? only_elf(open_in_root(root_fd, path)) : -1;
}

static bool is_shared_with_us(const struct opener_rights *rights, pid_t tid, const char *name)
{
    char paths[2][64];
    struct stat theirs, ours;
    snprintf(paths[0], sizeof paths[0], "%d/%s", tid, name);
    snprintf(paths[1], sizeof paths[1], "self/%s", name);
    return fstatat(rights->proc_fd, paths[0], &theirs, 0) != 0 ||
           fstatat(rights->proc_fd, paths[1], &ours, 0) != 0 ||
           (theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino);
}

/* Reading an untouched page maps the kernel's page of zeros there, which takes no memory. */
static bool fill_stack(const struct opener_rights *rights, const struct request *request,
                       char bytes[MAX_READ_SIZE])
{
    struct task_stat stat;
    uint64_t start = request->file.start;
    if (!start && proc_read_stat(rights->proc_fd, request->tid, &stat) && stat.stack_start)
        start = stat.stack_start - MAX_READ_SIZE;
    return start && sys_process_vm_read(request->tid, start, bytes, MAX_READ_SIZE) > 0;
}

static ssize_t read_syscall_stack(const struct opener_rights *rights, const struct request *request,
                                  struct syscall_stack *stack)
{
    struct task_stat before, after;
    if (!proc_read_stat(rights->proc_fd, request->tid, &before) || !before.stack_pointer)
        return -1;
    ssize_t size = sys_process_vm_read(request->tid, before.stack_pointer, stack->bytes,
                                       MIN(request->file.end, sizeof stack->bytes));
    /* Another CPU may have taken the thread on. */
    if (size <= 0 || !proc_read_stat(rights->proc_fd, request->tid, &after) ||
        after.stack_pointer != before.stack_pointer || after.pc != before.pc)
        return -1;
    stack->sp = before.stack_pointer;
    stack->pc = before.pc;
    stack->size = (uint64_t)size;
    return (ssize_t)offsetof(struct syscall_stack, bytes) + size;
}

static ssize_t list_tasks(const struct opener_rights *rights, const struct request *request,
                          pid_t tids[MAX_LISTED])
{
    number_list all = {0};
    if (request->tid)
        proc_list_threads(rights->proc_fd, request->tid, &all);
    else
        proc_list_processes(rights->proc_fd, &all);
    size_t count = 0;
    ARRAY_EACH (tid, all)
        if ((uint64_t)*tid > request->file.start && count < MAX_LISTED)
            tids[count++] = *tid;
    ARRAY_FREE(all);
    return (ssize_t)(count * sizeof *tids);
}

static ssize_t read_residency(const struct opener_rights *rights, const struct request *request,
                              struct residency blocks[MAX_BLOCKS_AT_ONCE])
{
    AUTO_CLOSE int fd = open_of_task(rights, request->tid, "pagemap");
    uint64_t size = pagemap_block_size();
    size_t count = MIN((request->file.end - request->file.start) / size, MAX_BLOCKS_AT_ONCE);
    for (size_t i = 0; i < count; i++)
        pagemap_read_block(fd, request->file.start + i * size, &blocks[i]);
    return pagemap_is_live(fd) ? (ssize_t)(count * sizeof *blocks) : -1;
}

static int open_requested(const struct opener_rights *rights, const struct request *request,
                          int attached)
{
    switch (request->kind) {
    case REQUEST_MAPS:
        return open_of_task(rights, request->tid, "maps");
    case REQUEST_MAPS_RELAYED:
        return relay(open_of_task(rights, request->tid, "maps"));
    case REQUEST_MEMORY:
        return open_of_task(rights, request->tid, "mem");
    case REQUEST_MAPPED:
        return open_mapped_file(rights->proc_fd, request->tid, &request->file, request->path);
    case REQUEST_NEAR:
        return open_near(rights, request, attached);
    case REQUEST_JIT:
        return open_jit_file(rights->proc_fd, request->tid, request->path);
    case REQUEST_PDB:
        return open_pdb(rights, request);
    case REQUEST_HOST:
        return open_on_host(rights, request->path);
    default:
        errno = EINVAL;
        return -1;
    }
}

/* Returns the size of the answer's body, or -1. */
static ssize_t serve(const struct opener_rights *rights, const struct request *request,
                     int attached, struct opener_answer *answer, int *fd)
{
    if (!rights->reads_memory &&
        (request->kind == REQUEST_MEMORY || request->kind == REQUEST_READ ||
         request->kind == REQUEST_STACK_FILLED || request->kind == REQUEST_WAIT ||
         request->kind == REQUEST_RESIDENCY || request->kind == REQUEST_SYSCALL_STACK)) {
        errno = EPERM;
        return -1;
    }
    switch (request->kind) {
    case REQUEST_NAME:
        if (!proc_read_stat(rights->proc_fd, request->tid, &answer->stat))
            return -1;
        /* The kernel hides these from other users too. */
        answer->stat.stack_start = answer->stat.stack_pointer = answer->stat.pc = 0;
        return sizeof answer->stat;
    case REQUEST_FACTS:
        return read_facts(rights, request->tid, &answer->facts) ? (ssize_t)sizeof answer->facts
                                                                : -1;
    case REQUEST_ROBUST:
        return syscall(SYS_get_robust_list, request->tid, &answer->address, &(size_t){0}) == 0
                   ? (ssize_t)sizeof answer->address
                   : -1;
    case REQUEST_OWN_ROOT:
        return is_shared_with_us(rights, request->tid, "root") &&
                       is_shared_with_us(rights, request->tid, "ns/mnt")
                   ? -1
                   : 0;
    case REQUEST_STACK_FILLED:
        return fill_stack(rights, request, answer->bytes) ? 0 : -1;
    case REQUEST_LIST:
        return list_tasks(rights, request, answer->tids);
    case REQUEST_WAIT:
        return proc_read_wait(rights->proc_fd, request->tid, &answer->wait)
                   ? (ssize_t)sizeof answer->wait
                   : -1;
    case REQUEST_SYSCALL_STACK:
        return read_syscall_stack(rights, request, &answer->syscall_stack);
    case REQUEST_RESIDENCY:
        return read_residency(rights, request, answer->blocks);
    case REQUEST_READ:
        return sys_process_vm_read(request->tid, request->file.start, answer->bytes,
                                   MIN(request->file.end - request->file.start, MAX_READ_SIZE));
    default:
        *fd = open_requested(rights, request, attached);
        return *fd < 0 ? -1 : 0;
    }
}

static bool answer_one(int channel, const struct opener_rights *rights,
                       struct opener_answer *answer)
{
    struct request request;
    AUTO_CLOSE int attached = -1;
    ssize_t size = channel_receive(channel, &request, sizeof request, &attached);
    if (size <= (ssize_t)offsetof(struct request, path))
        return false;
    ((char *)&request)[size - 1] = '\0';
    AUTO_CLOSE int fd = -1;
    errno = ENOENT;
    ssize_t body_size = serve(rights, &request, attached, answer, &fd);
    answer->reply = (struct reply){request.serial, body_size >= 0 ? 0 : errno ? errno : ENOENT};
    return channel_send(channel, answer, sizeof answer->reply + (size_t)MAX(body_size, 0), fd);
}

void opener_serve(int channel, const struct opener_rights *rights)
{
    AUTO_FREE struct opener_answer *answer = NEW(struct opener_answer);
    while (answer_one(channel, rights, answer))
        continue;
}

struct opener {
    int channel;
    const struct opener_rights *rights;
};

static int run_opener(void *context)
{
    const struct opener *opener = context;
    /* Root's groups would count when we act as a file's owner. Others may not drop theirs. */
    setgroups(0, NULL);
    signal(SIGCHLD, SIG_IGN);  /* nobody waits for a relay */
    ask_for_short_slice(true); /* a worker stands still until it has its answer */
    /* In case it is given real-time priority. No answer takes a second of CPU time. */
    setrlimit(LIMIT_OF_REALTIME_RUN, &(struct rlimit){1000000, 1000000});
    opener_serve(opener->channel, opener->rights);
    return 0;
}

pid_t opener_start(int channel, const struct opener_rights *rights)
{
    const int fds[] = {channel, rights->proc_fd};
    const struct worker_job job = {"oldflame-open", .fds = fds, .fd_count = COUNT_OF(fds),
                                   .run = run_opener};
    return worker_start(&job, &(struct opener){channel, rights});
}
