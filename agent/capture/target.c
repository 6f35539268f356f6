#include "agent/capture/target.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "compat/file.h"
#include "compat/text.h"

/* The process that a thread belongs to, since top -H and ps -L show thread ids; or 0. */
static pid_t process_of(int proc_fd, pid_t tid)
{
    struct task_status status;
    return proc_read_status(proc_fd, tid, &status) ? status.tgid : 0;
}

static bool is_running(int proc_fd, pid_t pid)
{
    struct task_stat stat;
    /* A main thread that exits first is a zombie until the others follow. */
    return proc_read_stat(proc_fd, pid, &stat) && (stat.state != 'Z' || stat.threads > 1);
}

static bool is_listed(const struct target *target, size_t count, pid_t pid)
{
    while (count--)
        if (target->pids.items[count] == pid)
            return true;
    return false;
}

static bool explain_absence(pid_t pid, struct error *error)
{
    if (kill(pid, 0) != 0 && errno == EPERM)
        return FAIL(error, "process %d is another user's, and /proc hides it; run as root", pid);
    return FAIL(error, "no process %d is running; find its id with ps or pgrep", pid);
}

static bool add_running(struct target *target, pid_t tid)
{
    pid_t pid = process_of(target->proc_fd, tid);
    bool is_there = pid && is_running(target->proc_fd, pid);
    if (is_there && !is_listed(target, target->pids.count, pid))
        ARRAY_PUSH(target->pids, pid);
    return is_there;
}

/* As ps or top would show it, or by its program's file. */
static bool has_name(int proc_fd, pid_t pid, const char *name)
{
    char path[32];
    char program[PATH_MAX] = "";
    snprintf(path, sizeof path, "%d/exe", pid);
    if (readlinkat(proc_fd, path, program, sizeof program - 1) > 0)
        proc_strip_deleted(program);
    struct task_stat stat;
    return !strcmp(name, program) || !strcmp(name, path_basename(program)) ||
           (proc_read_stat(proc_fd, pid, &stat) && !strncmp(name, stat.name, TASK_NAME_SIZE - 1));
}

static bool add_named(struct target *target, const char *name, struct error *error)
{
    number_list pids = {0};
    proc_list_processes(target->proc_fd, &pids);
    bool has_any = false;
    ARRAY_EACH (pid, pids)
        has_any |=
            *pid != getpid() && has_name(target->proc_fd, *pid, name) && add_running(target, *pid);
    ARRAY_FREE(pids);
    return has_any ||
           FAIL(error, "no process named '%s' is running; find its name or id with ps", name);
}

static bool open_processes(struct target *target, const struct pid_list *pids, bool is_again,
                           struct error *error)
{
    AUTO_FREE char *copy = copy_string(pids->names);
    char *names = copy;
    for (size_t i = 0; i < pids->count; i++) {
        pid_t pid = pids->items[i];
        bool is_there = pid ? add_running(target, pid) || explain_absence(pid, error)
                            : add_named(target, strsep(&names, ","), error);
        if (!is_there && !is_again)
            return false;
    }
    target->given_count = target->pids.count;
    if (is_again)
        target_refresh(target);
    return target->pids.count > 0;
}

static bool is_ours_in_target(const struct target *target, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "%d/cgroup", pid);
    struct stat status;
    struct task_stat stat;
    AUTO_BUFFER struct buffer cgroups = {0};
    /* The files of a process that may not be traced, as our workers may not, belong to root. */
    return pid != getpid() && fstatat(target->proc_fd, path, &status, 0) == 0 &&
           status.st_uid == geteuid() && proc_read_stat(target->proc_fd, pid, &stat) &&
           stat.parent != getpid() &&
           (target->kind == TARGET_HOST ||
            (read_file(target->proc_fd, path, MIB, &cgroups) &&
             cgroups_contain(cgroups.data, target->cgroup.controller, target->cgroup.path)));
}

/* Whether it comes from a given process by way of processes that are all younger than we are. */
static bool is_new_descendant(const struct target *target, pid_t pid)
{
    struct task_stat stat = {.parent = pid};
    for (int generation = 0; generation < MAX_GENERATIONS; generation++) {
        if (is_listed(target, target->given_count, stat.parent))
            return generation > 0;
        if (stat.parent == getpid() || !proc_read_stat(target->proc_fd, stat.parent, &stat) ||
            stat.started_at < target->our_start)
            break;
    }
    return false;
}

