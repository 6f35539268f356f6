#include "agent/privilege/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "agent/options/exit_status.h"
#include "agent/privilege/capabilities.h"
#include "agent/privilege/sandbox.h"
#include "compat/file.h"
#include "compat/libcurl.h"
#include "compat/log.h"
#include "compat/secrets.h"

#define OVERFLOW_ID 65534

static char **withheld_arguments;

/* A user namespace may map root alone, and then there is nobody else to be. */
static bool is_mapped(uid_t uid)
{
    AUTO_BUFFER struct buffer map = {0};
    if (!read_file(AT_FDCWD, "/proc/self/uid_map", 64 * KIB, &map))
        return true;
    for (char *at = map.data;;) {
        unsigned long first = strtoul(at, &at, 10);
        at += strspn(at, " ");
        at += strcspn(at, " "); /* the id outside */
        unsigned long count = strtoul(at, &at, 10);
        if (count == 0 || uid - first < count)
            return count != 0;
    }
}

bool worker_user_find(const char *name, struct worker_user *user, struct error *error)
{
    *user = (struct worker_user){geteuid(), getegid()};
    if (user->uid != 0)
        return true;
    const struct passwd *entry = getpwnam(name ? name : "oldflame");
    if (!entry && name)
        return FAIL(error, "there is no user '%s'; create it, or name another with --user", name);
    if (!entry)
        entry = getpwnam("nobody");
    struct worker_user found = {entry ? entry->pw_uid : OVERFLOW_ID,
                                entry ? entry->pw_gid : OVERFLOW_ID};
    if (!is_mapped(found.uid))
        return true;
    *user = found;
    return found.uid == 0 || (has_capability(CAP_SETUID) && has_capability(CAP_SETGID)) ||
           FAIL(error, "workers cannot leave root; grant CAP_SETUID and CAP_SETGID, or start as "
                       "another user");
}

static void die_with(pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(STATUS_FAILED);
}

static void forbid_dumps(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
#ifndef SANITIZED /* LeakSanitizer must be able to trace the process */
    /* A core pattern that pipes ignores the limit. This also keeps the worker user's other
     * processes out of our memory. */
    prctl(PR_SET_DUMPABLE, 0);
#endif
}

/* A name may end in '*'. */
static bool is_named(const char *variable, const char *const *names)
{
    for (; *names; names++) {
        size_t length = strcspn(*names, "*");
        if (strncasecmp(variable, *names, length) == 0 &&
            ((*names)[length] || variable[length] == '='))
            return true;
    }
    return false;
}

/* Any variable may be a secret, so only those stay that we or our libraries read in a worker. */
static void blank_environment(enum worker_kind kind)
{
    static const char *const for_all[] = {"TZ",       "TZDIR",  "LANG",   "LC_*", "TERM",
                                          "NO_COLOR", "TMPDIR", "GCOV_*", NULL};
    static const char *const for_network[] = {
        "http_proxy",  "https_proxy", "all_proxy", "no_proxy", "SSL_CERT_*",
        "SSL_DIR",     "OPENSSL_*",   "NSS_*",     "GNUTLS_*", "RES_OPTIONS",
        "LOCALDOMAIN", "HOSTALIASES", NULL};
    char **kept = environ;
    for (char **variable = environ; variable && *variable; variable++) {
        if (is_named(*variable, for_all) ||
            (kind == WORKER_NETWORK && is_named(*variable, for_network)))
            *kept++ = *variable;
        else
            memset(*variable, 0, strlen(*variable));
    }
    if (kept)
        *kept = NULL;
}

void worker_withhold_arguments(char **arguments)
{
    withheld_arguments = arguments;
}

static pid_t fork_worker(const char *title, enum worker_kind kind, const char *const *secrets,
                         size_t count)
{
    if (kind == WORKER_NETWORK)
        libcurl_preload();
    pid_t parent = getpid();
    pid_t child = fork();
    if (child != 0)
        return child;
    die_with(parent);
    forbid_dumps();
    secrets_blank_except(secrets, count);
    blank_environment(kind);
    for (char **argument = withheld_arguments; argument && *argument; argument++)
        memset(*argument, 0, strlen(*argument));
    secrets_wipe_stack();
    prctl(PR_SET_NAME, title);
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}

pid_t worker_fork(const char *title)
{
    return fork_worker(title, WORKER_PARSER, NULL, 0);
}

pid_t worker_fork_client(const char *title, const char *const *urls, size_t count)
{
    return fork_worker(title, WORKER_NETWORK, urls, count);
}

void worker_exit(int status)
{
    /* The parent's stdio buffers and exit handlers are not ours to run. */
    _exit(status);
}

static bool is_listed(int fd, const int *fds, size_t count)
{
    while (count--)
        if (fds[count] == fd)
            return true;
    return false;
}

void worker_keep_only(const int *fds, size_t count)
{
    /* 0 and 1 stay taken, so that no file lands where a library might print. */
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; null >= 0 && fd <= STDOUT_FILENO; fd++)
        if (!is_listed(fd, fds, count))
            dup2(null, fd);
    close_fd(&null);
    DIR *listing = opendir("/proc/self/fd");
    if (!listing) {
        log_warning("cannot list /proc/self/fd: %s; mount /proc", strerror(errno));
        worker_exit(STATUS_FAILED);
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != dirfd(listing) && !is_listed(fd, fds, count))
            close(fd);
    }
    closedir(listing);
}

static bool become(const struct worker_user *user)
{
    return user->uid == geteuid() ||
           (setgroups(0, NULL) == 0 && setresgid(user->gid, user->gid, user->gid) == 0 &&
            setresuid(user->uid, user->uid, user->uid) == 0);
}

void worker_confine(const struct worker_user *user, enum worker_kind kind)
{
    pid_t parent = getppid();
    if (!become(user) || !capabilities_drop()) {
        log_warning("cannot switch to user %u: %s; allow CAP_SETUID and CAP_SETGID", user->uid,
                    strerror(errno));
        worker_exit(STATUS_FAILED);
    }
    if (!sandbox_enter(kind)) {
        log_warning("cannot confine a worker: %s; allow it to set a seccomp filter",
                    strerror(errno));
        worker_exit(STATUS_FAILED);
    }
    /* A change of user resets both. */
    die_with(parent);
    forbid_dumps();
}

pid_t worker_start(const struct worker_job *job, void *context)
{
    pid_t child = fork_worker(job->title, job->kind, job->urls, job->url_count);
    if (child != 0)
        return child;
    if (!job->keeps_all_fds)
        worker_keep_only(job->fds, job->fd_count);
    if (job->prepare)
        job->prepare(context);
    if (job->user)
        worker_confine(job->user, job->kind);
    worker_exit(job->run(context));
}

int worker_wait(pid_t worker)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(worker, &status, 0));
    return status;
}

void worker_kill(pid_t worker)
{
    if (worker > 0 && kill(worker, SIGKILL) == 0)
        worker_wait(worker);
}
