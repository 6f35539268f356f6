#include "symbolize/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <zlib.h>

#include "compat/clock.h"
#include "compat/hash.h"
#include "compat/memory.h"
#include "compat/text.h"

struct debug_search {
    const struct debug_places *places;
    const struct debug_query *query;
    /* Takes over the descriptor, and may set `is_done`. */
    void (*consider)(struct debug_search *search, int fd);
    bool is_done;
    struct elf_file best;
    uint64_t fingerprint;
};

typedef int path_opener(void *context, const char *path);

static PRINTF_LIKE(3) void try_path(struct debug_search *search, path_opener *open_path,
                                    const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (search->is_done || length >= (int)sizeof path || *path != '/')
        return;
    int fd = open_path(search->places->context, path);
    if (fd >= 0)
        search->consider(search, fd);
}

static void try_build_id(struct debug_search *search)
{
    const struct debug_places *places = search->places;
    const char *id = search->query->build_id;
    if (strlen(id) <= 2)
        return;
    try_path(search, places->open_host, SYSTEM_DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2);
    try_path(search, places->open_near, SYSTEM_DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2);
    for (size_t i = 0; i < places->folder_count; i++) {
        const char *folder = places->folders[i];
        try_path(search, places->open_host, "%s/.build-id/%.2s/%s.debug", folder, id, id + 2);
        try_path(search, places->open_host, "%s/buildid/%s/debuginfo", folder, id);
        try_path(search, places->open_host, "%s/buildid/%s/executable", folder, id);
    }
    int fd = search->is_done ? -1 : places->open_downloaded(places->context, id);
    if (fd >= 0)
        search->consider(search, fd);
}

/* `name` is a debug file's, to be found by the program's folder. */
static void try_name(struct debug_search *search, const char *name, bool is_linked)
{
    const struct debug_places *places = search->places;
    const char *path = search->query->path;
    int length = (int)(path_basename(path) - path);
    if (is_linked) {
        try_path(search, places->open_near, "%.*s%s", length, path, name);
        try_path(search, places->open_near, "%.*s.debug/%s", length, path, name);
    }
    try_path(search, places->open_near, SYSTEM_DEBUG_FOLDER "%.*s%s", length, path, name);
    for (size_t i = 0; i < places->folder_count; i++) {
        try_path(search, places->open_host, "%s%.*s%s", places->folders[i], length, path, name);
        try_path(search, places->open_host, "%s/%s", places->folders[i], name);
    }
}

/* RHEL's place for it and Debian's. */
static void try_kernel(struct debug_search *search)
{
    const struct debug_places *places = search->places;
    const char *release = search->query->kernel_release;
    try_path(search, places->open_host, SYSTEM_DEBUG_FOLDER "/lib/modules/%s/vmlinux", release);
    try_path(search, places->open_host, SYSTEM_DEBUG_FOLDER "/boot/vmlinux-%s", release);
    for (size_t i = 0; i < places->folder_count; i++) {
        try_path(search, places->open_host, "%s/vmlinux", places->folders[i]);
        try_path(search, places->open_host, "%s/vmlinux-%s", places->folders[i], release);
    }
}

static void try_all(struct debug_search *search)
{
    const struct debug_query *query = search->query;
    try_build_id(search);
    if (query->kernel_release)
        try_kernel(search);
    if (*query->path != '/')
        return;
    if (*query->link)
        try_name(search, query->link, true);
    if (!*query->build_id)
        return;
    const char *program = path_basename(query->path);
    AUTO_FREE char *usual = format_string("%s.debug", program);
    if (strcmp(usual, query->link) != 0)
        try_name(search, usual, false);
    for (size_t i = 0; i < search->places->folder_count; i++)
        try_path(search, search->places->open_host, "%s/%s", search->places->folders[i], program);
}

static bool has_crc(int fd, uint32_t wanted)
{
    uint8_t chunk[32 * KIB];
    uLong crc = 0;
    ssize_t got;
    for (off_t at = 0; (got = pread(fd, chunk, sizeof chunk, at)) > 0; at += got)
        crc = crc32(crc, chunk, (uInt)got);
    return got == 0 && crc == wanted;
}

