/* What a fuzz target provides, and what it may use. See docs/architecture.md.
 *
 * An input is one byte that chooses a mode, and then parts with a separator between them. */
#pragma once

#include "compat/array.h"
#include "compat/buffer.h"
#include "compat/cursor.h"

typedef ARRAY(struct buffer) seed_list;

struct fuzz_target {
    const char *name;
    void (*add_seeds)(seed_list *seeds);
    /* Returns whether the input got all the way through the parser, as every seed must. */
    bool (*run)(uint8_t mode, struct cursor *input);
};

/* Ends with NULL. */
extern const struct fuzz_target *const fuzz_targets[];

bool fuzz_run(const struct fuzz_target *target, const void *bytes, size_t size);

/* Each is a copy of its own, so that ASan sees a read past its end. It lasts for this input. */
struct cursor next_part(struct cursor *input);
char *next_text(struct cursor *input);
/* Fills `out`, with zeros where the part is too short. */
void next_struct(struct cursor *input, void *out, size_t size);

void seed_begin(seed_list *seeds, uint8_t mode);
void seed_part(seed_list *seeds, const void *bytes, size_t size);
void seed_text(seed_list *seeds, const char *text);
void seeds_free(seed_list *seeds);

/* For what must hold whatever the input. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
NORETURN void fuzz_fail(const char *file, int line, const char *condition);
