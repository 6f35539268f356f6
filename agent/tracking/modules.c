#include "agent/tracking/modules.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

#include "agent/tracking/go_module.h"
#include "compat/clock.h"
#include "compat/text.h"
#include "export/profile.h"

enum {
    MAX_NOTES = 65536,
    MAX_MODULES = 8192,
    /* Left free for channels, and for the naming of a window. */
    SPARE_DESCRIPTORS = 20,
};

void modules_init(struct modules *modules, struct access *access,
                  struct debug_file_source debug_files)
{
    elf_version(EV_CURRENT);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    AUTO_CLOSE int lowest_free = dup(STDIN_FILENO);
    rlim_t needed = (rlim_t)MAX(lowest_free, 0) + SPARE_DESCRIPTORS;
    /* Halved, because descriptors that were handed down may lie above the lowest free one. */
    *modules = (struct modules){
        .access = access,
        .debug_files = debug_files,
        .descriptors_left = limit.rlim_cur > needed ? (limit.rlim_cur - needed) / 2 : 0,
        .window = 1,
    };
}

void modules_free(struct modules *modules)
{
    ARRAY_EACH (note, modules->notes)
        free(*note);
    ARRAY_EACH (module, modules->by_number)
        if (*module)
            module_destroy(*module);
    ARRAY_FREE(modules->notes);
    ARRAY_FREE(modules->by_number);
    index_free(&modules->note_index);
    index_free(&modules->module_index);
}

static uint64_t hash_of_note(const struct file_note *note)
{
    return hash_mix(hash_pair(note->inode, note->generation),
                    hash_bytes(note->path, strlen(note->path)));
}

static void add_note(struct modules *modules, struct file_note *note)
{
    index_insert(&modules->note_index, hash_of_note(note), (uint32_t)modules->notes.count);
    ARRAY_PUSH(modules->notes, note);
}

struct file_note *modules_note(struct modules *modules, const struct mmap_event *mapping)
{
    bool is_vdso = strcmp(mapping->path, MAPPING_VDSO) == 0;
    /* perf writes "//anon", and "//toolong" for a path that did not fit. */
    if (!is_vdso && (mapping->path[0] != '/' || (mapping->path[1] == '/' && !mapping->inode)))
        return NULL;
    size_t size = strlen(mapping->path) + 1;
    AUTO_FREE struct file_note *wanted = allocate(1, sizeof *wanted + size);
    wanted->device = mapping->device;
    /* 32-bit processes have a vdso of their own. */
    wanted->inode = is_vdso ? mapping->start > UINT32_MAX : mapping->inode;
    wanted->generation = mapping->generation;
    proc_strip_deleted(memcpy(wanted->path, mapping->path, size));
    INDEX_EACH_MATCH (match, &modules->note_index, hash_of_note(wanted)) {
        struct file_note *note = modules->notes.items[match.id];
        if (note->inode == wanted->inode && note->device == wanted->device &&
            note->generation == wanted->generation && strcmp(note->path, wanted->path) == 0)
            return note;
    }
    if (modules->notes.count == MAX_NOTES)
        return NULL;
    struct file_note *note = wanted;
    wanted = NULL;
    note->id = file_id_of(note->device, note->inode, note->path);
    add_note(modules, note);
    return note;
}

static Elf *open_debug_file(void *context)
{
    struct module *module = context;
    const struct debug_file_source *source = &module->owner->debug_files;
    AUTO_CLOSE int fd = source->open ? source->open(source->context, module) : -1;
    module->debug_elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (module->debug_elf)
        elf_cntl(module->debug_elf, ELF_C_FDDONE);
    return module->debug_elf;
}

static struct module *add_module(struct modules *modules, const char *path)
{
    if (modules->module_count == MAX_MODULES)
        return NULL;
    size_t slot =
        modules->module_count++ == modules->by_number.count ? modules->by_number.count : 0;
    while (slot < modules->by_number.count && modules->by_number.items[slot])
        slot++;
    if (slot == modules->by_number.count)
        ARRAY_PUSH(modules->by_number, NULL);
    struct module *module = modules->by_number.items[slot] = NEW(struct module);
    *module = (struct module){.number = (uint32_t)slot + FIRST_MODULE,
                              .path = copy_string(path),
                              .fd = -1,
                              .owner = modules};
    return module;
}

static void remove_module(struct modules *modules, struct module *module)
{
    if (module->was_found)
        index_remove(&modules->module_index, hash_mix(0, module->origin.status.st_ino),
                     module->number);
    modules->descriptors_left += (module->fd >= 0) + module->held.count;
    modules->by_number.items[module->number - FIRST_MODULE] = NULL;
    modules->module_count--;
    hangs_take_in_hand(modules->access->hangs, module_file_id(module));
    module_destroy(module);
    hangs_put_down(modules->access->hangs);
}

static struct module *module_of_file(struct modules *modules, const char *path, int *fd,
                                     const struct stat *status)
{
    uint64_t hash = hash_mix(0, status->st_ino);
    /* The path names frames and leads to debug files, and anyone can link to a file. */
    INDEX_EACH_MATCH (match, &modules->module_index, hash) {
        struct module *known = modules_get(modules, match.id);
        if (strcmp(known->path, path) == 0 && module_is_file(known, *fd))
            return known;
    }
    struct module *module = add_module(modules, path);
    if (!module)
        return NULL;
    module->was_found = true;
    file_origin_read(&module->origin, *fd);
    module->fd = take_fd(fd);
    index_insert(&modules->module_index, hash, module->number);
    modules->loading = module;
    module_load(module, ++modules->images_made);
    modules->loading = NULL;
    module->image.open_debug_file = open_debug_file;
    module->image.go_frame_size = go_module_frame_size;
    module->image.is_go_root = go_module_is_root;
    module->image.context = module;
    if (modules->descriptors_left)
        modules->descriptors_left--;
    else
        close_fd(&module->fd);
    return module;
}