static void keep_if_better(struct debug_search *search, int fd)
{
    const struct debug_query *query = search->query;
    AUTO_ELF_FILE struct elf_file file = {0};
    if (!elf_file_open_unmapped(&file, fd) ||
        !(*query->build_id ? strcmp(file.build_id, query->build_id) == 0
                           : has_crc(file.fd, query->link_crc)))
        return;
    search->is_done = elf_file_has_section(&file, ".debug_info");
    bool has_names = elf_file_has_section(&file, ".symtab") ||
                     elf_file_has_section(&file, ".dynsym") ||
                     elf_file_has_section(&file, ".debug_str");
    if (search->is_done || (has_names && !search->best.elf)) {
        elf_file_close(&search->best);
        search->best = file;
        file = (struct elf_file){0};
    }
}

struct debug_query debug_query_for(const struct elf_file *file, const char *path,
                                   const char *build_id)
{
    struct debug_query query = {path, build_id, ""};
    const char *link = file->elf ? dwelf_elf_gnu_debuglink(file->elf, &query.link_crc) : NULL;
    if (link && !strchr(link, '/'))
        query.link = link;
    return query;
}

bool debug_file_find(const struct debug_places *places, const struct debug_query *query,
                     struct elf_file *found)
{
    struct debug_search search = {places, query, keep_if_better};
    try_all(&search);
    *found = search.best;
    return found->elf;
}

static void note_presence(struct debug_search *search, int fd)
{
    struct stat status;
    if (fstat(fd, &status) == 0)
        search->fingerprint = hash_mix(hash_mix(search->fingerprint, (uint64_t)status.st_size),
                                       (uint64_t)timespec_ns(status.st_mtim));
    close(fd);
}

uint64_t debug_file_fingerprint(const struct debug_places *places, const struct debug_query *query)
{
    struct debug_search search = {places, query, note_presence};
    try_all(&search);
    return search.fingerprint;
}

/* .gnu_debugaltlink holds a path, then a build id. Returns the path, or NULL. */
static const char *read_alternate_link(const struct elf_file *debug, char *id)
{
    struct cursor link = elf_file_section_bytes(debug, ".gnu_debugaltlink");
    const char *path = cursor_string(&link);
    if (link.failed || !link.left || link.left > MAX_BUILD_ID_BYTES)
        return NULL;
    text_hex(id, link.at, link.left);
    return path;
}

bool debug_file_alternate_id(const struct elf_file *debug, char id[BUILD_ID_TEXT_SIZE])
{
    return read_alternate_link(debug, id);
}

char *path_beside(const char *path, const char *name)
{
    int length = *name == '/' ? 0 : (int)(path_basename(path) - path);
    return format_string("%.*s%s", length, path, name);
}

bool debug_file_find_alternate(const struct debug_places *places, const char *program_path,
                               const struct elf_file *debug, struct elf_file *found)
{
    char id[BUILD_ID_TEXT_SIZE];
    const char *link = read_alternate_link(debug, id);
    if (!link)
        return false;
    struct debug_query query = {program_path, id, ""};
    struct debug_search search = {places, &query, keep_if_better};
    try_build_id(&search);
    AUTO_FREE char *beside = path_beside(program_path, link);
    try_path(&search, places->open_near, "%s", beside);
    /* Packages link to it by a path that is relative to where the debug file is installed. */
    const char *name = path_basename(link), *in_dwz = strstr(link, ".dwz/");
    if (in_dwz) {
        try_path(&search, places->open_near, SYSTEM_DEBUG_FOLDER "/%s", in_dwz);
        try_path(&search, places->open_host, SYSTEM_DEBUG_FOLDER "/%s", in_dwz);
    }
    for (size_t i = 0; in_dwz && i < places->folder_count; i++)
        try_path(&search, places->open_host, "%s/%s", places->folders[i], in_dwz);
    try_name(&search, name, true);
    *found = search.best;
    return found->elf;
}
