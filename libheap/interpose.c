/* The allocator's calls. Each goes on to whichever library would have had it without us. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

#include "libheap/log.h"

#define EXPORT __attribute__((visibility("default")))

/* The third argument of C++'s calls is an alignment or a std::nothrow_t, where there is one. */
typedef void *new_function(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_function(void *memory, uintptr_t second, uintptr_t third);

/* clang-format off */
/* operator new and new[]; with std::nothrow_t, std::align_val_t, or both. */
#define NEW_OPERATORS(EACH) \
    EACH(_Znwm) \
    EACH(_ZnwmRKSt9nothrow_t) \
    EACH(_ZnwmSt11align_val_t) \
    EACH(_ZnwmSt11align_val_tRKSt9nothrow_t) \
    EACH(_Znam) \
    EACH(_ZnamRKSt9nothrow_t) \
    EACH(_ZnamSt11align_val_t) \
    EACH(_ZnamSt11align_val_tRKSt9nothrow_t)

/* Likewise delete and delete[], which may also be given the size. */
#define DELETE_OPERATORS(EACH) \
    EACH(_ZdlPv) \
    EACH(_ZdlPvm) \
    EACH(_ZdlPvRKSt9nothrow_t) \
    EACH(_ZdlPvSt11align_val_t) \
    EACH(_ZdlPvmSt11align_val_t) \
    EACH(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
    EACH(_ZdaPv) \
    EACH(_ZdaPvm) \
    EACH(_ZdaPvRKSt9nothrow_t) \
    EACH(_ZdaPvSt11align_val_t) \
    EACH(_ZdaPvmSt11align_val_t) \
    EACH(_ZdaPvSt11align_val_tRKSt9nothrow_t)
/* clang-format on */

#define NEW_FIELD(name) new_function *name;
#define DELETE_FIELD(name) delete_function *name;

static void free_at_first(void *memory);

static struct {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *memory, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    int (*posix_memalign)(void **memory, size_t alignment, size_t size);
    void (*free)(void *memory);
    NEW_OPERATORS(NEW_FIELD)
    DELETE_OPERATORS(DELETE_FIELD)
} next = {.free = free_at_first};

#define FIND_NEXT(name) *(void **)&next.name = dlsym(RTLD_NEXT, #name)

/* The first call comes before there are threads. An old dlsym allocates, but can do without. */
static bool has_next(void)
{
    static bool is_looking;
    if (next.calloc || is_looking)
        return next.calloc;
    is_looking = true;
    FIND_NEXT(free);
    FIND_NEXT(malloc);
    FIND_NEXT(realloc);
    FIND_NEXT(memalign);
    FIND_NEXT(valloc);
    FIND_NEXT(posix_memalign);
    FIND_NEXT(calloc);
    return true;
}

static void free_at_first(void *memory)
{
    if (memory && has_next())
        next.free(memory);
}

/* A thread's first allocation never passes, so `next` is set for those that do. */
#define ALLOCATE(size, call)                                                                       \
    (passes_unsampled(size) ? (call) : has_next() ? note_allocation(call, size) : NULL)

EXPORT void *malloc(size_t size)
{
    return ALLOCATE(size, next.malloc(size));
}

EXPORT void *calloc(size_t count, size_t size)
{
    return ALLOCATE(count * size, next.calloc(count, size));
}

EXPORT void *realloc(void *memory, size_t size)
{
    note_free(memory);
    return ALLOCATE(size, next.realloc(memory, size));
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return ALLOCATE(size, next.memalign(alignment, size));
}

/* Before glibc 2.16 its name is not declared, or some toolchains' headers have a stand-in. */
EXPORT void *interposed_aligned_alloc(size_t alignment, size_t size) __asm__("aligned_alloc");

void *interposed_aligned_alloc(size_t alignment, size_t size)
{
    if (!next.aligned_alloc && has_next() && !(FIND_NEXT(aligned_alloc)))
        next.aligned_alloc = next.memalign;
    return ALLOCATE(size, next.aligned_alloc(alignment, size));
}

EXPORT void *valloc(size_t size)
{
    return ALLOCATE(size, next.valloc(size));
}

EXPORT int posix_memalign(void **memory, size_t alignment, size_t size)
{
    has_next();
    int cause = next.posix_memalign(memory, alignment, size);
    if (!cause && !passes_unsampled(size))
        note_allocation(*memory, size);
    return cause;
}

EXPORT void free(void *memory)
{
    note_free(memory);
    next.free(memory);
}

/* A C++ library that came with dlopen is hidden from RTLD_NEXT, but not from whatever called us.
 * The handle is kept, and with it the library. */
static void *find_operator(const char *name, const void *caller)
{
    void *found = dlsym(RTLD_NEXT, name);
    Dl_info place;
    void *library =
        found || !dladdr(caller, &place) ? NULL : dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    return library ? dlsym(library, name) : found;
}

#define FIND_OPERATOR(name)                                                                        \
    if (!next.name)                                                                                \
        *(void **)&next.name = find_operator(#name, caller);

/* All at once, since one of them may go on to another by a tail call. */
static void find_operators(const void *caller)
{
    has_next();
    NEW_OPERATORS(FIND_OPERATOR)
    DELETE_OPERATORS(FIND_OPERATOR)
    dlerror();
}

/* libstdc++'s call malloc, which counts the memory. jemalloc's and tcmalloc's do not. */
#define DEFINE_NEW(name)                                                                           \
    EXPORT new_function name;                                                                      \
    void *name(size_t size, uintptr_t second, uintptr_t third)                                     \
    {                                                                                              \
        if (__builtin_expect(!next.name, 0))                                                       \
            find_operators(__builtin_return_address(0));                                           \
        uint64_t left = strata.left;                                                               \
        void *memory = next.name(size, second, third);                                             \
        return strata.left != left || passes_unsampled(size) ? memory                              \
                                                             : note_allocation(memory, size);      \
    }

#define DEFINE_DELETE(name)                                                                        \
    EXPORT delete_function name;                                                                   \
    void name(void *memory, uintptr_t second, uintptr_t third)                                     \
    {                                                                                              \
        if (__builtin_expect(!next.name, 0))                                                       \
            find_operators(__builtin_return_address(0));                                           \
        note_free(memory);                                                                         \
        next.name(memory, second, third);                                                          \
    }

NEW_OPERATORS(DEFINE_NEW)
DELETE_OPERATORS(DEFINE_DELETE)
