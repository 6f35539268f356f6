/* Images of a test's own child: a copy of its memory, and the registers of one thread. Tests read
 * them after the child has ended, so nothing depends on timing. */
#pragma once

#include "compat/proc.h"
#include "unwind/walk.h"

struct image_file {
    const char *path;
    struct code_range code;
    struct image image; /* `code` points here if the file could be read */
};

struct process_image {
    ARRAY(struct memory) regions;
    ARRAY(struct image_file *) files; /* the executable mappings */
    struct walk_position position;
    char *maps; /* holds the paths */
};

/* Runs a shell command that `count` times writes a byte and then reads one, and takes an image
 * during each of those reads. Returns NULL, or why that cannot be done on this host. */
const char *process_images_take(const char *command, struct process_image *images, size_t count);
void process_image_free(struct process_image *image);

/* Returns how many bytes could be read before the first hole. */
size_t process_image_read(const struct process_image *image, uint64_t address, void *out,
                          size_t size);
/* The thread's stack from SP on, as the kernel would copy it. */
struct memory process_image_stack(const struct process_image *image, size_t most);
/* Serves as an unwinder's find_code. */
const struct code_range *process_image_find_code(void *image, uint64_t address);
