/* A thread of the sampler on each CPU, which each sample there wakes.
 *
 * A reader takes the CPU from the sampled thread before that has run another instruction of its
 * own, and drains the rings. So what it reads of that thread is as it was in the sample. Whoever
 * drains holds the lock, as the sampler's main thread does whenever it is awake. */
#pragma once

#include <pthread.h>
#include <sched.h>

#include "compat/array.h"

struct reader;

struct readers {
    /* Set these three, and call readers_init. */
    void (*drain)(void *context, bool is_realtime);
    void (*ask_for_priority)(void *context, pid_t tid);
    void *context;

    pthread_mutex_t lock;
    bool call_opener;   /* in most of their turns, as where SP is stale */
    int64_t usual_turn; /* a running mean */
    int locking_cpu;
    const struct reader *draining; /* NULL while the main thread has the lock */
    ARRAY(struct reader *) by_cpu; /* NULL where there is none */
    cpu_set_t allowed;
    pid_t owner; /* the process that has the threads */
    bool is_stopping;
};

/* These are for the main thread, which starts with the lock. */
void readers_init(struct readers *readers);
void readers_lock(struct readers *readers);
void readers_unlock(struct readers *readers);
/* The thread to which this CPU's samples are to send SIGIO, started if need be. It is another CPU's
 * where we may not run on this one, and 0 if there can be none. */
pid_t readers_thread_for(struct readers *readers, int cpu);
/* Ends the threads, and frees their stacks, which have held other processes' bytes. A forked child
 * calls it too. */
void readers_close(struct readers *readers);

/* These two take the lock's holder. `taken_at` is 0 where samples are by another clock, and the
 * sample must then be its ring's last. */

/* Whether this sample woke its CPU's reader in time. */
bool readers_were_woken_by(const struct readers *readers, int cpu, int64_t taken_at);
/* Whether that reader has kept the CPU ever since. */
bool readers_still_hold(const struct readers *readers, int cpu, int64_t taken_at);
/* When that CPU's reader began its present turn, or 0. */
int64_t readers_woke_at(const struct readers *readers, int cpu);
