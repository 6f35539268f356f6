/* All the files that processes map: each as the kernel described it, and as we then found it. */
#pragma once

#include "agent/tracking/module.h"
#include "runtimes/names.h"

/* The numbers in frames that stand for no module, besides those of runtimes/names.h. */
enum {
    FILE_KERNEL = FIRST_OTHER_FILE,
    FILE_KERNEL_NAME, /* a kernel frame of which /proc gave only the name; see runtimes/names.h */
    FILE_TRUNCATED,
    FILE_OUTSIDE,
    FILE_UNSAMPLED,
    FIRST_MODULE
};

static inline bool is_named_frame(uint32_t file)
{
    return file == FILE_KERNEL_NAME || named_mapping(file);
}

/* What the kernel said of a mapped file. Nothing is opened until a sample needs it. */
struct file_note {
    uint64_t device, inode, generation;
    struct module *module; /* what it last led to */
    struct file_id id;
    bool is_marked, is_in_use; /* for a sweep: a task maps it; one that has not exited does */
    char path[];
};

/* Where separate debug files come from. A zeroed one has none. */
struct debug_file_source {
    int (*open)(const void *context, const struct module *module); /* a descriptor, or -1 */
    /* Calls modules_hold for each that it finds in the module's own root. */
    void (*hold_all)(const void *context, const struct module *module);
    const void *context;
};

struct modules {
    struct access *access;
    struct debug_file_source debug_files;
    ARRAY(struct file_note *) notes;
    struct index note_index;
    ARRAY(struct module *) by_number; /* from FIRST_MODULE on; NULL where free */
    struct index module_index;        /* by inode */
    size_t module_count, descriptors_left;
    uint32_t window, images_made;
    uint64_t vanished; /* files that were gone when a sample needed them */
    struct module *loading;
};

void modules_init(struct modules *modules, struct access *access,
                  struct debug_file_source debug_files);
void modules_free(struct modules *modules);

/* NULL for memory that is no file's. */
struct file_note *modules_note(struct modules *modules, const struct mmap_event *mapping);
/* The module for one mapping of a noted file; NULL only when there are too many. */
struct module *modules_find(struct modules *modules, struct file_note *note, pid_t tid,
                            const struct mapped_file *mapping);

/* Keeps a copy of the descriptor for module_open_near, if there are any to spare. */
void modules_hold(struct module *module, const char *path, int fd);

static inline struct module *modules_get(const struct modules *modules, uint32_t number)
{
    return number < FIRST_MODULE ? NULL : modules->by_number.items[number - FIRST_MODULE];
}

/* Whether it is time to sweep, short of the window's end. */
bool modules_are_crowded(const struct modules *modules);
/* Frees the notes that are not marked, and the modules that neither they nor this window need. */
void modules_sweep(struct modules *modules);
/* Gives back the memory that parsing took. */
void modules_rest(const struct modules *modules);
void modules_next_window(struct modules *modules);
