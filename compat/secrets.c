#include "compat/secrets.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "compat/array.h"

#define BLOCK_SIZE (4 * KIB)
/* Deeper than the parsers of settings go, with printf and the dynamic linker below them. */
#define WIPED_STACK_SIZE (32 * KIB)

struct block {
    uint64_t set;
    char *bytes;
    size_t size, used;
};

static ARRAY(struct block) blocks;
static uint64_t sets_made;

static struct block *block_with_room(uint64_t set, size_t size)
{
    ARRAY_EACH (block, blocks)
        if (block->set == set && block->size - block->used >= size)
            return block;
    size = MAX(size, BLOCK_SIZE);
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        out_of_memory();
    ARRAY_PUSH(blocks, (struct block){set, bytes, size});
    return &blocks.items[blocks.count - 1];
}

char *secrets_allocate(struct secrets *set, size_t size)
{
    if (!set->number)
        set->number = ++sets_made;
    struct block *block = block_with_room(set->number, size);
    block->used += size;
    return block->bytes + block->used - size;
}

char *secrets_copy(struct secrets *set, const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(secrets_allocate(set, size), text, size);
}

char *secrets_format(struct secrets *set, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        out_of_memory();
    char *text = secrets_allocate(set, (size_t)length + 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void secrets_free(struct secrets *set)
{
    for (size_t i = blocks.count; i-- > 0;) {
        if (blocks.items[i].set == set->number) {
            munmap(blocks.items[i].bytes, blocks.items[i].size);
            blocks.items[i] = blocks.items[--blocks.count];
        }
    }
    set->number = 0;
}

static bool set_holds_any(uint64_t set, const char *const *texts, size_t count)
{
    ARRAY_EACH (block, blocks)
        for (size_t i = 0; block->set == set && i < count; i++)
            if ((uintptr_t)texts[i] - (uintptr_t)block->bytes < block->used)
                return true;
    return false;
}

void secrets_blank_except(const char *const *kept, size_t count)
{
    ARRAY_EACH (block, blocks)
        if (!set_holds_any(block->set, kept, count))
            memset(block->bytes, 0, block->used);
}

/* The C library's string functions leave up to 64 bytes of text in each vector register that they
 * use. A fork copies those, and the dynamic linker saves them on the stack at each first call. */
static void wipe_vector_registers(void)
{
#if defined(__x86_64__)
    __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\npxor %%xmm\\n, %%xmm\\n\n.endr"
                     :
                     :
                     : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                       "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    /* XRSTOR resets the components that the area's header lacks, and loads MXCSR from offset 24
     * (Intel SDM, volume 1, 13.8). The mask has those of AVX and AVX-512. */
    static const uint32_t area[1024] __attribute__((aligned(64))) = {[24 / 4] = 0x1f80};
    unsigned eax, ebx, ecx, edx;
    if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_OSXSAVE)
        __asm__ volatile("xrstor %0" : : "m"(area), "a"(0xe4), "d"(0));
#elif defined(__aarch64__)
    /* v8 to v15 are a caller's, and string functions leave them alone. */
    __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23\nmovi v\\n\\().16b, #0\n.endr"
                     :
                     :
                     : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v16", "v17", "v18", "v19",
                       "v20", "v21", "v22", "v23");
#endif
}

__attribute__((noinline)) void secrets_wipe_stack(void)
{
    wipe_vector_registers();
    char below[WIPED_STACK_SIZE];
    memset(below, 0, sizeof below);
    /* Or the compiler would drop the stores, which nothing reads. */
    __asm__ volatile("" : : "r"(below) : "memory");
}
