/* The cost of oldflame_span_enter and oldflame_span_exit, against clock_gettime in the same run. */
#include <pthread.h>
#include <stdio.h>

#include "compat/base.h"
#include "compat/clock.h"
#include "libspan/oldflame_span.h"

enum {
    CALLS = 200000,
    ROUNDS = 31,
    MOST_THREADS = 4,
};

struct round {
    double clock_ns, pair_ns;
};

static double ns_each_since(int64_t began)
{
    return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began) / CALLS;
}

static void *measure(void *rounds)
{
    static const uint8_t trace_id[16] = {1};
    static const uint8_t span_id[8] = {2};
    for (struct round *round = rounds; round < (struct round *)rounds + ROUNDS; round++) {
        int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < CALLS; i++)
            monotonic_ns();
        round->clock_ns = ns_each_since(began);
        began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < CALLS; i++) {
            oldflame_span_enter(trace_id, span_id);
            oldflame_span_exit();
        }
        round->pair_ns = ns_each_since(began);
    }
    return NULL;
}

static int by_ratio(const void *first, const void *second)
{
    const struct round *a = first;
    const struct round *b = second;
    return COMPARE(a->pair_ns * b->clock_ns, b->pair_ns * a->clock_ns);
}

int main(void)
{
    puts("| Threads | clock_gettime, ns | Enter and exit, ns | Ratio |\n|---|---|---|---|");
    for (size_t count = 1; count <= MOST_THREADS; count *= MOST_THREADS) {
        struct round rounds[MOST_THREADS * ROUNDS];
        pthread_t threads[MOST_THREADS];
        for (size_t i = 0; i < count; i++)
            pthread_create(&threads[i], NULL, measure, &rounds[i * ROUNDS]);
        for (size_t i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
        qsort(rounds, count * ROUNDS, sizeof *rounds, by_ratio);
        struct round median = rounds[count * ROUNDS / 2];
        printf("| %zu | %.0f | %.0f | %.1f |\n", count, median.clock_ns, median.pair_ns,
               median.pair_ns / median.clock_ns);
    }
    return 0;
}
