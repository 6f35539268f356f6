#include "agent/capture/command.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>

#include "agent/options/exit_status.h"
#include "compat/channel.h"
#include "compat/memory.h"

static void add_preload(const char *library)
{
    const char *others = getenv("LD_PRELOAD");
    AUTO_FREE char *all = format_string("%s%s%s", library, others ? ":" : "", others ? others : "");
    setenv("LD_PRELOAD", all, true);
}

bool command_fork(struct command *command, char *const *arguments, const sigset_t *mask,
                  bool spares_stdout, const char *preload, struct error *error)
{
    int ends[2] = {-1, -1};
    pid_t child = channel_create(ends) ? fork() : -1;
    int cause = errno;
    if (child == 0) {
        close(ends[0]);
        if (channel_receive(ends[1], &cause, sizeof cause, NULL) > 0) {
            sigprocmask(SIG_SETMASK, mask, NULL);
            if (spares_stdout)
                dup2(STDERR_FILENO, STDOUT_FILENO);
            if (preload)
                add_preload(preload);
            execvp(arguments[0], arguments);
            cause = errno;
            channel_send(ends[1], &cause, sizeof cause, -1);
        }
        _exit(STATUS_FAILED);
    }
    close_fd(&ends[1]);
    *command = (struct command){.pid = MAX(child, 0), .channel = ends[0]};
    return child > 0 || FAIL(error, "cannot start a process: %s; check ulimit -u", strerror(cause));
}

bool command_release(struct command *command, const char *name, struct error *error)
{
    int cause = 0;
    channel_send(command->channel, &cause, sizeof cause, -1);
    /* A successful exec closes the other end. */
    channel_receive(command->channel, &cause, sizeof cause, NULL);
    close_fd(&command->channel);
    command->exec_errno = cause;
    return cause == 0 || FAIL(error, "cannot run '%s': %s; check its name, PATH and permissions",
                              name, strerror(cause));
}

void command_close(struct command *command)
{
    if (command->pid)
        close_fd(&command->channel);
}

int command_status(const struct command *command)
{
    return WIFSIGNALED(command->wait_status) ? 128 + WTERMSIG(command->wait_status)
                                             : WEXITSTATUS(command->wait_status);
}
