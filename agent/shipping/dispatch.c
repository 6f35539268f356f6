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
#define MAX_LANES (MAX_BACKENDS * CARGO_COUNT)

/* One kind of cargo for one backend. It has at most one shipper at a time. */
struct lane {
    size_t backend;
    enum cargo cargo;
    struct shipper_slate *slate;
    pid_t shipper;
    bool may_have_work;
    int64_t not_before, backoff;
    enum exit_status status; /* of its last shipper */
};

struct dispatch {
    const struct outbox *outbox;
    ARRAY(struct lane) lanes;
    struct shipper_slate *slates;
    bool lost_profiles;
};

struct dispatch *dispatch_create(struct outbox *outbox)
{
    struct dispatch *dispatch = NEW(struct dispatch);
    dispatch->outbox = outbox;
    dispatch->slates = allocate_shared(MAX_LANES * sizeof *dispatch->slates);
    for (size_t i = 0; i < outbox->backend_count * CARGO_COUNT; i++)
        ARRAY_PUSH(dispatch->lanes,
                   (struct lane){i / CARGO_COUNT, i % CARGO_COUNT, &dispatch->slates[i]});
    return dispatch;
}

static const char *name_of(const struct dispatch *dispatch, const struct lane *lane)
{
    return dispatch->outbox->backends[lane->backend].name;
}

/* The jitter keeps a fleet from returning to a mended server all at once. */
static void back_off(struct lane *lane)
{
    lane->backoff = lane->slate->made_progress || !lane->backoff
                        ? FIRST_BACKOFF
                        : LESSER(lane->backoff * 2, LONGEST_BACKOFF);
    int64_t asked = __atomic_load_n(&lane->slate->retry_after, __ATOMIC_RELAXED);
    int64_t least = GREATER(LESSER(asked, LONGEST_RETRY_AFTER), lane->backoff / 2);
    lane->not_before = monotonic_ns() + least + (int64_t)random_below((uint64_t)lane->backoff / 2);
    lane->may_have_work = true;
    lane->status = lane->slate->only_claimed ? STATUS_DONE : STATUS_SPOOLED;
}

static void start(struct dispatch *dispatch, struct lane *lane)
{
    lane->may_have_work = false;
    lane->status = STATUS_DONE;
    if (!shipper_has_work(dispatch->outbox, lane->backend, lane->cargo))
        return;
    lane->status = STATUS_SPOOLED;
    lane->shipper = shipper_start(dispatch->outbox, lane->backend, lane->cargo, lane->slate);
    if (lane->shipper > 0)
        return;
    log_warning("cannot start a process to ship to %s: %s; raise the limit on processes",
                name_of(dispatch, lane), strerror(errno));
    lane->shipper = 0;
    back_off(lane);
}

void dispatch_kick(struct dispatch *dispatch)
{
    ARRAY_EACH (lane, dispatch->lanes)
        lane->may_have_work = true;
}

int64_t dispatch_run(struct dispatch *dispatch)
{
    int64_t next = NEVER;
    ARRAY_EACH (lane, dispatch->lanes) {
        if (!lane->shipper && lane->may_have_work && lane->not_before <= monotonic_ns())
            start(dispatch, lane);
        if (!lane->shipper && lane->may_have_work)
            next = LESSER(next, lane->not_before);
    }
    return next;
}

static void settle(struct dispatch *dispatch, struct lane *lane, int wait_status)
{
    lane->shipper = 0;
    dispatch->lost_profiles |= lane->slate->lost_profiles != 0;
    if (WIFSIGNALED(wait_status) && !lane->slate->should_stop) {
        outbox_count(dispatch->outbox, lane->backend, EVENT_FAILED_ATTEMPT);
        log_warning("the process that ships to %s ended (%s); the spool keeps what it had",
                    name_of(dispatch, lane), strsignal(WTERMSIG(wait_status)));
    }
    if (wait_status != 0) {
        back_off(lane);
        return;
    }
    if (lane->backoff)
        log_note("%s has caught up", name_of(dispatch, lane));
    lane->backoff = 0;
    lane->status = STATUS_DONE;
}

