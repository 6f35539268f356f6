/* What the interpreters have in common that are read only while their thread stands still. Each
 * walks its own frames, and says how to name a function and find a line. */
#pragma once

#include "runtimes/interpreter.h"
#include "runtimes/site_cache.h"

#define MAX_LANGUAGE_FRAMES 2048
#define MAX_NAME_LENGTH 256
#define KNOWN_BUILDS 8

/* What was found out about a binary. A host may start many short scripts with the same few. */
struct language_build {
    uint32_t image_id;
    const void *layout; /* NULL while this is empty */
    struct evaluator_code evaluator;
    uint64_t data[4]; /* the language's own; ELF addresses, if addresses */
};

/* One for all processes of a language. */
struct language_shared {
    size_t process_count;
    uint64_t last_serial;
    struct language_build builds[KNOWN_BUILDS];
    /* These are there only while a process is attached. */
    struct pairing *pairing;
    struct language_stack *stack;
};

struct language;

struct language_ops {
    enum runtime_id runtime;
    struct interpreter_ops interpreter; /* with language_add_frames */
    /* Fills in all but the image's id. */
    enum attach_result (*identify)(const struct runtime_process *process,
                                   const struct runtime_file *file, struct language_build *build,
                                   struct error *error);
    /* Sets the site's frame, without a line, and any data. False if no function is there. */
    bool (*read_function)(struct language *language, uint64_t code, struct cached_site *function);
    /* 0 if it is not known. */
    uint32_t (*read_line)(struct language *language, const struct cached_site *function,
                          uint64_t position);
};

/* One process: the state of its runtime and of its interpreter. */
struct language {
    const struct language_ops *ops;
    struct language_shared *shared;
    struct runtime_process *process;
    struct language_build build;
    uint64_t serial, bias;
    struct interpreter interpreter;
    /* For the language to set. */
    bool has_jit;
    uint64_t jit_address, jit_frame; /* where the walk last met its code, and that code's SP */
};

/* These serve in a struct runtime. */
void *language_create(void);
enum attach_result language_attach(const struct language_ops *ops, void *shared,
                                   struct runtime_process *process, const struct runtime_file *file,
                                   void **state, struct error *error);
void language_detach(void *state);
enum added_frames language_finish(void *state, const struct runtime_sample *sample);
bool language_add_frames(void *state, size_t group, enum frame_motion motion,
                         const struct evaluator_call *call, frame_list *frames);

/* Keeps for later processes what has been added to the build since it was identified. */
void language_remember_build(struct language *language);

/* For `read_groups`, which goes from the innermost frame outwards. The cache is for frames that lie
 * ever lower in memory. */
struct remote_cache *language_begin_stack(struct language *language);
bool language_function(struct language *language, uint64_t code, struct cached_site *function);
/* The same, past the cache. */
bool language_reread_function(struct language *language, uint64_t code,
                              struct cached_site *function);
/* The cache itself, for a language whose names depend on more than the code. Where the first gives
 * false, the site is empty but for its key, and ready to be filled in and kept. */
bool language_recall(struct language *language, uint64_t code, uint64_t context,
                     struct cached_site *site);
void language_keep(struct language *language, const struct cached_site *site);
/* False if the stack has no room. Position 0 gives no line. */
bool language_add(struct language *language, const struct cached_site *function, uint64_t position);
/* Returns how many groups there now are. */
size_t language_end_group(struct language *language);
/* Adds any frames since the last group's end to that group, and returns how many groups there are.
 */
size_t language_end_stack(struct language *language);

/* For `read_function`. */
struct frame language_name(const struct language *language, const char *name, const char *file,
                           uint32_t start_line);
/* Up to `length` bytes, as a C string. */
bool language_read_text(const struct language *language, uint64_t address, uint64_t length,
                        char out[MAX_NAME_LENGTH]);