void target_refresh(struct target *target)
{
    target->pids.count = target->given_count;
    number_list pids = {0};
    proc_list_processes(target->proc_fd, &pids);
    ARRAY_EACH (pid, pids)
        if (target->is_narrowed ? is_ours_in_target(target, *pid) : is_new_descendant(target, *pid))
            ARRAY_PUSH(target->pids, *pid);
    ARRAY_FREE(pids);
}

bool target_narrow(struct target *target)
{
    target->is_narrowed = true;
    target_refresh(target);
    return target->pids.count > 0;
}

/* The mount options of a v1 hierarchy include its controllers. */
static bool find_controller(const struct mntent *mount, const char *own_cgroups, char *out,
                            size_t size)
{
    out[0] = '\0';
    if (strcmp(mount->mnt_type, "cgroup") != 0)
        return strcmp(mount->mnt_type, "cgroup2") == 0;
    char *options = mount->mnt_opts;
    for (const char *option; (option = strsep(&options, ","));) {
        if (cgroups_contain(own_cgroups, option, "/")) {
            text_copy(out, size, option);
            if (strcmp(option, "perf_event") == 0)
                break;
        }
    }
    return out[0] != '\0';
}

/* A name may exist in several hierarchies. Those in which the kernel does the filtering go first.
 */
static int rank_of(const char *controller)
{
    return strcmp(controller, "perf_event") == 0 ? 3 : !controller[0] ? 2 : 1;
}

static void try_hierarchy(struct target *target, const char *mounted_at, const char *controller,
                          const char *name)
{
    AUTO_FREE char *joined = format_string("%s/%s", mounted_at, name);
    const char *const candidates[] = {name, joined};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        AUTO_FREE char *folder = realpath(candidates[i], NULL);
        const char *path = folder ? text_after(folder, mounted_at) : NULL;
        if (!path || (*path && *path != '/') ||
            (target->cgroup.fd >= 0 && rank_of(controller) <= rank_of(target->cgroup.controller)))
            continue;
        int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            continue;
        close_fd(&target->cgroup.fd);
        target->cgroup.fd = fd;
        text_copy(target->cgroup.controller, sizeof target->cgroup.controller, controller);
        text_copy(target->cgroup.path, sizeof target->cgroup.path, *path ? path : "/");
    }
}

static bool open_cgroup(struct target *target, const char *name, struct error *error)
{
    AUTO_BUFFER struct buffer own = {0};
    FILE *mounts = read_file(AT_FDCWD, "/proc/self/cgroup", MIB, &own)
                       ? setmntent("/proc/self/mounts", "re")
                       : NULL;
    if (!mounts)
        return FAIL(error, "cannot list the cgroups: %s; use --pid instead", strerror(errno));
    char controller[sizeof target->cgroup.controller];
    for (const struct mntent *mount; (mount = getmntent(mounts));)
        if (find_controller(mount, own.data, controller, sizeof controller))
            try_hierarchy(target, mount->mnt_dir, controller, name);
    endmntent(mounts);
    return target->cgroup.fd >= 0 ||
           FAIL(error,
                "there is no cgroup '%s'; give its folder under /sys/fs/cgroup, or its name as "
                "/proc/PID/cgroup shows it",
                name);
}

bool target_open(struct target *target, const struct capture_settings *settings, pid_t command,
                 int proc_fd, bool is_again, struct error *error)
{
    *target = (struct target){.kind = TARGET_HOST, .proc_fd = proc_fd, .cgroup.fd = -1};
    struct task_stat own;
    target->our_start = proc_read_stat(proc_fd, getpid(), &own) ? own.started_at : 0;
    if (command) {
        target->kind = TARGET_COMMAND;
        ARRAY_PUSH(target->pids, command);
        target->given_count = 1;
    } else if (settings->pids.count) {
        target->kind = TARGET_PROCESSES;
        return open_processes(target, &settings->pids, is_again, error);
    } else if (settings->cgroup) {
        target->kind = TARGET_CGROUP;
        return open_cgroup(target, settings->cgroup, error);
    }
    return true;
}

void target_close(struct target *target)
{
    ARRAY_FREE(target->pids);
    close_fd(&target->cgroup.fd);
}

bool target_has_ended(const struct target *target, int proc_fd)
{
    if (target->kind != TARGET_PROCESSES)
        return false;
    for (size_t i = 0; i < target->given_count; i++)
        if (is_running(proc_fd, target->pids.items[i]))
            return false;
    return true;
}
