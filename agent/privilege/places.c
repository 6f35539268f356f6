#include "agent/privilege/places.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "compat/clock.h"
#include "compat/text.h"

/* Leaves status.st_mode 0 if nothing is there yet. */
static bool move_to(struct place *place, char *path, struct folder_modes modes)
{
    char *name = path + (path_basename(path) - path);
    if (!*name || strlen(name) >= sizeof place->name) {
        errno = *name ? ENAMETOOLONG : EISDIR;
        return false;
    }
    text_copy(place->name, sizeof place->name, name);
    *name = '\0';
    AUTO_CLOSE int from = place->folder_fd;
    place->folder_fd = open_trusted_folder(from < 0 ? AT_FDCWD : from, path, modes);
    place->status.st_mode = 0;
    return place->folder_fd >= 0 &&
           (fstatat(place->folder_fd, place->name, &place->status, AT_SYMLINK_NOFOLLOW) == 0 ||
            errno == ENOENT);
}

/* As /dev/stdout does. The text of such a link is no path. */
static bool leads_to_open_stream(const struct place *place)
{
    struct stat target;
    return is_in_procfs(place->folder_fd) &&
           fstatat(place->folder_fd, place->name, &target, 0) == 0 && !S_ISREG(target.st_mode);
}

bool place_find(const char *path, struct folder_modes modes, struct place *place)
{
    *place = (struct place){.folder_fd = -1};
    const struct stat *status = &place->status;
    char next[PATH_MAX];
    text_copy(next, sizeof next, path);
    for (int links = 0; links < MAX_LINKS; links++) {
        if (!move_to(place, next, modes))
            return false;
        bool is_ours = is_trusted_user(status->st_uid);
        bool follows = S_ISLNK(status->st_mode) && is_trusted_link(place->folder_fd, status);
        place->is_stream = S_ISCHR(status->st_mode) || (S_ISFIFO(status->st_mode) && is_ours) ||
                           (follows && leads_to_open_stream(place));
        errno = EISDIR;
        if (!follows || place->is_stream)
            return !S_ISDIR(status->st_mode);
        if (!read_unchanged_link(place->folder_fd, place->name, status, next))
            return false;
    }
    errno = ELOOP;
    return false;
}

static bool is_told_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT) ||
            sigismember(&pending, SIGQUIT));
}

int place_open_stream(const struct place *place, int64_t deadline)
{
    const useconds_t pause = 50000;
    bool is_link = S_ISLNK(place->status.st_mode);
    int flags = O_WRONLY | O_NOCTTY | O_CLOEXEC | O_NONBLOCK | (is_link ? 0 : O_NOFOLLOW);
    AUTO_CLOSE int fd = -1;
    while ((fd = openat(place->folder_fd, place->name, flags)) < 0 && errno == ENXIO &&
           S_ISFIFO(place->status.st_mode) && monotonic_ns() < deadline && !is_told_to_stop())
        usleep(pause);
    struct stat opened;
    if (fd < 0 || fcntl(fd, F_SETFL, 0) != 0 || fstat(fd, &opened) != 0)
        return -1;
    errno = EACCES;
    return is_link || opened.st_ino == place->status.st_ino ? take_fd(&fd) : -1;
}