bool dispatch_reaped(struct dispatch *dispatch, pid_t pid, int wait_status)
{
    ARRAY_EACH (lane, dispatch->lanes) {
        if (pid > 0 && lane->shipper == pid) {
            settle(dispatch, lane, wait_status);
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
    ARRAY_EACH (lane, dispatch->lanes) {
        int wait_status;
        if (lane->shipper && waitpid(lane->shipper, &wait_status, WNOHANG) > 0) {
            settle(dispatch, lane, wait_status);
            if (resume && wait_status == 0 && lane->may_have_work)
                start(dispatch, lane);
        }
        running |= lane->shipper != 0;
    }
    return running;
}

/* With `patient`, takes on new work, but gives up at a stop signal that the caller has blocked. */
static void wait_for_shippers(struct dispatch *dispatch, int64_t deadline, bool patient)
{
    sigset_t awaited;
    sigset_t before;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    static const int stops[] = {SIGINT, SIGTERM};
    for (size_t i = 0; patient && i < COUNT_OF(stops); i++)
        if (sigismember(&before, stops[i]))
            sigaddset(&awaited, stops[i]);
    bool child_ended = false;
    int stop = 0;
    for (int64_t left;
         any_running(dispatch, patient) && !stop && (left = deadline - monotonic_ns()) > 0;) {
        struct timespec timeout = {left / NS_PER_SECOND, left % NS_PER_SECOND};
        int number = sigtimedwait(&awaited, NULL, &timeout);
        child_ended |= number == SIGCHLD;
        stop = number == SIGINT || number == SIGTERM ? number : 0;
    }
    /* The signals are the caller's as well. */
    if (child_ended)
        kill(getpid(), SIGCHLD);
    if (stop)
        kill(getpid(), stop);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

/* Even a killed process can hang on a dead file server, so the last wait has an end too. */
static void stop_shippers(struct dispatch *dispatch, int64_t grace)
{
    ARRAY_EACH (lane, dispatch->lanes)
        __atomic_store_n(&lane->slate->should_stop, true, __ATOMIC_RELAXED);
    wait_for_shippers(dispatch, monotonic_ns() + grace, false);
    ARRAY_EACH (lane, dispatch->lanes)
        if (lane->shipper)
            kill(lane->shipper, SIGKILL);
    wait_for_shippers(dispatch, monotonic_ns() + GRACE, false);
}

enum exit_status dispatch_finish(struct dispatch *dispatch, int64_t deadline)
{
    dispatch->lost_profiles = false;
    dispatch_kick(dispatch);
    ARRAY_EACH (lane, dispatch->lanes)
        if (!lane->shipper)
            start(dispatch, lane);
    wait_for_shippers(dispatch, deadline, true);
    ARRAY_EACH (lane, dispatch->lanes) {
        if (!lane->shipper)
            continue;
        outbox_count(dispatch->outbox, lane->backend, EVENT_FAILED_ATTEMPT);
        log_warning("stopped waiting for %s; the rest stays in the spool for the next "
                    "run or `oldflame flush`",
                    name_of(dispatch, lane));
    }
    stop_shippers(dispatch, 0);
    enum exit_status status = STATUS_DONE;
    ARRAY_EACH (lane, dispatch->lanes)
        status = GREATER(status, lane->status);
    return dispatch->lost_profiles ? STATUS_FAILED : status;
}

void dispatch_destroy(struct dispatch *dispatch)
{
    if (!dispatch)
        return;
    stop_shippers(dispatch, GRACE);
    munmap(dispatch->slates, MAX_LANES * sizeof *dispatch->slates);
    ARRAY_FREE(dispatch->lanes);
    free(dispatch);
}
