// Keeps 40 MB from new, and frees 80 MB more. It is a program, or a library for dlopen.
#include <new>
#include <unistd.h>

struct alignas(64) Aligned {
    char bytes[1024];
};

static void *volatile kept;

extern "C" {
__attribute__((noinline)) void keeps()
{
    for (int i = 0; i < 10000; i++) {
        kept = new char[1976];
        kept = new (std::nothrow) char[1000];
        kept = new Aligned;
    }
}

__attribute__((noinline)) void deletes()
{
    for (int i = 0; i < 40000; i++) {
        delete[] static_cast<char *>(kept = new char[976]);
        delete static_cast<Aligned *>(kept = new Aligned);
    }
}

// Returns 0 if a failure of new still arrives as an exception.
int run_all()
{
    usleep(300000);
    try {
        kept = new char[1L << 60];
    } catch (const std::bad_alloc &) {
        keeps();
        deletes();
        return 0;
    }
    return 1;
}
}

int main()
{
    return run_all();
}
