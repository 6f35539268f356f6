#include "agent/privilege/access.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "compat/channel.h"
#include "compat/clock.h"
#include "compat/log.h"
#include "compat/text.h"

#define ANSWER_TIMEOUT_SECONDS 3
#define LONGEST_SPIN (4 * NS_PER_MS)
#define PAUSE_AFTER_HANG (5 * NS_PER_SECOND)

struct call {
    enum request_kind kind;
    pid_t tid;
    struct mapped_file file;
    const char *path;
    const int *attached;
    void *body;
    size_t body_size; /* the room, and then what came */
    int fd;
};

void access_init(struct access *access, bool (*start_opener)(void *, int), void *context)
{
    *access = (struct access){.start_opener = start_opener, .context = context, .channel = -1};
}

bool ask_for_opener(void *channel, int opener_channel)
{
    uint32_t kind = WANTS_OPENER;
    return channel_send(*(int *)channel, &kind, sizeof kind, opener_channel);
}

void access_close(struct access *access)
{
    close_fd(&access->channel);
    /* The numbers stay taken, by a worker's /dev/null, since their readers still hold them. */
    ARRAY_EACH (fd, access->memory_fds)
        dup2(STDIN_FILENO, *fd);
    ARRAY_FREE(access->memory_fds);
}

bool access_connect(struct access *access)
{
    int ends[2];
    if (access->channel < 0 && monotonic_ns() >= access->paused_until && channel_create(ends)) {
        access->channel = ends[0];
        if (!access->start_opener(access->context, ends[1]))
            close_fd(&access->channel);
        close(ends[1]);
    }
    return access->channel >= 0;
}

/* A real-time thread yields only to its own kind. */
static void spin_until_answer(const struct access *access)
{
    for (int64_t limit = monotonic_ns() + LONGEST_SPIN;
         !channel_wait(access->channel, 0) && monotonic_ns() < limit;)
        sched_yield();
}

/* An answer to a process that was killed in mid-call may come first. */
static bool await_answer(struct access *access, uint64_t serial, struct call *call)
{
    static struct {
        struct reply reply;
        char body[MAX_READ_SIZE];
    } answer;
    if (access->keeps_cpu)
        spin_until_answer(access);
    while (channel_wait_awake(access->channel, ANSWER_TIMEOUT_SECONDS)) {
        AUTO_CLOSE int fd = -1;
        ssize_t size = channel_receive(access->channel, &answer, sizeof answer, &fd);
        if (size < (ssize_t)sizeof answer.reply) {
            close_fd(&access->channel);
            return false;
        }
        if (answer.reply.serial != serial)
            continue;
        call->fd = take_fd(&fd);
        call->body_size = MIN(call->body_size, (size_t)size - sizeof answer.reply);
        if (call->body_size)
            memcpy(call->body, answer.body, call->body_size);
        /* It may be a process's memory, which a forked closer must not find here. */
        memset(answer.body, 0, (size_t)size - sizeof answer.reply);
        errno = (int)answer.reply.cause;
        return answer.reply.cause == 0;
    }
    log_warning("gave up on reading %s of process %d; check for a file system that hangs",
                call->path ? call->path : "/proc", call->tid);
    close_fd(&access->channel);
    if (call->kind == REQUEST_MAPPED && access->hangs)
        hangs_add(access->hangs, file_id_of(call->file.device, call->file.inode, call->path));
    else
        access->paused_until = monotonic_ns() + PAUSE_AFTER_HANG;
    errno = ETIMEDOUT;
    return false;
}

static bool make_call(struct access *access, struct call *call)
{
    struct request request;
    request.serial = (uint64_t)getpid() << 32 | ++access->calls;
    request.kind = call->kind;
    request.tid = call->tid;
    request.file = call->file;
    text_copy(request.path, sizeof request.path, call->path ? call->path : "");
    size_t size = offsetof(struct request, path) + strlen(request.path) + 1;
    call->fd = -1;
    /* An opener that has died since the last call must not cost this one. */
    for (int tries = 0; tries < 2 && access_connect(access); tries++) {
        if (channel_send(access->channel, &request, size, call->attached ? *call->attached : -1))
            return await_answer(access, request.serial, call);
        close_fd(&access->channel);
    }
    return false;
}

static int call_for_fd(struct access *access, struct call call)
{
    make_call(access, &call);
    return call.fd;
}

int access_maps(struct access *access, pid_t tid)
{
    int fd = call_for_fd(access, (struct call){.kind = REQUEST_MAPS, .tid = tid});
    char byte;
    if (fd < 0 || pread(fd, &byte, 1, 0) == 1)
        return fd;
    close(fd); /* RHEL 6 shows a worker an empty file */
    return call_for_fd(access, (struct call){.kind = REQUEST_MAPS_RELAYED, .tid = tid});
}

bool access_stat(struct access *access, pid_t tid, struct task_stat *stat)
{
    struct call call = {.kind = REQUEST_NAME, .tid = tid, .body = stat, .body_size = sizeof *stat};
    return make_call(access, &call);
}

bool access_facts(struct access *access, pid_t tid, struct task_facts *facts)
{
    struct call call = {
        .kind = REQUEST_FACTS, .tid = tid, .body = facts, .body_size = sizeof *facts};
    return make_call(access, &call);
}

