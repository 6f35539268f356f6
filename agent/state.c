#include "agent/state.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "compat/memory.h"

#define REMEDY "choose a writable folder with --state-dir"

char *state_default_path(void)
{
    if (geteuid() == 0)
        return copy_string("/var/lib/oldflame");
    const char *base = getenv("XDG_STATE_HOME");
    if (base && base[0] == '/')
        return format_string("%s/oldflame", base);
    const char *home = getenv("HOME");
    const struct passwd *entry = home ? NULL : getpwuid(geteuid());
    return format_string("%s/.local/state/oldflame", home ? home : entry ? entry->pw_dir : "");
}

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}

bool state_open(struct state *state, const char *path, const struct worker_user *user,
                struct error *error)
{
    *state = (struct state){path ? copy_string(path) : state_default_path(), -1, *user};
    make_parents(state->path);
    if (mkdir(state->path, 0700) == 0 || errno == EEXIST)
        state->fd = open(state->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return state->fd >= 0 || FAIL(error, "cannot use the state directory %s: %s; " REMEDY,
                                  state->path, strerror(errno));
}

void state_close(struct state *state)
{
    close_fd(&state->fd);
    free(state->path);
    state->path = NULL;
}

static bool hand_to(int fd, const struct worker_user *user)
{
    struct stat status;
    return fstat(fd, &status) == 0 &&
           (status.st_uid == user->uid || fchown(fd, user->uid, user->gid) == 0);
}

int state_open_folder(const struct state *state, const char *name, struct error *error)
{
    AUTO_CLOSE int fd = -1;
    if (mkdirat(state->fd, name, 0700) == 0 || errno == EEXIST)
        fd = openat(state->fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && hand_to(fd, &state->user))
        return take_fd(&fd);
    error_set(error, "cannot use %s/%s: %s; " REMEDY, state->path, name, strerror(errno));
    return -1;
}
