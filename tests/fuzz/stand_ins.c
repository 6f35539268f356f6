#include "tests/fuzz/stand_ins.h"

#include <errno.h>

#include "agent/privilege/paths.h"
#include "agent/privilege/worker.h"
#include "compat/clock.h"
#include "export/backends/http.h"
#include "tests/fuzz/scratch.h"

int __real_kill(pid_t pid, int number);
int __wrap_kill(pid_t pid, int number);
__typeof__(open_in_root) __real_open_in_root, __wrap_open_in_root;
__typeof__(http_perform) __wrap_http_perform;
__typeof__(worker_fork) __wrap_worker_fork;

static struct cursor *replies;

pid_t __wrap_worker_fork(const char *title)
{
    (void)title;
    return -1;
}

int __wrap_kill(pid_t pid, int number)
{
    if (number)
        return __real_kill(pid, number);
    errno = ESRCH;
    return pid % 2 ? 0 : -1;
}

int __wrap_open_in_root(int root_fd, const char *path)
{
    (void)root_fd;
    return __real_open_in_root(scratch_folder(SCRATCH_ROOT), path);
}

void take_replies_from(struct cursor *input)
{
    replies = input;
}

static void read_body(const struct http_request *request)
{
    char bytes[KIB];
    for (uint64_t left = request->body_size; left;) {
        ssize_t size = request->read(request->source, bytes, sizeof bytes);
        REQUIRE(size > 0 && (uint64_t)size <= left);
        left -= (uint64_t)size;
    }
}

bool __wrap_http_perform(struct http_client *client, const struct http_request *request,
                         struct http_reply *reply, struct error *error)
{
    static const char success[] = "200\n@@\ngrpc-status: 0\r\n";
    (void)client;
    struct cursor usual = cursor_over(success, sizeof success - 1);
    struct cursor *input = replies ? replies : &usual;
    if (request->read)
        read_body(request);
    reply->status = (long)(strtoul(next_text(input), NULL, 10) % 1000);
    struct cursor headers = next_part(input), body = next_part(input);
    buffer_append(&reply->headers, headers.at, headers.left);
    buffer_append(&reply->body, body.at, body.left);
    return reply->status || FAIL(error, "no reply");
}

struct access *refused_access(void)
{
    static struct access access = {.channel = -1, .paused_until = NEVER};
    return &access;
}
