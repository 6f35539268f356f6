/* Finds a mapping that holds no code, and so comes with no record. */
#pragma once

#include "agent/privilege/access.h"

struct named_mapping {
    struct mapped_file file;
    char path[PATH_MAX];
};

/* The first readable one whose path passes the test. */
bool find_named_mapping(struct access *access, pid_t tid, bool (*is_wanted)(const char *path),
                        struct named_mapping *found);
bool find_mapping_at(struct access *access, pid_t tid, uint64_t address,
                     struct named_mapping *found);

/* The log that a library of ours keeps in a process. */
struct found_log {
    struct memory_reader source; /* its file, which outlasts the process, or else that memory */
    uint64_t base;               /* of the log in `source` */
    uint64_t address;            /* in the process */
};

/* False if there is none yet. */
bool find_log(struct access *access, pid_t tid, bool (*is_log)(const char *path), bool wants_file,
              struct found_log *log);
