#include "agent/supervisor/witness.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "agent/options/exit_status.h"
#include "agent/privilege/worker.h"
#include "compat/file.h"

/* systemd and timeout(1) signal us first, and the others one by one. */
#define LOOKS 20
#define PAUSE_BETWEEN_LOOKS_US 1000

static int become_cat(void *input)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(*(int *)input, STDIN_FILENO);
    close(STDERR_FILENO);
    execl("/bin/cat", "cat", (char *)NULL);
    return STATUS_FAILED;
}

void witness_start(struct witness *witness)
{
    int ends[2];
    *witness = (struct witness){0, -1};
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    witness->pid = worker_start(
        &(struct worker_job){"cat", .fds = ends, .fd_count = 1, .run = become_cat}, ends);
    witness->input = ends[1];
    close(ends[0]);
}

static uint64_t pending_signals(pid_t pid)
{
    static const char key[] = "\nShdPnd:";
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    AUTO_BUFFER struct buffer text = {0};
    const char *at =
        read_file(AT_FDCWD, path, MIB, &text) && text.size ? strstr(text.data, key) : NULL;
    return at ? strtoull(at + strlen(key), NULL, 16) : 0;
}

bool witness_has_seen(struct witness *witness, int signal)
{
    const uint64_t bit = UINT64_C(1) << (signal - 1);
    for (int look = 0; witness->pid > 0 && look < LOOKS && !(witness->seen & bit); look++) {
        uint64_t pending = pending_signals(witness->pid);
        if (pending & bit) {
            /* They cannot be taken back, so another takes its place. */
            pending |= witness->seen;
            witness_stop(witness);
            witness_start(witness);
            witness->seen = pending;
        } else {
            usleep(PAUSE_BETWEEN_LOOKS_US);
        }
    }
    bool has_seen = witness->seen & bit;
    witness->seen &= ~bit;
    return has_seen;
}

void witness_stop(struct witness *witness)
{
    if (witness->pid)
        close_fd(&witness->input);
    witness->pid = 0;
}
