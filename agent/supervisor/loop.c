#include "agent/supervisor/loop.h"

#include <poll.h>
#include <sys/wait.h>

#include "compat/clock.h"

/* A removed entry keeps its place until the next step, so that positions hold during callbacks. */
static const struct loop_entry removed = {.fd = -1, .due = NEVER};

void loop_free(struct loop *loop)
{
    ARRAY_FREE(loop->entries);
}

static void replace(struct loop *loop, struct loop_entry new)
{
    ARRAY_EACH (entry, loop->entries)
        if (entry->callback == new.callback && entry->context == new.context)
            *entry = removed;
    if (new.fd >= 0 || new.due != NEVER)
        ARRAY_PUSH(loop->entries, new);
}

void loop_watch(struct loop *loop, int fd, loop_callback *callback, void *context)
{
    replace(loop, (struct loop_entry){context, callback, fd, NEVER});
}

void loop_set_timer(struct loop *loop, int64_t due, loop_callback *callback, void *context)
{
    replace(loop, (struct loop_entry){context, callback, -1, due});
}

void loop_watch_children(struct loop *loop, child_callback *callback, void *context)
{
    ARRAY_PUSH(loop->entries, (struct loop_entry){context, NULL, -1, NEVER, callback});
}

void loop_forget(struct loop *loop, const void *context)
{
    ARRAY_EACH (entry, loop->entries)
        if (entry->context == context)
            *entry = removed;
}

static void run_timers(struct loop *loop)
{
    int64_t now = monotonic_ns();
    for (size_t i = 0, count = loop->entries.count; i < count; i++) {
        struct loop_entry entry = loop->entries.items[i];
        if (entry.due <= now) {
            loop->entries.items[i] = removed;
            entry.callback(entry.context);
        }
    }
}

void loop_step(struct loop *loop, int64_t deadline)
{
    run_timers(loop);
    size_t count = 0;
    AUTO_FREE struct pollfd *watched = allocate(loop->entries.count, sizeof *watched);
    ARRAY_EACH (entry, loop->entries) {
        if (!entry->callback && !entry->on_child_exit)
            continue;
        deadline = MIN(deadline, entry->due);
        watched[count] = (struct pollfd){entry->fd, POLLIN};
        loop->entries.items[count++] = *entry;
    }
    loop->entries.count = count;
    if (poll(watched, count, poll_timeout_until(deadline)) <= 0)
        return;
    /* The newest first: a child's last message is then read before the signal of its end. */
    while (count--) {
        struct loop_entry entry = loop->entries.items[count];
        if (watched[count].revents && entry.callback)
            entry.callback(entry.context);
    }
}

void loop_reap_children(struct loop *loop)
{
    struct child_exit child;
    while ((child.pid = wait4(-1, &child.wait_status, WNOHANG, &child.usage)) > 0) {
        for (size_t i = 0; i < loop->entries.count; i++) {
            struct loop_entry entry = loop->entries.items[i];
            if (entry.on_child_exit)
                entry.on_child_exit(entry.context, &child);
        }
    }
}
