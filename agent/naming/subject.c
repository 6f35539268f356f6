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
    return subject->files->open_near(subject->files->context, subject->mapping, path);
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

/* Identities are hashes that may change between releases, which only costs a rebuilt table. */
void subject_identify(struct subject *subject)
{
    if (subject->is_kernel) {
        identify_kernel(subject);
        return;
    }
    text_copy(subject->key, sizeof subject->key, subject->build_id);
    AUTO_CLOSE int fd = subject->files->open_mapped(subject->files->context, subject->mapping);
    struct stat status;
    subject->is_gone = fd < 0 || fstat(fd, &status) != 0;
    if (subject->is_gone)
        return;
    /* With the owner in it, no user can supply the names for another's file. */
    subject->identity = hash_pair((uint64_t)status.st_size, status.st_uid);
    identify_by_segments(subject, fd);
    if (*subject->key)
        return;
    subject->identity =
        hash_mix(hash_mix(subject->identity, hash_pair(status.st_dev, status.st_ino)),
                 (uint64_t)timespec_ns(status.st_ctim));
    subject_take_own_key(subject);
}

void subject_take_own_key(struct subject *subject)
{
    snprintf(subject->key, sizeof subject->key, "%s-%016" PRIx64,
             *subject->build_id ? subject->build_id : "file", subject->identity);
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
    int fd = subject->files->open_mapped(subject->files->context, subject->mapping);
    program_open(program, fd, subject->path, subject->build_id, &subject->places);
}
