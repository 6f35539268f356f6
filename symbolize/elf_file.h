/* An ELF file of either class, and the few facts about it that several readers need. */
#pragma once

#include <gelf.h>

#include "compat/cursor.h"

#define MAX_BUILD_ID_BYTES 64
#define BUILD_ID_TEXT_SIZE (2 * MAX_BUILD_ID_BYTES + 1)

/* A zeroed one is closed, and has no sections. */
struct elf_file {
    Elf *elf;
    int fd;
    void *map; /* NULL if libelf does not read it through a mapping of its own */
    size_t size;
    GElf_Ehdr header;
    char build_id[BUILD_ID_TEXT_SIZE]; /* in hex, or "" */
};

struct elf_section {
    Elf_Scn *handle;
    const char *name;
    GElf_Shdr header;
};

#define AUTO_ELF_FILE __attribute__((cleanup(elf_file_close)))
#define ELF_EACH_SECTION(section, file)                                                            \
    for (struct elf_section section = {0}; elf_file_next_section(file, &(section));)

/* Both take over `fd`, which may be -1, even if they fail. The first maps the file, so that its
 * owner can raise SIGBUS by truncating it; the second copies what is asked for. */
bool elf_file_open(struct elf_file *file, int fd);
bool elf_file_open_unmapped(struct elf_file *file, int fd);
/* Turns the second kind into the first. */
bool elf_file_map(struct elf_file *file);
/* The bytes must outlive the file. */
bool elf_file_open_memory(struct elf_file *file, char *bytes, size_t size);
void elf_file_close(struct elf_file *file);

bool elf_file_next_section(const struct elf_file *file, struct elf_section *section);
/* Finds a section that has contents. ".debug_x" also finds ".zdebug_x". */
bool elf_file_find_section(const struct elf_file *file, const char *name,
                           struct elf_section *section);
bool elf_file_has_section(const struct elf_file *file, const char *name);
/* Empty if there is no such section. */
struct cursor elf_file_section_bytes(const struct elf_file *file, const char *name);
struct cursor elf_section_bytes(const struct elf_section *section);
/* From a virtual address to the end of its section, or without sections, of its segment. */
struct cursor elf_file_bytes_at(const struct elf_file *file, uint64_t elf_address);

/* Of the first segment of that type, or 0. */
uint64_t elf_file_segment_address(const struct elf_file *file, uint32_t type);
/* What to add to the addresses in `debug` to get those of `file`: not 0 after prelinking. */
uint64_t elf_file_bias(const struct elf_file *file, const struct elf_file *debug);

static inline bool elf_file_has_sections(const struct elf_file *file)
{
    return elf_nextscn(file->elf, NULL);
}

static inline size_t elf_file_word_size(const struct elf_file *file)
{
    return file->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
}

static inline uint64_t cursor_word(struct cursor *cursor, size_t word_size)
{
    return word_size == 4 ? cursor_u32(cursor) : cursor_u64(cursor);
}
