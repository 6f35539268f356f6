/* Preloaded. Makes one turn of a real-time reader take 200 ms of CPU time. The file $LONG_TURN gets
 * whether it ended, how often it slept meanwhile, and its policy afterwards. */
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include "burn.h"
#include "preload.h"

static struct {
    long has_ended, sleeps, policy;
} * turn;

__attribute__((constructor)) static void share(void)
{
    turn = shared_with_test("LONG_TURN");
}

static long sleeps_so_far(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    int result = REAL(pthread_mutex_trylock)(mutex);
    if (result == 0 && turn && !turn->has_ended && sched_getscheduler(0) == SCHED_FIFO) {
        long before = sleeps_so_far();
        burn_ms(200);
        turn->sleeps = sleeps_so_far() - before;
        turn->policy = sched_getscheduler(0);
        turn->has_ended = 1;
    }
    return result;
}
