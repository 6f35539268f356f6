/* A folder of gzip pprof files: the spool, the history, or those set aside.
 * All that is known of a file is in its name, so that a change of state is one rename:
 *
 *     START-DURATIONms-CRC32[@BACKEND[+SENT+REFUSED+FAILURES]].v1.pb.gz
 */
#pragma once

#include "compat/array.h"
#include "compat/buffer.h"
#include "compat/clock.h"

#define BACKEND_NAME_SIZE 41
#define ENTRY_NAME_SIZE 160
/* A temporary file that has not changed for this long is of a writer that was killed. */
#define STORE_ABANDONED_AFTER (3600 * NS_PER_SECOND)

struct entry {
    int64_t time_ns, duration_ns; /* in whole milliseconds */
    uint32_t checksum;
    char backend[BACKEND_NAME_SIZE]; /* or "" */
    /* Of a profile that goes in pieces: how many are dealt with, and of those, refused. */
    unsigned pieces_sent, pieces_refused;
    unsigned failures; /* times that it failed while the server took others */
    /* Set by store_measure. */
    uint64_t size;
    int64_t moved_at; /* its ctime, which a rename sets */
};

typedef ARRAY(struct entry) entry_list;

struct entry entry_for(const void *bytes, size_t size, int64_t time_ns, int64_t duration_ns);
void entry_name(const struct entry *entry, char name[ENTRY_NAME_SIZE]);
/* The name without a backend or progress. */
void entry_plain_name(const struct entry *entry, char name[ENTRY_NAME_SIZE]);
/* False for other files, those of other format versions among them. */
bool entry_parse(const char *name, struct entry *entry);

/* Appends the entries, oldest first: those of one backend, or with NULL all. Free the array.
 * False if the folder is in use, but cannot be read. */
bool store_list(int folder, const char *backend, entry_list *out);
/* Fills in the sizes, and returns their sum. */
uint64_t store_measure(int folder, entry_list *entries);

/* These set errno. */
bool store_write(int folder, const struct entry *entry, const void *bytes, size_t size);
/* Fails with EBADMSG if the file cannot be read, or is not what was written. */
bool store_read(int folder, const struct entry *entry, struct buffer *out);
bool store_move(int folder, const struct entry *entry, int new_folder, const struct entry *renamed);
bool store_remove(int folder, const struct entry *entry);
/* Opens a plain file that the folder's owner wrote. Root must not follow a worker's links. */
int store_open_file(int folder, const char *name);

/* A history may also hold, for each UTC day, a summary of its windows: see report/summary.h. */
#define NS_PER_DAY (86400 * NS_PER_SECOND)
void summary_name(int64_t time_ns, char name[ENTRY_NAME_SIZE]);

struct store_bounds {
    int64_t size, age;
    bool age_is_since_move; /* and not since the end of its window */
    int64_t clock_step;     /* how far the clock has been set forward while we ran */
};

typedef void drop_listener(void *context, const struct entry *entry, bool too_old);

/* Removes the oldest entries until `incoming` more bytes fit the bounds, with the summaries of
 * their days and what killed writers left. Returns the size of the rest. The listener may be NULL.
 */
uint64_t store_trim(int folder, struct store_bounds bounds, uint64_t incoming,
                    drop_listener *listener, void *context);
/* Removes files whose names have this part and that have not changed for this long. */
void store_remove_stale(int folder, const char *part, int64_t age);
