/* Whose files may name whose frames. Anyone can give a file any build id, so an id says which
 * program a file is only among the files of one owner. */
#pragma once

#include "agent/privilege/file_origin.h"

/* Who started oldflame. */
struct invoker {
    uid_t uid;
    gid_t gid;
};

/* Root and the invoker could change our results anyway. */
static inline bool is_root_or_invoker(struct invoker invoker, uid_t uid)
{
    return uid == 0 || uid == invoker.uid;
}

/* Whether only its owner can have chosen the file's contents. */
bool owner_vouches_for(struct invoker invoker, const struct file_origin *origin);
/* Whether a debug file that was found near a program may name it. */
bool may_name_program(struct invoker invoker, int debug_fd, const struct file_origin *program);
/* Whether no other user can have put this file at its path, in place of one that has gone. */
bool cannot_be_planted(struct invoker invoker, int fd, const char *path);
