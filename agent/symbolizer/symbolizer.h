/* Turns a profile's addresses into functions, files and lines. */
#pragma once

#include "agent/privilege/state.h"
#include "agent/symbolizer/settings.h"
#include "agent/symbolizer/trust.h"
#include "export/profile.h"

#define SYMBOLIZER_MAX_DESCRIPTORS 2

struct symbolizer;
struct outbox;

/* How an unprivileged process gets at files. Each call returns a descriptor for the caller to
 * close, or -1. They also work in a child, so long as one process at a time uses them. */
struct symbolizer_files {
    void *context;
    /* The very file that was mapped. Its offset may be shared. */
    int (*open_mapped)(void *context, uint32_t mapping);
    /* An absolute path, inside that file's root and with its owner's rights. */
    int (*open_near)(void *context, uint32_t mapping, const char *path);
    /* /proc/kallsyms, /proc/modules, or a file under /usr/lib/debug or a debug folder. */
    int (*open_host)(void *context, const char *path);
    /* Told of a file that a reader is stuck in. May be NULL. */
    void (*note_hang)(void *context, uint32_t mapping);
    /* Of a file that was opened once, though it may have gone since; else NULL. May be NULL. */
    const struct file_origin *(*origin_of)(void *context, uint32_t mapping);
};

/* Each counts files, the kernel being one. */
struct symbolizer_tally {
    uint64_t cache_hits, cache_misses, cache_damaged;
    uint64_t stepped_to_symbols;   /* has lines and inlined calls, but they went unread */
    uint64_t stepped_to_addresses; /* even its symbols went unread */
    uint64_t over_memory, over_time, crashes;
    int64_t cpu_ns; /* children included */
};

void symbolizer_tally_add(struct symbolizer_tally *sum, const struct symbolizer_tally *more);

/* For the supervisor. The arguments must outlive the result. Without a state directory there is no
 * cache; `outbox` may be NULL. */
struct symbolizer *symbolizer_open(const struct symbolizer_settings *settings,
                                   const struct state *state, struct outbox *outbox);
void symbolizer_close(struct symbolizer *symbolizer);
/* Lists what a worker must keep open, and returns how many. */
size_t symbolizer_descriptors(const struct symbolizer *symbolizer, int *fds, size_t capacity);
/* The same with their names, for reopening them. */
size_t symbolizer_folders(const struct symbolizer *symbolizer, struct state_folder folders[2]);
/* Starts a worker that downloads the debug files which earlier windows lacked. Returns 0 if there
 * are none. Run one at a time. It fails, having said why, if a server did not answer. */
pid_t symbolizer_start_fetcher(struct symbolizer *symbolizer);

/* Names the locations that have a mapping and no lines, and sets the mappings' flags. Past the
 * monotonic deadline it uses only the cache. Adds to `tally`. */
void symbolizer_name_profile(struct symbolizer *symbolizer, struct profile *profile,
                             const struct symbolizer_files *files, int64_t deadline,
                             struct symbolizer_tally *tally);
/* What need not delay the profile: reads ahead, trims the cache, and puts symbols in the outbox.
 * With `files` NULL it only trims. */
void symbolizer_follow_up(struct symbolizer *symbolizer, const struct profile *profile,
                          const struct symbolizer_files *files);

/* Whether the file has so much DWARF that reading it should not wait for the capture's end. */
bool symbolizer_gains_by_early_start(const struct symbolizer *symbolizer,
                                     const struct symbolizer_files *files, uint32_t mapping,
                                     const char *path);
/* Makes the tables that the profile needs, and reads ahead, for a later profile's sake. */
void symbolizer_start_early(struct symbolizer *symbolizer, struct profile *profile,
                            const struct symbolizer_files *files, struct symbolizer_tally *tally);

/* The verified separate debug file of the file mapped from `path`, or -1. Its addresses differ
 * from those of a prelinked file by the distance between their .text sections. */
int symbolizer_open_debug_file(const struct symbolizer *symbolizer,
                               const struct symbolizer_files *files, uint32_t mapping,
                               const char *path);
/* Opens, and closes again, each file that naming would look at: debug files and dwz's. */
void symbolizer_seek_debug_files(const struct symbolizer *symbolizer,
                                 const struct symbolizer_files *files, uint32_t mapping,
                                 const char *path);
