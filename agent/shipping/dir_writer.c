#include "agent/shipping/dir_writer.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "agent/options/exit_status.h"
#include "agent/privilege/worker.h"
#include "compat/channel.h"
#include "compat/file.h"
#include "compat/text.h"
#include "export/formats/pprof.h"

/* Comes with the file to copy. */
struct write_request {
    uint32_t is_symbols;
    char name[ENTRY_NAME_SIZE]; /* a spool entry's, or a build id */
};

struct write_reply {
    enum outcome outcome;
    struct error error;
};

/* The name comes from a worker, and must not lead out of the folder. */
static enum outcome copy_to_folder(struct sender *sender, const struct write_request *request,
                                   int fd)
{
    const struct backend_kind *kind = sender->backend->kind;
    const char *name = request->name;
    AUTO_BUFFER struct buffer pprof = {0};
    struct entry entry;
    errno = EINVAL;
    if (request->is_symbols && *name && !name[strspn(name, "0123456789abcdef")])
        return kind->send_symbols(sender, &(struct symbol_file){name, fd});
    if (!request->is_symbols && entry_parse(name, &entry) && read_all(fd, PPROF_MAX_SIZE, &pprof))
        return kind->send(sender, &(struct payload){&entry, &pprof});
    error_set(&sender->error, "cannot read %s: %s; check the state directory's disk", name,
              strerror(errno));
    return OUTCOME_UNAVAILABLE;
}

static void serve(struct sender *sender, int channel)
{
    for (;;) {
        struct write_request request;
        AUTO_CLOSE int fd = -1;
        if (channel_receive(channel, &request, sizeof request, &fd) != sizeof request)
            return;
        request.name[sizeof request.name - 1] = '\0';
        struct write_reply reply = {copy_to_folder(sender, &request, fd)};
        reply.error = sender->error;
        channel_send(channel, &reply, sizeof reply, -1);
    }
}

/* The supervisor takes our end for the shipper's. */
static NORETURN void end_like(pid_t shipper)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(shipper, &status, 0)) < 0)
        worker_exit(STATUS_FAILED);
    if (WIFSIGNALED(status)) {
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    worker_exit(WEXITSTATUS(status));
}

int dir_writer_fork_shipper(struct sender *sender, uint64_t *cpu_ns)
{
    int ends[2] = {-1, -1};
    pid_t shipper = channel_create(ends) ? worker_fork("oldflame-ship") : -1;
    AUTO_CLOSE int writers_end = ends[0];
    AUTO_CLOSE int shippers_end = ends[1];
    if (shipper == 0)
        return take_fd(&shippers_end);
    if (shipper < 0) {
        error_set(&sender->error, "cannot start a process: %s; check ulimit -u and -n",
                  strerror(errno));
        return -1;
    }
    worker_keep_only(&writers_end, 1);
    shippers_end = -1;
    serve(sender, writers_end);
    close_fd(&writers_end);
    __atomic_fetch_add(cpu_ns, clock_ns(CLOCK_PROCESS_CPUTIME_ID), __ATOMIC_RELAXED);
    end_like(shipper);
}

static enum outcome ask(int channel, const struct write_request *request, int fd,
                        struct error *error)
{
    struct write_reply reply = {OUTCOME_UNAVAILABLE,
                                {"the process that writes in the folder has ended; try again"}};
    if (channel_send(channel, request, sizeof *request, fd))
        channel_receive(channel, &reply, sizeof reply, NULL);
    *error = reply.error;
    return reply.outcome;
}

enum outcome dir_writer_put_profile(int channel, int spool, const struct entry *entry,
                                    struct error *error)
{
    struct write_request request = {false};
    entry_name(entry, request.name);
    AUTO_CLOSE int fd = store_open_file(spool, request.name);
    if (fd >= 0)
        return ask(channel, &request, fd, error);
    error_set(error, "cannot read the spool: %s", strerror(errno));
    return OUTCOME_UNAVAILABLE;
}

enum outcome dir_writer_put_symbols(int channel, const struct symbol_file *file,
                                    struct error *error)
{
    struct write_request request = {true};
    text_copy(request.name, sizeof request.name, file->build_id);
    return ask(channel, &request, file->fd, error);
}
