#include "agent/supervisor/lock.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <zlib.h>

/* Few enough that the files of ever new pids do not pile up. */
#define LOCKS_FOR_TARGETS 1021

static unsigned long number_of_target(const struct capture_settings *capture)
{
    if (capture->cgroup)
        return 1 + crc32(0, (const Bytef *)capture->cgroup, (uInt)strlen(capture->cgroup)) %
                       LOCKS_FOR_TARGETS;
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

bool lock_target(const struct destinations *destinations, const char *lock_name, int *fd,
                 struct error *error)
{
    const struct settings *settings = destinations->settings;
    AUTO_CLOSE int held = take_fd(fd);
    if (destinations->state.fd < 0 || !lock_name)
        return true;
    char name[48];
    snprintf(name, sizeof name, "%s-%s-%lu.lock", lock_name, name_of_events(&settings->capture),
             number_of_target(&settings->capture));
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
