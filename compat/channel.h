/* Messages between our own processes, each with at most one descriptor. */
#pragma once

#include <sys/types.h>

#include "compat/base.h"

bool channel_create(int ends[2]);
/* `fd` may be -1, and stays the caller's. */
bool channel_send(int channel, const void *message, size_t size, int fd);
/* Returns the message's size, 0 once the other end is closed, or -1 (EMSGSIZE if it did not fit).
 * *fd is -1 if none came. With `fd` NULL, one that came is closed. */
ssize_t channel_receive(int channel, void *message, size_t capacity, int *fd);
/* False if nothing came before the monotonic deadline. */
bool channel_wait(int channel, int64_t deadline);
/* However long we are stopped, that counts as a second: the other end may have been stopped too. */
bool channel_wait_awake(int channel, int seconds);
