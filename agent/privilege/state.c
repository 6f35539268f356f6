#include "agent/privilege/state.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/privilege/places.h"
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

/* Whoever can write in it could read the profiles, and have us hand other folders to the workers.
 */
static bool is_ours_alone(int fd, const char *path, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_uid != geteuid())
        return FAIL(error, "the state directory %s is another user's; " REMEDY, path);
    if (status.st_mode & S_IWOTH || (status.st_mode & S_IWGRP && status.st_gid != getegid()))
        return FAIL(error,
                    "others can write in the state directory %s; chmod it to 700, or name a new "
                    "folder in it with --state-dir",
                    path);
    return true;
}

bool state_open(struct state *state, const char *path, const struct worker_user *user,
                struct error *error)
{
    *state = (struct state){path ? copy_string(path) : state_default_path(), -1, *user};
    AUTO_CLOSE int fd = open_trusted_folder(state->path, 0700);
    if (fd < 0)
        return FAIL(error, "cannot use the state directory %s: %s; " REMEDY, state->path,
                    strerror(errno));
    if (is_ours_alone(fd, state->path, error))
        state->fd = take_fd(&fd);
    return state->fd >= 0;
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

int state_open_lock(const struct state *state, const char *name)
{
    return openat(state->fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}
