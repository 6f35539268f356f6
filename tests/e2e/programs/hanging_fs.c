/* hanging_fs PROGRAM SWITCHES MOUNT_POINT: serves one file, /program. While the folder SWITCHES has
 * a file with an operation's name, that operation hangs, and not even SIGKILL frees its caller.
 * The file has_hung then appears there. */
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fuse3/fuse.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int program, switches;

static void hang_if_asked(const char *operation)
{
    while (faccessat(switches, operation, F_OK, 0) == 0) {
        mknodat(switches, "has_hung", S_IFREG | S_IRUSR, 0);
        usleep(100000);
    }
}

/* The kernel then asks for each page only when it is needed, and for the attributes each time. */
static void *start(struct fuse_conn_info *connection, struct fuse_config *config)
{
    connection->max_readahead = 0;
    connection->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
    config->kernel_cache = 1;
    config->attr_timeout = 0;
    return NULL;
}

static int describe(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    hang_if_asked("stat");
    if (strcmp(path, "/") != 0 && strcmp(path, "/program") != 0)
        return -ENOENT;
    return fstat(path[1] ? program : switches, status);
}

static int open_file(const char *path, struct fuse_file_info *file)
{
    (void)path, (void)file;
    hang_if_asked("open");
    return 0;
}

static int read_file(const char *path, char *out, size_t size, off_t at,
                     struct fuse_file_info *file)
{
    (void)path, (void)file;
    hang_if_asked("read");
    return (int)pread(program, out, size, at);
}

static int close_file(const char *path, struct fuse_file_info *file)
{
    (void)path, (void)file;
    hang_if_asked("close");
    return 0;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {.init = start,
                                                      .getattr = describe,
                                                      .open = open_file,
                                                      .read = read_file,
                                                      .flush = close_file};
    if (argc != 4)
        return 2;
    program = open(argv[1], O_RDONLY);
    switches = open(argv[2], O_RDONLY);
    char *arguments[] = {argv[0], "-f", "-oro,allow_other,max_threads=1000", argv[3], NULL};
    return fuse_main(4, arguments, &operations, NULL);
}
