#include "agent/supervisor/lock.h"

#include <errno.h>
#include <sys/file.h>
#include <zlib.h>

/* Few enough that the files of ever new pids do not pile up. */
#define LOCKS_FOR_TARGETS 1021

static unsigned long number_of_target(const struct capture_settings *capture)
{
    const char *name = capture->cgroup ? capture->cgroup : capture->pids.names;
    if (*name)
        return 1 + crc32(0, (const Bytef *)name, (uInt)strlen(name)) % LOCKS_FOR_TARGETS;
    if (capture->pids.count)
        return 1 + (unsigned long)capture->pids.items[0] % LOCKS_FOR_TARGETS;
    return 0;
}

/* The first that is opened, so that all who count CPU time exclude each other. */
static const char *name_of_events(const struct capture_settings *capture)
{
    enum event_kind kind = 0;
    while (kind < EVENT_WALL && !event_list_needs(&capture->events, kind))
        kind++;
    return event_names[kind];
}

char *lock_file_name(const struct destinations *destinations, const char *lock_name,
                     const char *ending)
{
    const struct capture_settings *capture = &destinations->settings->capture;
    return format_string("%s-%s-%lu%s", lock_name, name_of_events(capture),
                         number_of_target(capture), ending);
}

bool lock_target(const struct destinations *destinations, const char *lock_name, int *fd,
                 struct error *error)
{
    AUTO_CLOSE int held = take_fd(fd);
    if (destinations->state.fd < 0 || !lock_name)
        return true;
    AUTO_FREE char *name = lock_file_name(destinations, lock_name, ".lock");
    *fd = state_open_lock(&destinations->state, name);
    if (held >= 0 && (*fd < 0 || is_same_file(held, *fd))) {
        close_fd(fd);
        *fd = take_fd(&held);
        return true;
    }
    /* A read-only state directory is no reason to go without a profile. */
    if (*fd < 0 || flock(*fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return true;
    close_fd(fd);
    return FAIL(error,
                "another oldflame is already capturing this target and holds %s/%s; let it end, or "
                "use another --state-dir",
                destinations->state.path, name);
}

bool shares_lock(const struct destinations *a, const struct destinations *b)
{
    return strcmp(a->state.path, b->state.path) == 0 &&
           name_of_events(&a->settings->capture) == name_of_events(&b->settings->capture) &&
           number_of_target(&a->settings->capture) == number_of_target(&b->settings->capture);
}
