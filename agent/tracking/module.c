#include "agent/tracking/module.h"

#include <elfutils/libdwelf.h>
#include <endian.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "compat/clock.h"
#include "compat/sha256.h"
#include "compat/text.h"

static void read_build_id(Elf *elf, char *text)
{
    const void *bytes;
    ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
    text[0] = '\0';
    if (size > 0 && size <= MAX_BUILD_ID_SIZE)
        text_hex(text, bytes, (size_t)size);
}

/* OpenTelemetry's id of a file: half the SHA-256 of its head, its tail and its length. */
static void read_htlhash(int fd, char *text)
{
    const size_t page = 4 * KIB;
    struct stat status;
    if (fstat(fd, &status) != 0)
        return;
    const uint64_t length = htobe64((uint64_t)status.st_size);
    const size_t part = MIN((size_t)status.st_size, page);
    uint8_t bytes[8 * KIB + sizeof length], digest[SHA256_SIZE];
    if (pread(fd, bytes, part, 0) != (ssize_t)part ||
        pread(fd, bytes + part, part, status.st_size - (off_t)part) != (ssize_t)part)
        return;
    memcpy(bytes + 2 * part, &length, sizeof length);
    sha256(bytes, 2 * part + sizeof length, digest);
    text_hex(text, digest, sizeof digest / 2);
}

static bool is_c_library(const char *path)
{
    static const char *const prefixes[] = {"libc.so", "libc-2.", "libpthread", "ld-musl-"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_after(path_basename(path), prefixes[i]))
            return true;
    return false;
}

void module_load(struct module *module, uint32_t image_id)
{
    /* Not READ_MMAP_PRIVATE: libelf would keep its changes to headers in the mapping itself, and
     * module_rest would undo them. */
    module->elf = elf_begin(module->fd, ELF_C_READ_MMAP, NULL);
    if (!module->elf)
        return;
    elf_cntl(module->elf, ELF_C_FDDONE);
    read_build_id(module->elf, module->build_id);
    read_htlhash(module->fd, module->htlhash);
    module->is_usable = image_init(&module->image, image_id, module->elf);
    module->image.is_c_library = is_c_library(module->path);
}

void module_destroy(struct module *module)
{
    image_release(&module->image);
    elf_end(module->debug_elf);
    elf_end(module->elf);
    close_fd(&module->fd);
    ARRAY_EACH (held, module->held) {
        close(held->fd);
        free(held->path);
    }
    ARRAY_FREE(module->held);
    free(module->path);
    free(module->go);
    free(module);
}

void module_rest(struct module *module)
{
    image_release(&module->image);
    elf_end(module->debug_elf);
    module->debug_elf = NULL;
    size_t size;
    char *bytes = module->elf ? elf_rawfile(module->elf, &size) : NULL;
    /* The pages stay in the page cache; they only stop counting as ours. */
    if (bytes)
        madvise(bytes, size, MADV_DONTNEED);
}

struct file_id module_file_id(const struct module *module)
{
    return file_id_of(module->last_mapping.device, module->last_mapping.inode, module->path);
}

bool module_is_file(const struct module *module, int fd)
{
    struct stat now;
    const struct stat *then = &module->origin.status;
    if (!module->was_found || fstat(fd, &now) != 0 || now.st_dev != then->st_dev ||
        now.st_ino != then->st_ino || now.st_size != then->st_size)
        return false;
    /* cp -p can rewrite a file and leave its mtime; chmod and unlink change the ctime alone. */
    if (timespec_ns(now.st_ctim) == timespec_ns(then->st_ctim))
        return true;
    if (!module->build_id[0])
        return timespec_ns(now.st_mtim) == timespec_ns(then->st_mtim);
    char build_id[sizeof module->build_id];
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    read_build_id(elf, build_id);
    elf_end(elf);
    return strcmp(build_id, module->build_id) == 0;
}

bool module_has_contents(const struct module *module, int fd)
{
    size_t size;
    const char *bytes = module->elf ? elf_rawfile(module->elf, &size) : NULL;
    AUTO_FREE char *other = bytes ? allocate(size + 1, 1) : NULL;
    return other && pread(fd, other, size + 1, 0) == (ssize_t)size && !memcmp(bytes, other, size);
}

int module_reopen(const struct module *module, struct access *access)
{
    if (!module->was_found || hangs_forbid(access->hangs, module_file_id(module), module->path))
        return -1;
    AUTO_CLOSE int fd = module->fd >= 0 ? fcntl(module->fd, F_DUPFD_CLOEXEC, 0)
                                        : access_mapped(access, module->last_tid,
                                                        &module->last_mapping, module->path);
    return fd >= 0 && module_is_file(module, fd) ? take_fd(&fd) : -1;
}

int module_open_near(const struct module *module, struct access *access, const char *path)
{
    ARRAY_EACH (held, module->held)
        if (strcmp(held->path, path) == 0)
            return fcntl(held->fd, F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSE int fd = module_reopen(module, access);
    return access_near(access, module->last_tid, fd, path);
}

static bool elf_covers(Elf *elf, const void *address)
{
    size_t size;
    const char *bytes = elf ? elf_rawfile(elf, &size) : NULL;
    return bytes && (uintptr_t)address - (uintptr_t)bytes < size;
}

bool module_covers(const struct module *module, const void *address)
{
    return elf_covers(module->elf, address) || elf_covers(module->debug_elf, address);
}
