/* The library's entrance: all runtimes at once. A process's memory goes in, and the frames of its
 * languages come out. */
#pragma once

#include "runtimes/runtime.h"

struct runtimes {
    void *shared[RUNTIME_COUNT];
    int64_t sampled_at[RUNTIME_COUNT]; /* monotonic; 0 if never */
    ARRAY(uint64_t) refusals_shown;    /* hashes of their messages */
};

void runtimes_init(struct runtimes *runtimes);
/* After all processes are detached. */
void runtimes_free(struct runtimes *runtimes);
bool runtimes_need_stopped_threads(const struct runtimes *runtimes, int64_t now);

/* A bit for each runtime_id. */
typedef uint16_t runtime_set;
/* Those whose marks the file has. */
runtime_set runtimes_marked_in(struct image *image);

struct attachment {
    void *state;
    bool is_attached;
    int64_t retry_at, retry_pause; /* `retry_at` is 0 unless the runtime was still starting */
    char *refusal;                 /* why its version is not supported */
};

/* The runtimes of one process. Ready once the first two are set, and must then stay in place. */
struct attachments {
    struct runtimes *runtimes;
    struct runtime_process process;
    struct attachment each[RUNTIME_COUNT];
    bool has_shown_span;
};

/* Whether a runtime has yet to be attached or refused. */
bool attachments_lack(const struct attachments *attachments, enum runtime_id id);
/* For a file that the runtime recognizes. False if the next such file should be tried. */
bool attachments_try(struct attachments *attachments, enum runtime_id id,
                     const struct runtime_file *file);
/* True once, when it is time to try again a runtime that was still starting. */
bool attachments_take_retry(struct attachments *attachments, enum runtime_id id);
void attachments_detach(struct attachments *attachments);

/* For each sample, once `process` describes it. */
void attachments_begin_sample(struct attachments *attachments);

/* These call the functions of the same names in struct runtime. */
void attachments_name(struct attachments *attachments, uint64_t address, struct frame *frame);
enum generated_step attachments_step(const struct attachments *attachments,
                                     const struct memory *stack, struct walk *walk);
enum added_frames attachments_finish(const struct attachments *attachments,
                                     const struct runtime_sample *sample);
/* False, with `labels` left empty, if the process has spans and this sample's could not be read. */
bool attachments_read_labels(struct attachments *attachments, const struct runtime_sample *sample,
                             struct thread_labels *labels);
void attachments_complete_names(const struct attachments *attachments);
/* Appends a line for each runtime. */
void attachments_describe(struct attachments *attachments, struct buffer *out);
