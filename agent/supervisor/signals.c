#include "agent/supervisor/signals.h"

#include <errno.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "compat/channel.h"

static void on_signal(void *context)
{
    struct signals *signals = context;
    struct signalfd_siginfo signal;
    while (read(signals->fd, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD) {
            loop_reap_children(signals->loop);
        } else if (signal.ssi_signo == SIGHUP && signals->is_service) {
            signals->wants_reload = true;
        } else if (signal.ssi_signo == SIGUSR1 || signal.ssi_signo == SIGUSR2) {
            signals->user_signal = (int)signal.ssi_signo;
        } else if (signal.ssi_signo != SIGPIPE) {
            signals->stop_signal = (int)signal.ssi_signo;
            signals->stop_came_from_terminal = signal.ssi_code == SI_KERNEL;
        }
    }
}

bool signals_take(struct signals *signals, struct loop *loop, bool is_service, struct error *error)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE};
    *signals = (struct signals){.loop = loop, .is_service = is_service};
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&taken, numbers[i]);
    if (is_service) {
        sigaddset(&taken, SIGUSR1);
        sigaddset(&taken, SIGUSR2);
    }
    /* Under nohup, a capture is to outlive its terminal. */
    struct sigaction on_hangup;
    sigaction(SIGHUP, NULL, &on_hangup);
    if (on_hangup.sa_handler == SIG_IGN && !is_service)
        sigdelset(&taken, SIGHUP);
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, there would be no status to wait for */
    sigprocmask(SIG_BLOCK, &taken, &signals->original_mask);
    signals->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    loop_watch(loop, signals->fd, on_signal, signals);
    return signals->fd >= 0 ||
           FAIL(error, "cannot receive signals: %s; check ulimit -n", strerror(errno));
}

void signals_close(struct signals *signals, int64_t deadline)
{
    struct signalfd_siginfo signal;
    for (pid_t child; signals->fd >= 0 && (child = waitpid(-1, NULL, WNOHANG)) >= 0;)
        if (!child &&
            !(channel_wait(signals->fd, deadline) && read(signals->fd, &signal, sizeof signal) > 0))
            break;
    close_fd(&signals->fd);
}
