#include "agent/naming/subject.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agent/naming/fetcher.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/text.h"
#include "symbolize/kallsyms.h"

#define MAX_KERNEL_LIST (128 * MIB)
#define MAX_SEGMENTS 64
/* Linkers start a shared object at 0, and Go's at this address; prelink chooses higher ones. */
#define HIGHEST_LINKED_BASE 0x400000

static int open_near(void *context, const char *path)
{
    const struct subject *subject = context;
    AUTO_CLOSE int fd = subject->files->open_near(subject->files->context, subject->mapping, path);
    return fd >= 0 && may_name_program(subject->naming->invoker, fd, &subject->origin)
               ? take_fd(&fd)
               : -1;
}

static int open_host(void *context, const char *path)
{
    const struct subject *subject = context;
    return subject->files->open_host(subject->files->context, path);
}

static int open_downloaded(void *context, const char *build_id)
{
    const struct subject *subject = context;
    return fetcher_open_downloaded(subject->naming, build_id);
}

bool is_build_id(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return !text[length] && length < BUILD_ID_TEXT_SIZE;
}

void subject_init(struct subject *subject, struct naming *naming, const struct naming_files *files,
                  uint32_t mapping, const char *path, const char *build_id)
{
    const struct text_list *folders = &naming->settings->debug_folders;
    *subject = (struct subject){
        .naming = naming,
        .files = files,
        .mapping = mapping,
        .path = path,
        .build_id = is_build_id(build_id) ? build_id : "",
        .places = {subject, open_near, open_host, open_downloaded, folders->items, folders->count},
        .is_kernel = text_after(path, MAPPING_KERNEL),
    };
}

void subject_init_from(struct subject *subject, struct naming *naming,
                       const struct naming_files *files, const struct profile *profile,
                       uint32_t mapping)
{
    subject_init(subject, naming, files, mapping,
                 profile_text(profile, profile->mappings.items[mapping].filename),
                 profile_text(profile, profile->mappings.items[mapping].build_id));
}

void subject_free(struct subject *subject)
{
    ARRAY_FREE(subject->wanted);
    ARRAY_FREE(subject->missing);
}

void subject_read_kernel_list(const struct subject *subject, const char *path, struct buffer *text)
{
    AUTO_CLOSE int fd = subject->files->open_host(subject->files->context, path);
    read_all(fd, MAX_KERNEL_LIST, text);
}

static void identify_kernel(struct subject *subject)
{
    AUTO_BUFFER struct buffer modules = {0}, state = {0};
    subject_read_kernel_list(subject, "/proc/modules", &modules);
    if (!read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &state))
        buffer_printf(&state, "%" PRId64, subject->naming->opened_at);
    /* These decide whether addresses are hidden. */
    read_file(AT_FDCWD, "/proc/sys/kernel/kptr_restrict", KIB, &state);
    read_file(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", KIB, &state);
    subject->identity =
        hash_pair(kallsyms_hash_modules(modules.data), hash_bytes(state.data, state.size));
    text_copy(subject->key, sizeof subject->key, "kernel");
}

/* Stripping and prelinking keep the build id, but change the size or the segments. */
static void identify_by_segments(struct subject *subject, int fd)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    GElf_Phdr segment;
    bool is_shared = gelf_getehdr(elf, &header) && header.e_type == ET_DYN;
    for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        subject->identity = hash_mix(hash_mix(subject->identity, segment.p_vaddr), segment.p_memsz);
        if (is_shared && !segment.p_offset && segment.p_vaddr > HIGHEST_LINKED_BASE)
            subject->is_prelinked = true;
    }
    elf_end(elf);
}

int subject_open_file(struct subject *subject)
{
    const struct naming_files *files = subject->files;
    AUTO_CLOSE int fd = files->open_mapped(files->context, subject->mapping);
    subject->is_gone = fd < 0 || !file_origin_read(&subject->origin, fd);
    if (!subject->is_gone)
        return take_fd(&fd);
    const struct file_origin *known =
        files->origin_of ? files->origin_of(files->context, subject->mapping) : NULL;
    subject->origin =
        known ? *known : (struct file_origin){.status.st_uid = subject->naming->invoker.uid};
    return -1;
}

