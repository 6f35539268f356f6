#include "tests/unit/process_image.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/text.h"
#include "runtimes/names.h"
#include "tests/unit/unit.h"

/* Larger ones are reserves, and the JDK's file of modules. */
#define MAX_REGION_SIZE (32 * MIB)
#define COMMAND_NOT_FOUND 127

static char *read_proc(pid_t tid, const char *name)
{
    AUTO_FREE char *path = format_string("/proc/%d/%s", tid, name);
    struct buffer text = {0};
    read_file(AT_FDCWD, path, MAX_MAPS_SIZE, &text);
    return text.data;
}

/* Waits for a thread to block in read(0, ...). 0 if the kernel does not tell. */
static pid_t find_reading_thread(pid_t pid)
{
    AUTO_CLOSE int proc_fd = open("/proc", O_RDONLY | O_DIRECTORY);
    pid_t found = 0;
    for (int64_t end = monotonic_ns() + 60 * NS_PER_SECOND; !found && monotonic_ns() < end;) {
        number_list tids = {0};
        proc_list_threads(proc_fd, pid, &tids);
        ARRAY_EACH (tid, tids) {
            AUTO_FREE char *call = read_proc(*tid, "syscall");
            found = call && text_after(call, "0 0x0 ") ? *tid : found;
        }
        ARRAY_FREE(tids);
        usleep(1000);
    }
    return found;
}

static bool read_registers(pid_t tid, struct walk_position *position)
{
#ifdef __x86_64__
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0)
        return false;
    /* In the order of perf_register_mask. */
    const uint64_t sampled[] = {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip,
                                r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
    position->machine = machine_of_sample(false, sampled, &position->registers);
    return true;
#else
    (void)tid, (void)position;
    return false;
#endif
}

static void add_file(struct process_image *image, const struct mmap_event *mapping)
{
    struct image_file *file = NEW(struct image_file);
    file->path = mapping->path;
    file->code = (struct code_range){mapping->start, mapping->end};
    ARRAY_PUSH(image->files, file);
    AUTO_CLOSE int fd = mapping->path[0] == '/' ? open(mapping->path, O_RDONLY) : -1;
    if (fd < 0)
        return;
    uint64_t address;
    uint32_t number = (uint32_t)image->files.count;
    assert_true(image_init(&file->image, number, elf_begin(fd, ELF_C_READ_MMAP, NULL)));
    assert_true(
        image_address_of(&file->image, mapping->offset, mapping->end - mapping->start, &address));
    file->code.image = &file->image;
    file->code.bias = mapping->start - address;
    file->code.file = FIRST_OTHER_FILE + number;
}

static void copy_memory(pid_t tid, struct process_image *image)
{
    AUTO_FREE char *path = format_string("/proc/%d/mem", tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    struct maps_line line;
    image->maps = read_proc(tid, "maps");
    for (char *rest = image->maps; proc_next_mapping(&rest, &line);) {
        size_t size = line.mapping.end - line.mapping.start;
        if (line.is_executable)
            add_file(image, &line.mapping);
        if (!line.is_readable || size > MAX_REGION_SIZE)
            continue;
        uint8_t *bytes = allocate(size, 1);
        ssize_t got = pread(fd, bytes, size, (off_t)line.mapping.start);
        ARRAY_PUSH(image->regions,
                   (struct memory){line.mapping.start, bytes, got < 0 ? 0 : (size_t)got});
    }
}

static bool take_image(pid_t pid, struct process_image *image)
{
    pid_t tid = find_reading_thread(pid);
    if (!tid || ptrace(PTRACE_ATTACH, tid, NULL, NULL) != 0)
        return false;
    assert_int_equal(waitpid(tid, NULL, __WALL), tid);
    bool has_registers = read_registers(tid, &image->position);
    if (has_registers)
        copy_memory(tid, image);
    ptrace(PTRACE_DETACH, tid, NULL, NULL);
    return has_registers;
}

static pid_t start_child(const char *command, int *input, int *output)
{
    int to_child[2];
    int from_child[2];
    assert_int_equal(pipe2(to_child, O_CLOEXEC), 0);
    assert_int_equal(pipe2(from_child, O_CLOEXEC), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        dup2(to_child[0], STDIN_FILENO);
        dup2(from_child[1], STDOUT_FILENO);
        execl("/bin/sh", "sh", "-c", command, NULL);
        _exit(EXIT_FAILURE);
    }
    close(to_child[0]);
    close(from_child[1]);
    *input = to_child[1];
    *output = from_child[0];
    return child;
}

const char *process_images_take(const char *command, struct process_image *images, size_t count)
{
    if (!machine_of_elf(EM_X86_64))
        return "images are taken only on x86-64";
    elf_version(EV_CURRENT);
    AUTO_CLOSE int input = -1;
    AUTO_CLOSE int output = -1;
    pid_t child = start_child(command, &input, &output);
    const char *obstacle = NULL;
    size_t taken = 0;
    for (char byte; !obstacle && taken < count && read(output, &byte, 1) == 1; taken++) {
        obstacle = take_image(child, &images[taken]) ? NULL : "ptrace is not allowed here";
        assert_int_equal(write(input, "\n", 1), 1);
    }
    close_fd(&input);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == COMMAND_NOT_FOUND)
        return "its runtime is not installed";
    assert_true(obstacle || taken == count);
    return obstacle;
}

void process_image_free(struct process_image *image)
{
    ARRAY_EACH (region, image->regions)
        free((void *)region->bytes);
    ARRAY_EACH (file, image->files) {
        if ((*file)->code.image) {
            image_release(&(*file)->image);
            elf_end((*file)->image.elf);
        }
        free(*file);
    }
    ARRAY_FREE(image->regions);
    ARRAY_FREE(image->files);
    free(image->maps);
}

static struct cursor bytes_at(const struct process_image *image, uint64_t address)
{
    ARRAY_EACH (region, image->regions)
        if (address - region->address < region->size)
            return cursor_at(region, address);
    return (struct cursor){0};
}

size_t process_image_read(const struct process_image *image, uint64_t address, void *out,
                          size_t size)
{
    size_t done = 0;
    for (struct cursor part; done < size && (part = bytes_at(image, address + done)).left;) {
        size_t length = MIN(part.left, size - done);
        memcpy((uint8_t *)out + done, part.at, length);
        done += length;
    }
    return done;
}

struct memory process_image_stack(const struct process_image *image, size_t most)
{
    uint64_t sp = image->position.registers.value[image->position.machine->sp];
    struct cursor rest = bytes_at(image, sp);
    return (struct memory){sp, rest.at, MIN(rest.left, most)};
}

const struct code_range *process_image_find_code(void *image, uint64_t address)
{
    ARRAY_EACH (file, ((const struct process_image *)image)->files)
        if (address >= (*file)->code.start && address < (*file)->code.end)
            return &(*file)->code;
    return NULL;
}
