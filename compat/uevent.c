#include "compat/uevent.h"

#include <errno.h>
#include <sys/socket.h>

#include <linux/netlink.h>

#include "compat/text.h"

int uevent_open(void)
{
    const struct sockaddr_nl from_kernel = {.nl_family = AF_NETLINK, .nl_groups = 1};
    AUTO_CLOSE int fd =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT);
    return bind(fd, (const struct sockaddr *)&from_kernel, sizeof from_kernel) == 0 ? take_fd(&fd)
                                                                                    : -1;
}

bool uevent_tells_of_new_cpu(int fd)
{
    bool has_new_cpu = false;
    char start[64] = "";
    while (recv(fd, start, sizeof start - 1, 0) > 0)
        has_new_cpu |= text_after(start, "online@/devices/system/cpu/") != NULL;
    return has_new_cpu || errno == ENOBUFS; /* some were dropped */
}
