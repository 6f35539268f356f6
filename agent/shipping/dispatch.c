#include "agent/shipping/dispatch.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "agent/shipping/shipper.h"
#include "compat/log.h"
#include "compat/random.h"

#define FIRST_BACKOFF NS_PER_SECOND
#define LONGEST_BACKOFF (300 * NS_PER_SECOND)
#define LONGEST_RETRY_AFTER (3600 * NS_PER_SECOND)
#define GRACE NS_PER_SECOND
#define MAX_QUEUES (MAX_BACKENDS * QUEUE_KIND_COUNT)

/* The profiles or the symbol files that wait for one backend. It has at most one shipper at a time.
 */
struct queue {
    size_t backend;
    enum queue_kind kind;
    struct shipper_status *status;
    pid_t shipper;
    bool may_have_work;
    int64_t not_before, backoff;
    enum exit_status exit_status; /* of its last shipper */
};

struct dispatch {
    const struct outbox *outbox;
    ARRAY(struct queue) queues;
    struct shipper_status *statuses;
    bool lost_profiles;
};

struct dispatch *dispatch_create(struct outbox *outbox)
{
    struct dispatch *dispatch = NEW(struct dispatch);
    dispatch->outbox = outbox;
    dispatch->statuses = allocate_shared(MAX_QUEUES * sizeof *dispatch->statuses);
    for (size_t i = 0; i < outbox->backend_count * QUEUE_KIND_COUNT; i++)
        ARRAY_PUSH(dispatch->queues, (struct queue){i / QUEUE_KIND_COUNT, i % QUEUE_KIND_COUNT,
                                                    &dispatch->statuses[i]});
    return dispatch;
}

static const char *name_of(const struct dispatch *dispatch, const struct queue *queue)
{
    return dispatch->outbox->backends[queue->backend].name;
}

/* The jitter keeps a fleet from returning to a recovered server all at once. */
static void back_off(struct queue *queue)
{
    queue->backoff = queue->status->made_progress || !queue->backoff
                         ? FIRST_BACKOFF
                         : MIN(queue->backoff * 2, LONGEST_BACKOFF);
    int64_t asked = __atomic_load_n(&queue->status->retry_after, __ATOMIC_RELAXED);
    int64_t least = MAX(MIN(asked, LONGEST_RETRY_AFTER), queue->backoff / 2);
    queue->not_before =
        monotonic_ns() + least + (int64_t)random_below((uint64_t)queue->backoff / 2);
    queue->may_have_work = true;
    queue->exit_status = queue->status->only_claimed ? STATUS_DONE : STATUS_SPOOLED;
}

static void start(struct dispatch *dispatch, struct queue *queue)
{
    queue->may_have_work = false;
    queue->exit_status = STATUS_DONE;
    if (!shipper_has_work(dispatch->outbox, queue->backend, queue->kind))
        return;
    queue->exit_status = STATUS_SPOOLED;
    queue->shipper = shipper_start(dispatch->outbox, queue->backend, queue->kind, queue->status);
    if (queue->shipper > 0)
        return;
    log_warning("cannot start a process to ship to %s: %s; raise the limit on processes",
                name_of(dispatch, queue), strerror(errno));
    queue->shipper = 0;
    back_off(queue);
}

void dispatch_kick(struct dispatch *dispatch)
{
    ARRAY_EACH (queue, dispatch->queues)
        queue->may_have_work = true;
}

int64_t dispatch_run(struct dispatch *dispatch)
{
    int64_t next = NEVER;
    ARRAY_EACH (queue, dispatch->queues) {
        if (!queue->shipper && queue->may_have_work && queue->not_before <= monotonic_ns())
            start(dispatch, queue);
        if (!queue->shipper && queue->may_have_work)
            next = MIN(next, queue->not_before);
    }
    return next;
}

static void handle_exit(struct dispatch *dispatch, struct queue *queue, int wait_status)
{
    queue->shipper = 0;
    dispatch->lost_profiles |= queue->status->lost_profiles != 0;
    if (WIFSIGNALED(wait_status) && !queue->status->should_stop) {
        outbox_count(dispatch->outbox, queue->backend, EVENT_FAILED_ATTEMPT);
        log_warning("the process that ships to %s ended (%s); the spool keeps what it had",
                    name_of(dispatch, queue), strsignal(WTERMSIG(wait_status)));
    }
    if (wait_status != 0) {
        back_off(queue);
        return;
    }
    if (queue->backoff)
        log_note("%s has caught up", name_of(dispatch, queue));
    queue->backoff = 0;
    queue->exit_status = STATUS_DONE;
}

