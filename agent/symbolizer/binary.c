#include "agent/symbolizer/binary.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agent/symbolizer/fetcher.h"
#include "agent/symbolizer/kernel.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/text.h"

#define MAX_SEGMENTS 64
/* Linkers start a shared object at 0, and Go's at this address; prelink chooses higher ones. */
#define HIGHEST_LINKED_BASE 0x400000

static int open_near(void *context, const char *path)
{
    const struct binary *binary = context;
    AUTO_CLOSE int fd = binary->files->open_near(binary->files->context, binary->mapping, path);
    return fd >= 0 && may_name_program(binary->symbolizer->invoker, fd, &binary->origin)
               ? take_fd(&fd)
               : -1;
}

static int open_host(void *context, const char *path)
{
    const struct binary *binary = context;
    return binary->files->open_host(binary->files->context, path);
}

static int open_downloaded(void *context, const char *build_id)
{
    const struct binary *binary = context;
    return fetcher_open_downloaded(binary->symbolizer, build_id);
}

bool is_build_id(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return !text[length] && length < BUILD_ID_TEXT_SIZE;
}

void binary_init(struct binary *binary, struct symbolizer *symbolizer,
                 const struct symbolizer_files *files, uint32_t mapping, const char *path,
                 const char *build_id)
{
    const struct text_list *folders = &symbolizer->settings->debug_folders;
    *binary = (struct binary){
        .symbolizer = symbolizer,
        .files = files,
        .mapping = mapping,
        .path = path,
        .build_id = is_build_id(build_id) ? build_id : "",
        .places = {binary, open_near, open_host, open_downloaded, folders->items, folders->count},
        .is_kernel = text_after(path, MAPPING_KERNEL),
    };
}

void binary_init_from(struct binary *binary, struct symbolizer *symbolizer,
                      const struct symbolizer_files *files, const struct profile *profile,
                      uint32_t mapping)
{
    binary_init(binary, symbolizer, files, mapping,
                profile_text(profile, profile->mappings.items[mapping].filename),
                profile_text(profile, profile->mappings.items[mapping].build_id));
}

void binary_free(struct binary *binary)
{
    ARRAY_FREE(binary->wanted);
    ARRAY_FREE(binary->missing);
}

/* Stripping and prelinking keep the build id, but change the size or the segments. */
static void identify_by_segments(struct binary *binary, int fd)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    GElf_Phdr segment;
    bool is_shared = gelf_getehdr(elf, &header) && header.e_type == ET_DYN;
    for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        binary->identity = hash_mix(hash_mix(binary->identity, segment.p_vaddr), segment.p_memsz);
        if (is_shared && !segment.p_offset && segment.p_vaddr > HIGHEST_LINKED_BASE)
            binary->is_prelinked = true;
    }
    elf_end(elf);
}

int binary_open_file(struct binary *binary)
{
    const struct symbolizer_files *files = binary->files;
    AUTO_CLOSE int fd = files->open_mapped(files->context, binary->mapping);
    binary->is_gone = fd < 0 || !file_origin_read(&binary->origin, fd);
    if (!binary->is_gone)
        return take_fd(&fd);
    const struct file_origin *known =
        files->origin_of ? files->origin_of(files->context, binary->mapping) : NULL;
    binary->origin =
        known ? *known : (struct file_origin){.status.st_uid = binary->symbolizer->invoker.uid};
    return -1;
}

/* The numbers are spelled out, since a file's author could make any hash of them collide. An inode
 * and its ctime are the same in every container of one image; the device is not. */
static void set_shared_key(struct binary *binary)
{
    const struct stat *status = &binary->origin.status;
    if (*binary->build_id && owner_vouches_for(binary->symbolizer->invoker, &binary->origin))
        snprintf(binary->key, sizeof binary->key, "%s-u%u", binary->build_id, status->st_uid);
    else
        snprintf(binary->key, sizeof binary->key, "%s-u%u-i%" PRIx64 "-t%" PRIx64,
                 *binary->build_id ? binary->build_id : "file", status->st_uid,
                 (uint64_t)status->st_ino, (uint64_t)timespec_ns(status->st_ctim));
}

static bool has_cached_symbols(const struct binary *binary)
{
    AUTO_CLOSE int fd = cache_open_file(&binary->symbolizer->cache, binary->key);
    return fd >= 0;
}

/* A profile does not say who owned its files, so only the invoker's tables and root's may serve. */
static void identify_unknown_file(struct binary *binary)
{
    set_shared_key(binary);
    if (has_cached_symbols(binary))
        return;
    binary->origin.status.st_uid = 0;
    set_shared_key(binary);
    if (has_cached_symbols(binary))
        return;
    binary->origin.status.st_uid = binary->symbolizer->invoker.uid;
    set_shared_key(binary);
}

/* Identities are hashes that may change between releases, which only costs a rebuilt table. */
void binary_identify(struct binary *binary)
{
    if (binary->is_kernel) {
        kernel_identify(binary);
        return;
    }
    AUTO_CLOSE int fd = binary_open_file(binary);
    const struct stat *status = &binary->origin.status;
    if (!binary->is_gone) {
        binary->identity =
            hash_pair((uint64_t)status->st_size, *binary->build_id ? 0 : status->st_dev);
        identify_by_segments(binary, fd);
        set_shared_key(binary);
    } else if (*binary->build_id && status->st_ino) {
        set_shared_key(binary);
    } else if (*binary->build_id) {
        identify_unknown_file(binary);
    }
}

void binary_use_specific_key(struct binary *binary)
{
    set_shared_key(binary);
    size_t length = strlen(binary->key);
    snprintf(binary->key + length, sizeof binary->key - length, "-%016" PRIx64, binary->identity);
}

bool binary_may_be_uploaded(const struct binary *binary)
{
    struct invoker invoker = binary->symbolizer->invoker;
    return is_root_or_invoker(invoker, binary->origin.status.st_uid) &&
           owner_vouches_for(invoker, &binary->origin);
}

void binary_table_name(const struct binary *binary, uint32_t table, char name[CACHE_NAME_SIZE])
{
    if (table == TABLE_SYMBOLS || table == TABLE_PARTS)
        snprintf(name, CACHE_NAME_SIZE, "%s%s", binary->key, table == TABLE_PARTS ? ".parts" : "");
    else
        snprintf(name, CACHE_NAME_SIZE, "%s.%" PRIu32, binary->key, table);
}

void binary_open_program(struct binary *binary, struct program *program)
{
    if (binary->is_kernel) {
        kernel_open_program(binary, program);
        return;
    }
    int fd =
        binary->is_gone ? -1 : binary->files->open_mapped(binary->files->context, binary->mapping);
    /* A path may lead to another user's file by now. */
    struct file_origin now;
    if (fd >= 0 &&
        !(file_origin_read(&now, fd) && now.status.st_uid == binary->origin.status.st_uid &&
          now.status.st_mode == binary->origin.status.st_mode &&
          now.has_declared_owner == binary->origin.has_declared_owner))
        close_fd(&fd);
    program_open(program, fd, binary->path, binary->build_id, &binary->places);
}
