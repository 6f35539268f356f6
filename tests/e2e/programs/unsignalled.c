/* Preloaded, keeps events from signalling, as those that are inherited on RHEL 6 do not. */
#include <stdarg.h>

#include "preload.h"

__attribute__((constructor)) static void start(void)
{
    shared_with_test("UNSIGNALLED");
}

int fcntl64(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    long argument = va_arg(arguments, long);
    va_end(arguments);
    return (int)syscall(SYS_fcntl, fd, command,
                        command == F_SETFL ? argument & ~O_ASYNC : argument);
}
