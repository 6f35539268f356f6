/* requests [TRACER]: does as main.go, on THREADS threads, with a tracer that it loads or has built
 * in. It publishes an empty process context. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, noipa))
#define KEEP_FRAME __asm__ volatile("")

enum {
    REQUESTS = 1000,
    BITS = 10,
};

#ifndef THREADS
#define THREADS 8
#endif

static void (*set_span)(unsigned span);
static pthread_barrier_t all_together;

static OWN_FRAME void work(long microseconds)
{
    struct timespec start;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000 <
           microseconds);
}

static void spell(unsigned number, int left);

static OWN_FRAME void zero(unsigned number, int left)
{
    spell(number, left);
    KEEP_FRAME;
}

static OWN_FRAME void one(unsigned number, int left)
{
    spell(number, left);
    KEEP_FRAME;
}

static OWN_FRAME void spell(unsigned number, int left)
{
    if (left)
        (number & 1 ? one : zero)(number >> 1, left - 1);
    else
        work(300);
}

static OWN_FRAME void untraced(long microseconds)
{
    work(microseconds);
    KEEP_FRAME;
}

static void *serve(void *first)
{
    pthread_barrier_wait(&all_together);
    untraced(40000 / THREADS);
    for (unsigned turn = *(unsigned *)first; turn < 4 * REQUESTS; turn += THREADS) {
        set_span(turn % REQUESTS + 1);
        spell(turn % REQUESTS, BITS);
        set_span(0);
        untraced(50);
    }
    pthread_barrier_wait(&all_together);
    return NULL;
}

static void publish_context(void)
{
    const struct {
        char signature[8];
        uint32_t version, size;
        uint64_t published_at;
        const char *payload;
    } header = {"OTEL_CTX", 2, 2, 1, "\n"};
    int fd = memfd_create("OTEL_CTX", 0);
    if (write(fd, &header, sizeof header) != sizeof header ||
        mmap(NULL, sizeof header, PROT_READ, MAP_PRIVATE, fd, 0) == MAP_FAILED)
        _exit(1);
}

int main(int argc, char **argv)
{
    *(void **)&set_span = dlsym(dlopen(argc > 1 ? argv[1] : NULL, RTLD_LAZY), "set_span");
    if (argc < 2 || !strstr(argv[1], "elastic"))
        publish_context();
    untraced(200000);
    pthread_barrier_init(&all_together, NULL, THREADS);
    pthread_t threads[THREADS];
    unsigned firsts[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        firsts[i] = i;
        if (i)
            pthread_create(&threads[i], NULL, serve, &firsts[i]);
    }
    serve(firsts);
    for (unsigned i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (unsigned i = 0; i < REQUESTS; i++)
        printf("%c[\"%032x\", \"%016x\"]", i ? ',' : '[', i + 7, i + 1);
    puts("]");
    return 0;
}
