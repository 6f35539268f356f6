/* deep SHAPE KIB TURN_MS TOTAL_MS [SECOND_TURN_MS]: works that deep in its stack, under two callers
 * in turn. Their frames are alike, and only the leaf's name tells which one is really there. */
#include <pthread.h>
#include <string.h>

#include "burn.h"

#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

typedef void leaf_function(long ms);
typedef void shape_function(long kib, leaf_function *leaf, long ms);

static OWN_FRAME void under_first(long ms)
{
    burn_ms(ms);
}

static OWN_FRAME void under_second(long ms)
{
    burn_ms(ms);
    __asm__ volatile("nop"); /* so that the compiler cannot merge the two */
}

/* NOLINTBEGIN(misc-no-recursion) */
static OWN_FRAME void descend(long kib, leaf_function *leaf, long ms)
{
    char frame[1000];
    memset(frame, (int)kib, sizeof frame);
    ESCAPE(frame);
    if (kib > 1)
        descend(kib - 1, leaf, ms);
    else
        leaf(ms);
    ESCAPE(frame);
}

static OWN_FRAME void pause_here(leaf_function *leaf)
{
    leaf(1);
}

static OWN_FRAME void work_and_descend(long kib, leaf_function *leaf)
{
    char frame[1000];
    memset(frame, (int)kib, sizeof frame);
    ESCAPE(frame);
    pause_here(leaf);
    if (kib > 1)
        work_and_descend(kib - 1, leaf);
    ESCAPE(frame);
}
/* NOLINTEND(misc-no-recursion) */

static OWN_FRAME void every_level(long kib, leaf_function *leaf, long ms)
{
    for (long spent = 0; spent < ms; spent += kib)
        work_and_descend(kib, leaf);
}

/* The second caller goes hardly deep at all, and leaves the first one's frames lying below SP. */
static OWN_FRAME void lopsided(long kib, leaf_function *leaf, long ms)
{
    descend(leaf == under_first ? kib : 1, leaf, ms);
}

static OWN_FRAME void one_frame(long kib, leaf_function *leaf, long ms)
{
    char frame[128 * 1024];
    /* The kernel's copy stops at the first page that was never touched. */
    memset(frame, 1, (size_t)kib * 1024);
    ESCAPE(frame);
    leaf(ms);
    ESCAPE(frame);
}

static shape_function *shape;
static long depth, turns[2], total;

static OWN_FRAME void first(void)
{
    shape(depth, under_first, turns[0]);
}

static OWN_FRAME void second(void)
{
    shape(depth, under_second, turns[1]);
}

static OWN_FRAME void *take_turns(void *unused)
{
    for (long spent = 0; spent < total; spent += turns[0] + turns[1]) {
        first();
        second();
    }
    return unused;
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    shape = strcmp(name, "every_level") == 0 ? every_level
            : strcmp(name, "one_frame") == 0 ? one_frame
            : strcmp(name, "lopsided") == 0  ? lopsided
                                             : descend;
    depth = number_argument(argc, argv, 2, 400);
    turns[0] = number_argument(argc, argv, 3, 1000);
    total = number_argument(argc, argv, 4, 2000);
    turns[1] = number_argument(argc, argv, 5, turns[0]);
    pthread_t thread;
    pthread_create(&thread, NULL, take_turns, NULL);
    return pthread_join(thread, NULL);
}
