/* What waits in the state directory: the spool, the history and symbol files. The supervisor
 * opens it; workers inherit it. */
#pragma once

#include "agent/privilege/state.h"
#include "agent/shipping/settings.h"
#include "compat/file.h"

#define OUTBOX_MAX_FOLDERS 5

struct outbox;

/* The settings and the state outlive it. The history is kept only if there is no backend. With
 * neither, the state directory is not touched and outbox_put does nothing. */
struct outbox *outbox_open(const struct shipping_settings *settings, const struct state *state,
                           bool keep_history, struct error *error);
void outbox_close(struct outbox *outbox);
/* Those that a worker must keep open. Returns how many were written. */
size_t outbox_folders(const struct outbox *outbox, struct state_folder folders[OUTBOX_MAX_FOLDERS]);

/* Points the descriptor at the folder that has its name now, making that if it was removed. */
typedef void folder_reopener(void *context, struct state_folder folder);

struct stored_copies {
    uint32_t stored, failed;
};

/* Stores a gzip pprof for each backend, or in the history, and applies the bounds. Warns of
 * each copy that it cannot store. */
struct stored_copies outbox_put(struct outbox *outbox, const struct buffer *pprof, int64_t time_ns,
                                int64_t duration_ns, folder_reopener *reopen, void *context);

/* A changed URL leaves its queue behind in the spool. Returns whether there are such queues. */
bool outbox_warn_of_unknown_queues(const struct outbox *outbox);

/* Whether any backend takes symbol files at all. */
bool outbox_takes_symbols(const struct outbox *outbox);
/* Whether a backend may still need this file's symbols, and none are queued. Build ids are in
 * lower-case hex. */
bool outbox_wants_symbols(const struct outbox *outbox, const char *build_id);
/* The largest symbol file that will be sent. */
uint64_t outbox_symbols_limit(const struct outbox *outbox);
/* Write an ELF file to file->fd (open for reading too), then commit or atomic_file_abandon. */
bool outbox_begin_symbols(struct outbox *outbox, struct atomic_file *file, struct error *error);
/* A file past the limit is declined, with an error. */
bool outbox_commit_symbols(struct outbox *outbox, struct atomic_file *file, const char *build_id,
                           struct error *error);
/* For a file that has nothing to send, or too much: it is not wanted again for a long while. */
void outbox_decline_symbols(struct outbox *outbox, const char *build_id);
