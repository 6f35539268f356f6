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
