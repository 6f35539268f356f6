/* The kernel's announcements of devices, CPUs among them (lib/kobject_uevent.c). */
#pragma once

#include <stdbool.h>

/* A descriptor to poll, or -1. */
int uevent_open(void);
/* Reads all that is waiting. */
bool uevent_tells_of_new_cpu(int fd);