uint64_t access_robust_list(struct access *access, pid_t tid)
{
    uint64_t head = 0;
    struct call call = {
        .kind = REQUEST_ROBUST, .tid = tid, .body = &head, .body_size = sizeof head};
    return make_call(access, &call) ? head : 0;
}

bool access_has_own_root(struct access *access, pid_t tid)
{
    return make_call(access, &(struct call){.kind = REQUEST_OWN_ROOT, .tid = tid});
}

bool access_fill_stack(struct access *access, pid_t tid, uint64_t address)
{
    return make_call(
        access, &(struct call){.kind = REQUEST_STACK_FILLED, .tid = tid, .file.start = address});
}

void access_list(struct access *access, pid_t pid, number_list *tids)
{
    for (uint64_t last = 0;; last = (uint64_t)tids->items[tids->count - 1]) {
        ARRAY_RESERVE(*tids, MAX_LISTED);
        struct call call = {.kind = REQUEST_LIST,
                            .tid = pid,
                            .file.start = last,
                            .body = tids->items + tids->count,
                            .body_size = MAX_READ_SIZE};
        if (!make_call(access, &call))
            return;
        tids->count += call.body_size / sizeof(pid_t);
        if (call.body_size < MAX_READ_SIZE)
            return;
    }
}

bool access_wait(struct access *access, pid_t tid, struct task_wait *wait)
{
    struct call call = {.kind = REQUEST_WAIT, .tid = tid, .body = wait, .body_size = sizeof *wait};
    return make_call(access, &call);
}

bool access_syscall_stack(struct access *access, pid_t tid, size_t most,
                          struct syscall_stack *stack)
{
    struct call call = {.kind = REQUEST_SYSCALL_STACK,
                        .tid = tid,
                        .file.end = most,
                        .body = stack,
                        .body_size = sizeof *stack};
    return make_call(access, &call) &&
           call.body_size == offsetof(struct syscall_stack, bytes) + stack->size;
}

bool access_residency(struct access *access, pid_t tid, uint64_t address, size_t count,
                      struct residency *blocks)
{
    struct call call = {.kind = REQUEST_RESIDENCY,
                        .tid = tid,
                        .file = {.start = address, .end = address + count * pagemap_block_size()},
                        .body = blocks,
                        .body_size = count * sizeof *blocks};
    return make_call(access, &call);
}

int access_mapped(struct access *access, pid_t tid, const struct mapped_file *file,
                  const char *path)
{
    if (hangs_forbid(access->hangs, file_id_of(file->device, file->inode, path), path))
        return -1;
    return call_for_fd(
        access, (struct call){.kind = REQUEST_MAPPED, .tid = tid, .file = *file, .path = path});
}

int access_near(struct access *access, pid_t tid, int near_fd, const char *path)
{
    return call_for_fd(
        access,
        (struct call){.kind = REQUEST_NEAR, .tid = tid, .path = path, .attached = &near_fd});
}

int access_host(struct access *access, const char *path)
{
    return call_for_fd(access, (struct call){.kind = REQUEST_HOST, .path = path});
}

int access_jit_file(struct access *access, pid_t tid, const char *path)
{
    return call_for_fd(access, (struct call){.kind = REQUEST_JIT, .tid = tid, .path = path});
}

int access_pdb(struct access *access, pid_t tid, const char *path)
{
    return call_for_fd(access, (struct call){.kind = REQUEST_PDB, .tid = tid, .path = path});
}

struct memory_reader memory_reader_open(struct access *access, pid_t tid)
{
    int fd = call_for_fd(access, (struct call){.kind = REQUEST_MEMORY, .tid = tid});
    /* RHEL 6 opens the file for anyone, but lets only a tracer read it. Elsewhere, reading the
     * unmapped first page gives EIO. */
    char byte;
    if (fd >= 0 && pread(fd, &byte, 1, 0) < 0 && errno != EIO)
        close_fd(&fd);
    if (fd >= 0)
        ARRAY_PUSH(access->memory_fds, fd);
    return (struct memory_reader){access, tid, fd};
}

void memory_reader_close(struct memory_reader *reader)
{
    if (reader->fd < 0)
        return;
    number_list *open_fds = &reader->access->memory_fds;
    ARRAY_EACH (fd, *open_fds)
        if (*fd == reader->fd)
            *fd = open_fds->items[--open_fds->count];
    close_fd(&reader->fd);
}

size_t memory_reader_read(const struct memory_reader *reader, uint64_t address, void *out,
                          size_t size)
{
    if (reader->fd >= 0) {
        ssize_t got = pread(reader->fd, out, size, (off_t)address);
        return got < 0 ? 0 : (size_t)got;
    }
    size_t done = 0;
    while (done < size) {
        struct call call = {.kind = REQUEST_READ,
                            .tid = reader->tid,
                            .file = {.start = address + done, .end = address + size},
                            .body = (char *)out + done,
                            .body_size = size - done};
        if (!make_call(reader->access, &call) || call.body_size == 0)
            break;
        done += call.body_size;
    }
    return done;
}
