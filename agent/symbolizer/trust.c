#include "agent/symbolizer/trust.h"

#include <string.h>

#include "compat/memory.h"

/* With RHEL's umask, a user's files are writable by a group that holds only that user. */
static bool others_may_write(struct invoker invoker, const struct stat *status)
{
    bool is_own_group =
        status->st_gid == 0 || (status->st_uid == invoker.uid && status->st_gid == invoker.gid);
    return status->st_mode & S_IWOTH || (status->st_mode & S_IWGRP && !is_own_group);
}

bool owner_vouches_for(struct invoker invoker, const struct file_origin *origin)
{
    return !others_may_write(invoker, &origin->status) && !origin->has_declared_owner;
}

bool may_name_program(struct invoker invoker, int debug_fd, const struct file_origin *program)
{
    struct file_origin debug;
    if (!file_origin_read(&debug, debug_fd) || (debug.status.st_uid != program->status.st_uid &&
                                                !is_root_or_invoker(invoker, debug.status.st_uid)))
        return false;
    /* A group that has the program may have its debug file too. */
    if (debug.status.st_gid == program->status.st_gid)
        debug.status.st_mode &= ~(mode_t)S_IWGRP;
    /* An image's debug file may name the image's program, but not the host's mounted into it. */
    debug.has_declared_owner &= !program->has_declared_owner;
    return owner_vouches_for(invoker, &debug);
}

bool cannot_be_planted(struct invoker invoker, int fd, const char *path)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    if (is_root_or_invoker(invoker, status.st_uid))
        return !(status.st_mode & S_IWOTH);
    AUTO_FREE char *folder = copy_string(path);
    for (char *slash; (slash = strrchr(folder, '/')) && slash > folder;) {
        *slash = '\0';
        if (stat(folder, &status) != 0 || status.st_mode & S_IWOTH)
            return false;
    }
    return true;
}
