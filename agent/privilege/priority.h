/* Lets a thread of ours take a CPU as soon as it wakes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Gives the thread the lowest real-time priority, or failing that the best ordinary one that we
 * may. Does nothing unless it is of this process. The thread must bound its own use of the CPU. */
void priority_raise(pid_t process, pid_t tid);
/* The same for an opener, whose children do not inherit it. */
void priority_raise_opener(pid_t opener);
bool priority_can_be_realtime(void);
