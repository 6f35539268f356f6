/* Matches the running kernel with its debug file. */
#pragma once

#include "symbolize/elf_file.h"

/* From the bytes of /sys/kernel/notes. Leaves `id` as it is if they have none. */
void vmlinux_read_build_id(struct cursor notes, char id[BUILD_ID_TEXT_SIZE]);
/* How far KASLR has moved the kernel, by the text of /proc/kallsyms, which may be NULL. */
bool vmlinux_find_bias(const struct elf_file *vmlinux, const char *kallsyms, uint64_t *bias);
