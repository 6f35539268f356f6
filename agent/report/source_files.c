#include "agent/report/source_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "compat/file.h"
#include "compat/memory.h"

#define MAX_SOURCE_SIZE (32 * MIB)

static int open_plain_file(const char *path, int flags)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode)
               ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags)
               : -1;
}

int source_open_for_worker(const char *path)
{
    static const char endings[] =
        ".c.h.cc.cpp.cxx.C.hh.hpp.hxx.tcc.inl.inc.S.s.asm.f.f90.F90.go.rs."
        "zig.d.java.kt.scala.py.pyx.rb.php.pl.pm.js.mjs.cjs.ts.lua.cs.";
    AUTO_FREE char *real = realpath(path, NULL);
    const char *ending = real ? strrchr(real, '.') : NULL;
    AUTO_FREE char *listed = format_string("%s.", ending ? ending : "/");
    return ending && strstr(endings, listed) ? open_plain_file(real, O_NOFOLLOW) : -1;
}

struct opening {
    int (*open_elsewhere)(void *context, const char *path);
    void *context;
};

static bool read_at(struct opening opening, const char *path, struct buffer *text)
{
    AUTO_CLOSE int fd = opening.open_elsewhere(opening.context, path);
    fd = fd < 0 ? open_plain_file(path, 0) : fd;
    text->size = 0;
    return fd >= 0 && read_all(fd, MAX_SOURCE_SIZE, text);
}

bool source_read(const char *path, const struct text_list *folders,
                 int (*open_elsewhere)(void *context, const char *path), void *context,
                 struct buffer *text)
{
    const struct opening opening = {open_elsewhere, context};
    for (const char *end = path; *end; end = strchrnul(end + 1, '/')) {
        for (size_t i = 0; i < folders->count; i++) {
            AUTO_FREE char *joined = format_string("%s/%s", folders->items[i], end);
            if (read_at(opening, joined, text))
                return true;
        }
    }
    return read_at(opening, path, text);
}
