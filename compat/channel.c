#include "compat/channel.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "compat/clock.h"

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

bool channel_create(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
}

bool channel_send(int channel, const void *message, size_t size, int fd)
{
    struct iovec body = {(void *)message, size};
    struct msghdr envelope = {.msg_iov = &body, .msg_iovlen = 1};
    union control control;
    if (fd >= 0) {
        memset(&control, 0, sizeof control);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        memcpy(control.room + CMSG_LEN(0), &fd, sizeof fd);
        envelope.msg_control = &control;
        envelope.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(channel, &envelope, MSG_NOSIGNAL)) == (ssize_t)size;
}

ssize_t channel_receive(int channel, void *message, size_t capacity, int *fd)
{
    struct iovec body = {message, capacity};
    union control control;
    /* Without the padding, a second descriptor cannot fit and the kernel drops it. */
    struct msghdr envelope = {.msg_iov = &body,
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(channel, &envelope, MSG_CMSG_CLOEXEC));
    AUTO_CLOSE int received = -1;
    if (size >= 0 && envelope.msg_controllen >= CMSG_LEN(sizeof received) &&
        control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&received, control.room + CMSG_LEN(0), sizeof received);
    if (size >= 0 && envelope.msg_flags & MSG_TRUNC) {
        errno = EMSGSIZE;
        size = -1;
    }
    if (fd)
        *fd = size > 0 ? take_fd(&received) : -1;
    return size;
}

bool channel_wait(int channel, int64_t deadline)
{
    struct pollfd wanted = {.fd = channel, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&wanted, 1, poll_timeout_until(deadline))) > 0;
}

bool channel_wait_awake(int channel, int seconds)
{
    while (seconds-- > 0)
        if (channel_wait(channel, monotonic_ns() + NS_PER_SECOND))
            return true;
    return false;
}