/* The numbers are spelled out, since a file's author could make any hash of them collide. An inode
 * and its ctime are the same in every container of one image; the device is not. */
static void set_plain_key(struct subject *subject)
{
    const struct stat *status = &subject->origin.status;
    if (*subject->build_id && owner_vouches_for(subject->naming->invoker, &subject->origin))
        snprintf(subject->key, sizeof subject->key, "%s-u%u", subject->build_id, status->st_uid);
    else
        snprintf(subject->key, sizeof subject->key, "%s-u%u-i%" PRIx64 "-t%" PRIx64,
                 *subject->build_id ? subject->build_id : "file", status->st_uid,
                 (uint64_t)status->st_ino, (uint64_t)timespec_ns(status->st_ctim));
}

static bool has_cached_symbols(const struct subject *subject)
{
    AUTO_CLOSE int fd = cache_open_file(&subject->naming->cache, subject->key);
    return fd >= 0;
}

/* A profile does not say who owned its files, so only the invoker's tables and root's may serve. */
static void identify_unknown_file(struct subject *subject)
{
    set_plain_key(subject);
    if (has_cached_symbols(subject))
        return;
    subject->origin.status.st_uid = 0;
    set_plain_key(subject);
    if (has_cached_symbols(subject))
        return;
    subject->origin.status.st_uid = subject->naming->invoker.uid;
    set_plain_key(subject);
}

/* Identities are hashes that may change between releases, which only costs a rebuilt table. */
void subject_identify(struct subject *subject)
{
    if (subject->is_kernel) {
        identify_kernel(subject);
        return;
    }
    AUTO_CLOSE int fd = subject_open_file(subject);
    const struct stat *status = &subject->origin.status;
    if (!subject->is_gone) {
        subject->identity =
            hash_pair((uint64_t)status->st_size, *subject->build_id ? 0 : status->st_dev);
        identify_by_segments(subject, fd);
        set_plain_key(subject);
    } else if (*subject->build_id && status->st_ino) {
        set_plain_key(subject);
    } else if (*subject->build_id) {
        identify_unknown_file(subject);
    }
}

void subject_take_own_key(struct subject *subject)
{
    set_plain_key(subject);
    size_t length = strlen(subject->key);
    snprintf(subject->key + length, sizeof subject->key - length, "-%016" PRIx64,
             subject->identity);
}

bool subject_may_be_uploaded(const struct subject *subject)
{
    struct invoker invoker = subject->naming->invoker;
    return is_root_or_invoker(invoker, subject->origin.status.st_uid) &&
           owner_vouches_for(invoker, &subject->origin);
}

void subject_table_name(const struct subject *subject, uint32_t table, char name[CACHE_NAME_SIZE])
{
    if (table == TABLE_SYMBOLS || table == TABLE_PARTS)
        snprintf(name, CACHE_NAME_SIZE, "%s%s", subject->key, table == TABLE_PARTS ? ".parts" : "");
    else
        snprintf(name, CACHE_NAME_SIZE, "%s.%" PRIu32, subject->key, table);
}

void subject_open_program(struct subject *subject, struct program *program)
{
    int fd = subject->is_gone
                 ? -1
                 : subject->files->open_mapped(subject->files->context, subject->mapping);
    /* A path may lead to another user's file by now. */
    struct file_origin now;
    if (fd >= 0 &&
        !(file_origin_read(&now, fd) && now.status.st_uid == subject->origin.status.st_uid &&
          now.status.st_mode == subject->origin.status.st_mode &&
          now.has_declared_owner == subject->origin.has_declared_owner))
        close_fd(&fd);
    program_open(program, fd, subject->path, subject->build_id, &subject->places);
}
