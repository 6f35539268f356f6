/* shop SECONDS: the service of the manual's examples. It computes, leaks, and waits for a lock. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "libspan/oldflame_span.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile remembered;

static __attribute__((noinline)) void match_coupon(void)
{
    for (volatile int turn = 0; turn < 2000000; turn++)
        continue;
}

static void *await_lock(void *unused)
{
    pthread_mutex_lock(&lock);
    return unused;
}

int main(int argc, char **argv)
{
    const size_t leak = 16384;
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_create(&thread, NULL, await_lock, NULL);
    oldflame_span_enter(
        (const uint8_t *)"\x0a\xf7\x65\x19\x16\xcd\x43\xdd\x84\x48\xeb\x21\x1c\x80\x31\x9c",
        (const uint8_t *)"the span");
    for (time_t end = time(NULL) + (argc > 1 ? strtol(argv[1], NULL, 10) : 2); time(NULL) < end;) {
        match_coupon();
        remembered = memset(malloc(leak), 1, leak);
        usleep(2000);
    }
    return 0;
}
