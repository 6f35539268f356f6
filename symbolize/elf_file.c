#include "symbolize/elf_file.h"

#include <elfutils/libdwelf.h>
#include <sys/stat.h>

#include "compat/text.h"
#include "symbolize/memory_cap.h"

static bool read_identity(struct elf_file *file)
{
    if (!gelf_getehdr(file->elf, &file->header) || file->header.e_ident[EI_DATA] != ELFDATA2LSB) {
        elf_file_close(file);
        return false;
    }
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &id);
    if (size > 0 && size <= MAX_BUILD_ID_BYTES)
        text_hex(file->build_id, id, (size_t)size);
    return true;
}

static bool open_with(struct elf_file *file, int descriptor, Elf_Cmd method)
{
    AUTO_CLOSE int fd = descriptor;
    struct stat status;
    *file = (struct elf_file){0};
    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    file->size = (size_t)status.st_size;
    memory_cap_exempt(file->size);
    elf_version(EV_CURRENT);
    file->elf = elf_begin(fd, method, NULL);
    if (!file->elf) {
        memory_cap_forget(NULL, file->size);
        return false;
    }
    file->fd = take_fd(&fd);
    if (method == ELF_C_READ_MMAP) {
        file->map = elf_rawfile(file->elf, NULL);
        memory_cap_watch(file->map, file->size);
    }
    return read_identity(file);
}

bool elf_file_open(struct elf_file *file, int fd)
{
    return open_with(file, fd, ELF_C_READ_MMAP);
}

bool elf_file_open_unmapped(struct elf_file *file, int fd)
{
    return open_with(file, fd, ELF_C_READ);
}

bool elf_file_map(struct elf_file *file)
{
    int fd = file->elf ? take_fd(&file->fd) : -1;
    elf_file_close(file);
    return elf_file_open(file, fd);
}

bool elf_file_open_memory(struct elf_file *file, char *bytes, size_t size)
{
    *file = (struct elf_file){.elf = elf_memory(bytes, size), .fd = -1};
    return read_identity(file);
}

void elf_file_close(struct elf_file *file)
{
    if (file->elf) {
        elf_end(file->elf);
        close_fd(&file->fd);
        memory_cap_forget(file->map, file->size);
    }
    *file = (struct elf_file){0};
}

bool elf_file_next_section(const struct elf_file *file, struct elf_section *section)
{
    size_t names;
    if (!file->elf || elf_getshdrstrndx(file->elf, &names) != 0)
        return false;
    section->handle = elf_nextscn(file->elf, section->handle);
    if (!section->handle || !gelf_getshdr(section->handle, &section->header))
        return false;
    const char *name = elf_strptr(file->elf, names, section->header.sh_name);
    section->name = name ? name : "";
    return true;
}

bool elf_file_find_section(const struct elf_file *file, const char *name,
                           struct elf_section *section)
{
    for (*section = (struct elf_section){0}; elf_file_next_section(file, section);) {
        bool matches = text_after(section->name, ".zdebug_")
                           ? strcmp(section->name + 2, name + 1) == 0
                           : strcmp(section->name, name) == 0;
        if (matches && section->header.sh_type != SHT_NOBITS)
            return true;
    }
    return false;
}

bool elf_file_has_section(const struct elf_file *file, const char *name)
{
    struct elf_section section;
    return elf_file_find_section(file, name, &section);
}

struct cursor elf_section_bytes(const struct elf_section *section)
{
    const Elf_Data *data = elf_getdata(section->handle, NULL);
    return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : cursor_over("", 0);
}

struct cursor elf_file_section_bytes(const struct elf_file *file, const char *name)
{
    struct elf_section section;
    return elf_file_find_section(file, name, &section) ? elf_section_bytes(&section)
                                                       : cursor_over("", 0);
}

static struct cursor segment_bytes_at(const struct elf_file *file, uint64_t elf_address)
{
    GElf_Phdr segment;
    for (int i = 0; file->map && gelf_getphdr(file->elf, i, &segment); i++) {
        struct cursor rest = cursor_from(cursor_over(file->map, file->size), segment.p_offset);
        rest.left = MIN(rest.left, segment.p_filesz);
        if (segment.p_type == PT_LOAD && !rest.failed && elf_address - segment.p_vaddr < rest.left)
            return cursor_from(rest, elf_address - segment.p_vaddr);
    }
    return cursor_over("", 0);
}

struct cursor elf_file_bytes_at(const struct elf_file *file, uint64_t elf_address)
{
    if (!elf_file_has_sections(file))
        return segment_bytes_at(file, elf_address);
    ELF_EACH_SECTION (section, file) {
        uint64_t offset = elf_address - section.header.sh_addr;
        if (section.header.sh_type == SHT_PROGBITS && section.header.sh_addr &&
            offset < section.header.sh_size)
            return cursor_from(elf_section_bytes(&section), offset);
    }
    return cursor_over("", 0);
}

uint64_t elf_file_segment_address(const struct elf_file *file, uint32_t type)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == type)
            return segment.p_vaddr;
    return 0;
}

static uint64_t text_address(const struct elf_file *file)
{
    ELF_EACH_SECTION (section, file) {
        if (strcmp(section.name, ".text") == 0)
            return section.header.sh_addr;
    }
    return 0;
}

uint64_t elf_file_bias(const struct elf_file *file, const struct elf_file *debug)
{
    uint64_t now = text_address(file), linked = text_address(debug);
    if (now && linked)
        return now - linked;
    /* Prelinking gives a program a lower start, but leaves its code in place. */
    if (file->header.e_type != ET_DYN || !debug->header.e_phnum)
        return 0;
    return elf_file_segment_address(file, PT_LOAD) - elf_file_segment_address(debug, PT_LOAD);
}
