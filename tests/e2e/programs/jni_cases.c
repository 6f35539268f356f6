/* The native method of demo.Cases: half its time in C, half back in Java. It needs so little of
 * JNI that it can do without a JDK's headers. */
#include <stdint.h>

enum {
    GET_STATIC_METHOD_ID = 113,
    CALL_STATIC_LONG_METHOD = 135,
};

typedef void *find_method(void *env, void *class, const char *name, const char *signature);
typedef int64_t call_method(void *env, void *class, void *method, ...);

static __attribute__((noinline)) uint64_t spin_in_c(uint64_t x)
{
    for (long i = 0; i < 100000; i++)
        x = x * 31 + (x >> 7);
    return x;
}

int64_t Java_demo_Cases_inC(void ***env, void *class, int64_t x)
{
    void *method = ((find_method *)(*env)[GET_STATIC_METHOD_ID])(env, class, "callBack", "(J)J");
    return ((call_method *)(*env)[CALL_STATIC_LONG_METHOD])(env, class, method, spin_in_c(x));
}
