#include "agent/privilege/state.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "compat/file.h"
#include "compat/memory.h"
#include "compat/trusted_path.h"

#define REMEDY "choose a writable folder with --state-dir"
/* Holds our folders if the state directory is open to others. Links to them stand in their place.
 */
#define PRIVATE_FOLDER "oldflame-private"
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static const char *const folder_names[] = {"spool",   "refused", "damaged",       "history",
                                           "uploads", "symbols", "symbols-wanted"};
static const char *const other_own_names[] = {".",
                                              "..",
                                              "lost+found",
                                              "*.lock",
                                              "*.socket",
                                              "metrics.v1",
                                              "oldflame.pb.gz",
                                              PRIVATE_FOLDER,
                                              (ATOMIC_FILE_PREFIX "*")};

char *state_path(const char *given)
{
    if (given)
        return copy_string(given);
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

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
    while (count--)
        if (fnmatch(patterns[count], name, 0) == 0)
            return true;
    return false;
}

bool is_state_folder_name(const char *name)
{
    return matches_any(name, folder_names, COUNT_OF(folder_names));
}

static bool holds_only_our_files(int fd)
{
    DIR *listing = list_folder(fd);
    if (!listing)
        return false;
    const struct dirent *file;
    while ((file = readdir(listing)) &&
           (is_state_folder_name(file->d_name) ||
            matches_any(file->d_name, other_own_names, COUNT_OF(other_own_names))))
        continue;
    bool found_other = file;
    closedir(listing);
    return !found_other;
}

/* Closing a directory such as /var/lib would break the programs that share it. */
static bool close_to_others(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (!(status.st_mode & (S_IRWXG | S_IRWXO)) ||
                                       (holds_only_our_files(fd) && fchmod(fd, 0700) == 0));
}

bool state_reopen(struct state *state, struct error *error)
{
    AUTO_CLOSE int fd =
        open_trusted_folder(AT_FDCWD, state->path, (struct folder_modes){0755, 0700});
    if (fd < 0)
        return FAIL(error, "cannot use the state directory %s: %s; " REMEDY, state->path,
                    path_strerror(errno));
    if (!is_ours_alone(fd, state->path, error))
        return false;
    state->is_open_to_others = !close_to_others(fd);
    close_fd(&state->fd);
    state->fd = take_fd(&fd);
    return true;
}

bool state_open(struct state *state, const char *path, const struct worker_user *user,
                struct error *error)
{
    *state = (struct state){state_path(path), -1, *user};
    return state_reopen(state, error);
}

void state_close(struct state *state)
{
    close_fd(&state->fd);
    free(state->path);
    state->path = NULL;
}

/* So that the profiles stay readable when --user changes. The former owner may have hard-linked
 * anyone's file here, so only its own files are given away. */
static void give_files(int folder, uid_t former_owner, const struct worker_user *user)
{
    DIR *listing = list_folder(folder);
    if (!listing)
        return;
    for (const struct dirent *file; (file = readdir(listing));) {
        struct stat status;
        if (!strstr(file->d_name, ".v1."))
            continue;
        AUTO_CLOSE int fd =
            openat(folder, file->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
            status.st_uid == former_owner && fchown(fd, user->uid, user->gid) != 0)
            break;
    }
    closedir(listing);
}

static bool give_folder(int fd, const struct worker_user *user)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    if (status.st_uid != user->uid)
        give_files(fd, status.st_uid, user);
    /* The service has no CAP_FOWNER, so root may have to own the folder to change its mode. A file
     * system without modes refuses even then, and the state directory's own mode still holds. */
    if ((status.st_mode & ACCESSPERMS) != 0700 && fchmod(fd, 0700) != 0 &&
        fchown(fd, geteuid(), (gid_t)-1) == 0) {
        fchmod(fd, 0700);
        status.st_uid = geteuid();
    }
    return status.st_uid == user->uid || fchown(fd, user->uid, user->gid) == 0;
}

static bool is_link_to(const struct state *state, const char *name, const char *target)
{
    char text[64] = "";
    return readlinkat(state->fd, name, text, sizeof text - 1) > 0 && strcmp(text, target) == 0;
}

/* Moves the folder, if there is one, to `hidden`, and leaves a link. A mount point or an
 * administrator's link stays where it is. */
static bool hide_folder(const struct state *state, const char *name, const char *hidden)
{
    struct stat status;
    bool is_there = fstatat(state->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    return (!is_there || S_ISDIR(status.st_mode)) && make_folder(state->fd, PRIVATE_FOLDER, 0700) &&
           (!is_there || renameat(state->fd, name, state->fd, hidden) == 0) &&
           symlinkat(hidden, state->fd, name) == 0;
}

/* An administrator's link, as to a larger disk. The folder will be given to the worker user, so it
 * must not be one that serves something else. */
static int open_linked_folder(const struct state *state, const char *name)
{
    AUTO_CLOSE int fd = open_trusted_folder(state->fd, name, (struct folder_modes){0755, 0700});
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return -1;
    bool is_for_us = status.st_uid == state->user.uid || holds_only_our_files(fd);
    errno = ENOTEMPTY;
    return is_for_us ? take_fd(&fd) : -1;
}

static int open_folder(const struct state *state, const char *name)
{
    AUTO_FREE char *hidden = format_string(PRIVATE_FOLDER "/%s", name);
    bool must_hide = state->is_open_to_others && state->user.uid != geteuid();
    if (is_link_to(state, name, hidden) || (must_hide && hide_folder(state, name, hidden)))
        return open_trusted_folder(state->fd, hidden, PRIVATE_FOLDERS);
    int fd = make_folder(state->fd, name, 0700) ? openat(state->fd, name, OPEN_FOLDER) : -1;
    return fd < 0 && (errno == ENOTDIR || errno == ELOOP) ? open_linked_folder(state, name) : fd;
}

int state_open_folder(const struct state *state, const char *name, struct error *error)
{
    AUTO_CLOSE int fd = open_folder(state, name);
    if (fd >= 0 && give_folder(fd, &state->user))
        return take_fd(&fd);
    error_set(error, "cannot use %s/%s: %s; " REMEDY, state->path, name, path_strerror(errno));
    return -1;
}

int state_open_lock(const struct state *state, const char *name)
{
    mode_t mask = umask(0);
    int fd = openat(state->fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    umask(mask);
    return fd;
}
