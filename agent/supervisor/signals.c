#include "agent/supervisor/signals.h"

#include <errno.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "compat/channel.h"
#include "compat/clock.h"

/* timeout(1) signals us, and at once our whole group. */
#define ECHO_TIME (50 * NS_PER_MS)

static void pass_on(struct signals *signals, int number)
{
    const pid_t command = signals->command->pid;
    if (witness_has_seen(&signals->witness, number) && getpgid(command) == getpgrp()) {
        signals->shared_signal = number;
        signals->shared_at = monotonic_ns();
    } else if (number != signals->shared_signal ||
               monotonic_ns() > signals->shared_at + ECHO_TIME) {
        kill(command, number);
    }
}

static void take(struct signals *signals, int number)
{
    const bool is_users = number == SIGUSR1 || number == SIGUSR2;
    if (signals->command && !signals->command->has_ended)
        pass_on(signals, number);
    if (signals->is_service && number == SIGHUP)
        signals->wants_reload = true;
    else if (signals->is_service && is_users)
        signals->user_signal = number;
    else if (!signals->command || !(is_users || number == SIGQUIT))
        signals->stop_signal = number;
}

static void on_signal(void *context)
{
    struct signals *signals = context;
    struct signalfd_siginfo signal;
    while (read(signals->fd, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD)
            loop_reap_children(signals->loop);
        else if (signal.ssi_signo != SIGPIPE)
            take(signals, (int)signal.ssi_signo);
    }
}

void signals_share(struct signals *signals, const struct command *command)
{
    signals->command = command;
    witness_start(&signals->witness);
}

bool signals_take(struct signals *signals, struct loop *loop, bool is_service, struct error *error)
{
    static const int numbers[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT,
                                  SIGUSR1, SIGUSR2, SIGCHLD, SIGPIPE};
    *signals = (struct signals){.loop = loop, .is_service = is_service};
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&taken, numbers[i]);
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
    witness_stop(&signals->witness);
    for (pid_t child; signals->fd >= 0 && (child = waitpid(-1, NULL, WNOHANG)) >= 0;)
        if (!child &&
            !(channel_wait(signals->fd, deadline) && read(signals->fd, &signal, sizeof signal) > 0))
            break;
    close_fd(&signals->fd);
}
