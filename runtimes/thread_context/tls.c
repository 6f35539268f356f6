#include "runtimes/thread_context/tls.h"

#include <gelf.h>

/* Not in the elf.h of older hosts. */
#define RELOCATION_TLSDESC 36

/* sysdeps/x86_64/nptl/tls.h, nptl/descr.h and sysdeps/x86_64/dl-tlsdesc.h in glibc. */
enum {
    TCB_TCB = 0,
    TCB_DTV = 8,
    TCB_SELF = 16,
    MOST_BEFORE_ROBUST_HEAD = 1024,
    DTV_ENTRY_SIZE = 16,
    DYNAMIC_ARG_MODULE = 0,
    DYNAMIC_ARG_OFFSET = 8,
    DYNAMIC_ARG_GENERATION = 16,
};

static Elf_Data *next_table(Elf *elf, uint32_t type, Elf_Scn **at, GElf_Shdr *header)
{
    while ((*at = elf_nextscn(elf, *at)) && gelf_getshdr(*at, header))
        if (header->sh_type == type)
            return elf_getdata(*at, NULL);
    return NULL;
}

/* Returns its position in .dynsym, or 0. */
static int find_symbol(Elf *elf, const char *name, GElf_Sym *symbol)
{
    GElf_Shdr header;
    Elf_Data *data = next_table(elf, SHT_DYNSYM, &(Elf_Scn *){NULL}, &header);
    for (int i = 0; data && gelf_getsym(data, i, symbol); i++) {
        if (GELF_ST_TYPE(symbol->st_info) != STT_TLS || symbol->st_shndx == SHN_UNDEF)
            continue;
        const char *own = elf_strptr(elf, header.sh_link, symbol->st_name);
        if (own && strcmp(own, name) == 0)
            return i;
    }
    return 0;
}

static bool find_relocation(const struct runtime_file *file, int symbol,
                            struct tls_variable *variable)
{
    GElf_Shdr header;
    GElf_Rela relocation;
    Elf_Scn *at = NULL;
    for (Elf_Data *data; (data = next_table(file->image->elf, SHT_RELA, &at, &header));) {
        for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
            uint64_t type = GELF_R_TYPE(relocation.r_info);
            if (GELF_R_SYM(relocation.r_info) != (uint64_t)symbol ||
                (type != RELOCATION_TLSDESC && type != R_X86_64_DTPMOD64 &&
                 type != R_X86_64_TPOFF64))
                continue;
            variable->place = relocation.r_offset + file->bias;
            variable->model = type == RELOCATION_TLSDESC  ? TLS_DESCRIPTOR
                              : type == R_X86_64_DTPMOD64 ? TLS_DYNAMIC
                                                          : TLS_INITIAL_EXEC;
            return true;
        }
    }
    return false;
}

/* A program's own block ends at the thread pointer. */
static bool place_in_program(Elf *elf, struct tls_variable *variable)
{
    bool is_program = false;
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        is_program |= header.p_type == PT_INTERP;
        if (header.p_type != PT_TLS)
            continue;
        uint64_t padding = (0 - header.p_vaddr - header.p_memsz) & (MAX(header.p_align, 1) - 1);
        variable->place = variable->offset - header.p_memsz - padding;
    }
    return is_program && variable->place;
}

bool tls_find_variable(const struct runtime_file *file, const char *name,
                       struct tls_variable *variable)
{
    Elf *elf = file->image->elf;
    GElf_Ehdr header;
    GElf_Sym symbol;
    int position = gelf_getehdr(elf, &header) && header.e_machine == EM_X86_64
                       ? find_symbol(elf, name, &symbol)
                       : 0;
    if (!position)
        return false;
    *variable = (struct tls_variable){TLS_LOCAL_EXEC, .offset = symbol.st_value};
    return find_relocation(file, position, variable) || place_in_program(elf, variable);
}

/* No sample has the register. But the kernel knows each thread's list of robust futexes, which lies
 * in the thread's control block, and that begins with its own address. */
uint64_t tls_thread_pointer(const struct runtime_process *process)
{
    uint8_t bytes[MOST_BEFORE_ROBUST_HEAD];
    const uint64_t end = process->find_robust_list(process->context);
    const struct memory before = {end - sizeof bytes, bytes, sizeof bytes};
    if (!is_pointer(end) || !remote_read(process, before.address, bytes, sizeof bytes))
        return 0;
    for (uint64_t at = end - TCB_SELF - WORD_SIZE; at >= before.address; at -= WORD_SIZE)
        if (memory_value(&before, at + TCB_TCB, WORD_SIZE) == at &&
            memory_value(&before, at + TCB_SELF, WORD_SIZE) == at)
            return at;
    return 0;
}

/* A thread's vector is brought up to date only as it is used. Its length comes before it. */
static uint64_t find_block(const struct runtime_process *process, uint64_t thread_pointer,
                           uint64_t module, uint64_t generation)
{
    const uint64_t vector = remote_word(process, thread_pointer + TCB_DTV);
    struct remote_object head;
    remote_object_read(process, vector - DTV_ENTRY_SIZE, DTV_ENTRY_SIZE + WORD_SIZE, &head);
    if (!module || module > field_u64(&head, 0) || field_u64(&head, DTV_ENTRY_SIZE) < generation)
        return 0;
    const uint64_t block = remote_word(process, vector + module * DTV_ENTRY_SIZE);
    return block == UINT64_MAX ? 0 : block;
}

uint64_t tls_address(const struct runtime_process *process, const struct tls_variable *variable,
                     uint64_t thread_pointer)
{
    if (variable->model == TLS_LOCAL_EXEC)
        return thread_pointer + variable->place;
    struct remote_object slot;
    const bool is_pair = variable->model != TLS_INITIAL_EXEC;
    remote_object_read(process, variable->place, is_pair ? 2 * WORD_SIZE : WORD_SIZE, &slot);
    const uint64_t last = field_u64(&slot, is_pair ? WORD_SIZE : 0);
    if ((int64_t)last < 0)
        return thread_pointer + last;
    if (variable->model == TLS_DESCRIPTOR)
        remote_object_read(process, last, 3 * WORD_SIZE, &slot);
    const uint64_t block =
        is_pair ? find_block(process, thread_pointer, field_u64(&slot, DYNAMIC_ARG_MODULE),
                             field_u64(&slot, DYNAMIC_ARG_GENERATION))
                : 0;
    return block ? block + field_u64(&slot, DYNAMIC_ARG_OFFSET) : 0;
}
