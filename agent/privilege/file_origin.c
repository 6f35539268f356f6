#include "agent/privilege/file_origin.h"

#include <sys/statfs.h>

/* From linux/magic.h, which lacks them on old hosts. */
#define OVERLAYFS_MAGIC 0x794c7630
#define FUSE_MAGIC 0x65735546

/* There, the author of a container's image or of the file system says who owns each file. If
 * oldflame itself lies on that mount, it has trusted that author already. */
static bool has_declared_owners(int fd, const struct stat *status)
{
    struct statfs mount;
    struct stat root;
    return fstatfs(fd, &mount) == 0 &&
           (mount.f_type == OVERLAYFS_MAGIC || mount.f_type == FUSE_MAGIC) &&
           !(stat("/", &root) == 0 && root.st_dev == status->st_dev);
}

bool file_origin_read(struct file_origin *origin, int fd)
{
    if (fstat(fd, &origin->status) != 0)
        return false;
    origin->has_declared_owner = has_declared_owners(fd, &origin->status);
    return true;
}