bool dispatch_reaped(struct dispatch *dispatch, pid_t pid, int wait_status)
{
    ARRAY_EACH (queue, dispatch->queues) {
        if (pid > 0 && queue->shipper == pid) {
            handle_exit(dispatch, queue, wait_status);
            return true;
        }
    }
    return false;
}

/* Reaps those that have ended. With `resume`, one that emptied its queue is followed by another
 * if more came meanwhile. */
static bool any_running(struct dispatch *dispatch, bool resume)
{
    bool running = false;
    ARRAY_EACH (queue, dispatch->queues) {
        int wait_status;
        if (queue->shipper && waitpid(queue->shipper, &wait_status, WNOHANG) > 0) {
            handle_exit(dispatch, queue, wait_status);
            if (resume && wait_status == 0 && queue->may_have_work)
                start(dispatch, queue);
        }
        running |= queue->shipper != 0;
    }
    return running;
}

/* Waits until no shipper runs. With `until_sent`, also starts shippers for what was queued
 * meanwhile, and returns early at SIGINT or SIGTERM if the caller has blocked those. */
static void wait_for_shippers(struct dispatch *dispatch, int64_t deadline, bool until_sent)
{
    sigset_t awaited;
    sigset_t before;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    static const int stops[] = {SIGINT, SIGTERM};
    for (size_t i = 0; until_sent && i < COUNT_OF(stops); i++)
        if (sigismember(&before, stops[i]))
            sigaddset(&awaited, stops[i]);
    bool child_ended = false;
    int stop = 0;
    for (int64_t left;
         any_running(dispatch, until_sent) && !stop && (left = deadline - monotonic_ns()) > 0;) {
        struct timespec timeout = {left / NS_PER_SECOND, left % NS_PER_SECOND};
        int number = sigtimedwait(&awaited, NULL, &timeout);
        child_ended |= number == SIGCHLD;
        stop = number == SIGINT || number == SIGTERM ? number : 0;
    }
    /* Raise again what sigtimedwait consumed, since the caller waits for these signals too. */
    if (child_ended)
        kill(getpid(), SIGCHLD);
    if (stop)
        kill(getpid(), stop);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

/* Even a killed process can hang on a dead file server, so the last wait has an end too. */
static void stop_shippers(struct dispatch *dispatch, int64_t grace)
{
    ARRAY_EACH (queue, dispatch->queues)
        __atomic_store_n(&queue->status->should_stop, true, __ATOMIC_RELAXED);
    wait_for_shippers(dispatch, monotonic_ns() + grace, false);
    ARRAY_EACH (queue, dispatch->queues)
        if (queue->shipper)
            kill(queue->shipper, SIGKILL);
    wait_for_shippers(dispatch, monotonic_ns() + GRACE, false);
}

enum exit_status dispatch_finish(struct dispatch *dispatch, int64_t deadline)
{
    dispatch->lost_profiles = false;
    dispatch_kick(dispatch);
    ARRAY_EACH (queue, dispatch->queues)
        if (!queue->shipper)
            start(dispatch, queue);
    wait_for_shippers(dispatch, deadline, true);
    ARRAY_EACH (queue, dispatch->queues) {
        if (!queue->shipper)
            continue;
        outbox_count(dispatch->outbox, queue->backend, EVENT_FAILED_ATTEMPT);
        log_warning("stopped waiting for %s; the rest stays in the spool for the next "
                    "run or `oldflame flush`",
                    name_of(dispatch, queue));
    }
    stop_shippers(dispatch, 0);
    enum exit_status status = STATUS_DONE;
    ARRAY_EACH (queue, dispatch->queues)
        status = MAX(status, queue->exit_status);
    return dispatch->lost_profiles ? STATUS_FAILED : status;
}

void dispatch_destroy(struct dispatch *dispatch)
{
    if (!dispatch)
        return;
    stop_shippers(dispatch, GRACE);
    munmap(dispatch->statuses, MAX_QUEUES * sizeof *dispatch->statuses);
    ARRAY_FREE(dispatch->queues);
    free(dispatch);
}
