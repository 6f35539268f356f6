#include "agent/supervisor/shared.h"

#include <signal.h>

#include "agent/privilege/opener.h"

void replace_opener(const struct shared *shared, pid_t *opener, int channel, bool reads_memory)
{
    struct opener_rights rights = {
        .proc_fd = shared->proc_fd,
        .debug_folders = &shared->destinations->settings->symbolizer.debug_folders,
        .user = shared->destinations->state.user,
        .reads_memory = reads_memory,
        .command_lines = &shared->destinations->settings->labels.command_lines};
    if (*opener > 0)
        kill(*opener, SIGKILL);
    *opener = opener_start(channel, &rights);
}