/* Written in place since it was mapped, the file may now be another program. A time in the future
 * comes from a file server's clock, and says nothing. */
static bool was_rewritten(const struct stat *status, const struct mapped_file *mapping)
{
    int64_t changed_at = timespec_ns(status->st_ctim);
    return timespec_ns(status->st_mtim) > mapping->mapped_at && changed_at > mapping->mapped_at &&
           changed_at <= unix_ns();
}

static bool still_serves(const struct module *module, const struct mapped_file *mapping)
{
    return module && module->was_found && !was_rewritten(&module->origin.status, mapping) &&
           (module->fd < 0 || module_is_file(module, module->fd));
}

/* Without an inode, a note stands for whatever each process has at that path: a file in its own
 * root, or a 32-bit vdso, which is copied from the process. */
static bool stands_for_one_file(const struct file_note *note)
{
    return note->inode;
}

/* Each copy is a new file. */
static struct module *find_equal_vdso(const struct modules *modules, int fd, uid_t owner)
{
    ARRAY_EACH (slot, modules->by_number) {
        struct module *module = *slot;
        if (module && strcmp(module->path, MAPPING_VDSO) == 0 &&
            (module->origin.status.st_uid == owner || module->origin.status.st_uid == 0) &&
            module_has_contents(module, fd))
            return module;
    }
    return NULL;
}

static struct module *open_module(struct modules *modules, const struct file_note *note, pid_t tid,
                                  const struct mapped_file *mapping)
{
    AUTO_CLOSE int fd = access_mapped(modules->access, tid, mapping, note->path);
    const bool is_no_elf = fd < 0 && errno == ENOEXEC; /* as .NET's code is not */
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && !was_rewritten(&status, mapping)) {
        struct module *vdso = strcmp(note->path, MAPPING_VDSO) == 0
                                  ? find_equal_vdso(modules, fd, status.st_uid)
                                  : NULL;
        return vdso ? vdso : module_of_file(modules, note->path, &fd, &status);
    }
    if (note->module && !note->module->was_found)
        return note->module;
    /* The process has gone, and what root had at that path is the best guess. */
    if (fd < 0 && !stands_for_one_file(note) && still_serves(note->module, mapping) &&
        note->module->origin.status.st_uid == 0)
        return note->module;
    modules->vanished += !is_no_elf;
    return add_module(modules, note->path);
}

void modules_hold(struct module *module, const char *path, int fd)
{
    ARRAY_EACH (held, module->held)
        if (strcmp(held->path, path) == 0)
            return;
    int copy = module->owner->descriptors_left ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy < 0)
        return;
    module->owner->descriptors_left--;
    ARRAY_PUSH(module->held, (struct held_file){copy_string(path), copy});
}

static void hold_debug_files(struct modules *modules, struct module *module)
{
    const struct debug_file_source *source = &modules->debug_files;
    if (module->has_looked_near || !module->is_usable || !source->hold_all ||
        !task_exists(module->last_tid))
        return;
    module->has_looked_near = true;
    if (access_has_own_root(modules->access, module->last_tid))
        source->hold_all(source->context, module);
}

struct module *modules_find(struct modules *modules, struct file_note *note, pid_t tid,
                            const struct mapped_file *mapping)
{
    if (hangs_forbid(modules->access->hangs, note->id, note->path) || !stands_for_one_file(note) ||
        !still_serves(note->module, mapping))
        note->module = open_module(modules, note, tid, mapping);
    if (note->module) {
        note->module->last_tid = tid;
        note->module->last_mapping = *mapping;
        hold_debug_files(modules, note->module);
    }
    return note->module;
}

bool modules_are_crowded(const struct modules *modules)
{
    return modules->notes.count > MAX_NOTES / 2 || modules->module_count > MAX_MODULES / 8;
}

/* Nothing tells of munmap, so a window without a sample is the only sign of one. */
static bool is_idle(const struct modules *modules, const struct module *module)
{
    return modules->window - module->last_window > 1;
}

void modules_sweep(struct modules *modules)
{
    size_t count = modules->notes.count;
    modules->notes.count = 0;
    index_free(&modules->note_index);
    for (size_t i = 0; i < count; i++) {
        struct file_note *note = modules->notes.items[i];
        if (!note->is_marked) {
            free(note);
            continue;
        }
        if (note->module && (!note->is_in_use || is_idle(modules, note->module)))
            note->module = NULL;
        note->is_marked = note->is_in_use = false;
        if (note->module)
            note->module->is_marked = true;
        add_note(modules, note);
    }
    ARRAY_EACH (slot, modules->by_number) {
        struct module *module = *slot;
        if (module && !module->is_marked && module->last_window != modules->window)
            remove_module(modules, module);
        else if (module)
            module->is_marked = false;
    }
}

void modules_rest(const struct modules *modules)
{
    ARRAY_EACH (module, modules->by_number)
        if (*module)
            module_rest(*module);
}

void modules_next_window(struct modules *modules)
{
    modules->window++;
    modules_rest(modules);
    ARRAY_EACH (module, modules->by_number)
        if (*module)
            memset((*module)->walk_ends, 0, sizeof(*module)->walk_ends);
}
