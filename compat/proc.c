#include "compat/proc.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/text.h"

#define MAX_CPUS 65536

/* Reads a number that the given character must follow. */
static bool read_field(char **at, int base, char after, uint64_t *value)
{
    char *start = *at;
    *value = strtoull(start, at, base);
    return *at != start && *(*at)++ == after;
}

/* The one character that maps escapes. */
static void unescape_newlines(char *path)
{
    for (char *found; (found = strstr(path, "\\012")); path = found + 1) {
        *found = '\n';
        memmove(found + 1, found + 4, strlen(found + 4) + 1);
    }
}

static bool parse_mapping(char *at, struct maps_line *line)
{
    struct mmap_event *mapping = &line->mapping;
    uint64_t device_major;
    uint64_t device_minor;
    *line = (struct maps_line){0};
    if (!read_field(&at, 16, '-', &mapping->start) || !read_field(&at, 16, ' ', &mapping->end) ||
        strnlen(at, 5) < 5)
        return false;
    line->is_readable = at[0] == 'r';
    line->is_writable = at[1] == 'w';
    line->is_executable = at[2] == 'x';
    at += 5;
    if (!read_field(&at, 16, ' ', &mapping->offset) || !read_field(&at, 16, ':', &device_major) ||
        !read_field(&at, 16, ' ', &device_minor))
        return false;
    mapping->device = makedev((unsigned)device_major, (unsigned)device_minor);
    mapping->inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    unescape_newlines(at);
    mapping->path = at;
    return mapping->start < mapping->end;
}

bool proc_next_mapping(char **text, struct maps_line *line)
{
    for (char *row; (row = strsep(text, "\n"));)
        if (parse_mapping(row, line))
            return true;
    return false;
}

void proc_strip_deleted(char *path)
{
    static const char mark[] = " (deleted)";
    size_t length = strlen(path);
    if (length >= sizeof mark && strcmp(path + length - (sizeof mark - 1), mark) == 0)
        path[length - (sizeof mark - 1)] = '\0';
}

static bool read_stat_at(int proc_fd, const char *path, struct task_stat *stat)
{
    enum { /* as proc(5) numbers the fields */
        PARENT = 4,
        FLAGS = 9,
        USER = 14,
        SYSTEM = 15,
        CHILDREN_USER = 16,
        CHILDREN_SYSTEM = 17,
        THREADS = 20,
        STARTED_AT = 22,
        RESIDENT = 24,
        CODE_START = 26,
        STACK_START = 28,
        STACK_POINTER = 29,
        PC = 30
    };
    enum {
        PF_EXITING = 0x4,
        PF_KTHREAD = 0x200000
    };
    AUTO_BUFFER struct buffer text = {0};
    if (!read_file(proc_fd, path, 4 * KIB, &text))
        return false;
    /* The name may hold anything, brackets too. */
    char *name = strchr(text.data, '(');
    char *at = strrchr(text.data, ')');
    if (!name || !at || strnlen(at, 4) < 4)
        return false;
    *at = '\0';
    text_copy(stat->name, sizeof stat->name, name + 1);
    stat->state = at[2];
    int64_t fields[PC + 1];
    at += 3;
    for (int number = PARENT; number <= PC; number++)
        fields[number] = strtoll(at, &at, 10);
    stat->is_exiting = fields[FLAGS] & PF_EXITING;
    stat->is_in_exec = !fields[CODE_START] && !(fields[FLAGS] & (PF_EXITING | PF_KTHREAD));
    stat->parent = (pid_t)fields[PARENT];
    stat->threads = fields[THREADS];
    const int64_t tick = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
    /* Unsigned, so that nonsense in a container's own /proc cannot overflow. */
    stat->cpu_ns = (int64_t)(((uint64_t)fields[USER] + (uint64_t)fields[SYSTEM]) * tick);
    stat->children_cpu_ns =
        (int64_t)(((uint64_t)fields[CHILDREN_USER] + (uint64_t)fields[CHILDREN_SYSTEM]) * tick);
    stat->stack_start = (uint64_t)fields[STACK_START];
    stat->stack_pointer = (uint64_t)fields[STACK_POINTER];
    stat->pc = (uint64_t)fields[PC];
    stat->started_at = fields[STARTED_AT];
    stat->resident_bytes = (int64_t)((uint64_t)fields[RESIDENT] * getpagesize());
    return true;
}

bool proc_read_stat(int proc_fd, pid_t tid, struct task_stat *stat)
{
    char path[48];
    snprintf(path, sizeof path, "%d/task/%d/stat", tid, tid);
    return read_stat_at(proc_fd, path, stat);
}

bool proc_read_process_stat(int proc_fd, pid_t pid, struct task_stat *stat)
{
    char path[32];
    snprintf(path, sizeof path, "%d/stat", pid);
    return read_stat_at(proc_fd, path, stat);
}

struct host_time proc_read_host_time(int proc_fd)
{
    /* Fields of /proc/stat. Those after STEAL are parts of earlier ones. */
    enum {
        IDLE = 3,
        IOWAIT,
        STEAL = 7
    };
    struct host_time time = {0};
    AUTO_BUFFER struct buffer text = {0};
    if (!read_file(proc_fd, "stat", 16 * MIB, &text) || text.size <= strlen("cpu"))
        return time;
    char *at = text.data + strlen("cpu");
    for (int field = 0; field <= STEAL; field++) {
        double ticks = strtod(at, &at);
        *(field == IDLE ? &time.idle : field == IOWAIT ? &time.iowait : &time.busy) += ticks;
        time.steal = ticks;
    }
    return time;
}

static long last_number_on_line(const char *status, const char *heading)
{
    const char *at = strstr(status, heading);
    if (!at)
        return 0;
    at = strchrnul(at + 1, '\n');
    while (isdigit((unsigned char)at[-1]))
        at--;
    return strtol(at, NULL, 10);
}

bool proc_read_status(int proc_fd, pid_t tid, struct task_status *status)
{
    char path[32];
    snprintf(path, sizeof path, "%d/status", tid);
    AUTO_BUFFER struct buffer text = {0};
    if (!read_file(proc_fd, path, MIB, &text) || !strstr(text.data, "\nUid:"))
        return false;
    *status = (struct task_status){(pid_t)last_number_on_line(text.data, "\nTgid:"),
                                   (pid_t)last_number_on_line(text.data, "\nNStgid:"),
                                   (uid_t)last_number_on_line(text.data, "\nUid:")};
    return true;
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

bool task_exists(pid_t tid)
{
    return kill(tid, 0) == 0 || errno != ESRCH;
}

static bool list_numbered_entries(int folder, number_list *numbers)
{
    DIR *listing = folder < 0 ? NULL : list_folder(folder);
    if (!listing)
        return false;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int number = (int)strtol(entry->d_name, NULL, 10);
        if (number > 0)
            ARRAY_PUSH(*numbers, number);
    }
    closedir(listing);
    ARRAY_SORT(*numbers, compare_numbers);
    return true;
}

bool proc_list_processes(int proc_fd, number_list *pids)
{
    return list_numbered_entries(proc_fd, pids);
}

bool proc_list_threads(int proc_fd, pid_t pid, number_list *tids)
{
    char path[32];
    snprintf(path, sizeof path, "%d/task", pid);
    AUTO_CLOSE int folder = openat(proc_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return list_numbered_entries(folder, tids);
}

bool parse_cpu_list(const char *text, number_list *cpus)
{
    char *end;
    do {
        long first = strtol(text, &end, 10);
        long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (end == text || first < 0 || last < first || last >= MAX_CPUS || cpus->count > MAX_CPUS)
            return false;
        for (long cpu = first; cpu <= last; cpu++)
            ARRAY_PUSH(*cpus, (int)cpu);
        text = end + 1;
    } while (*end == ',');
    return true;
}

void list_online_cpus(number_list *cpus)
{
    AUTO_BUFFER struct buffer text = {0};
    if (read_file(AT_FDCWD, "/sys/devices/system/cpu/online", MIB, &text) &&
        parse_cpu_list(text.data, cpus))
        return;
    /* A chroot may lack /sys. Opening an event tells which of these are online. */
    cpus->count = 0;
    for (int cpu = 0, count = (int)sysconf(_SC_NPROCESSORS_CONF); cpu < count; cpu++)
        ARRAY_PUSH(*cpus, cpu);
}

static bool lists(char *words, const char *wanted)
{
    for (const char *word; (word = strsep(&words, ","));)
        if (strcmp(word, wanted) == 0)
            return true;
    return false;
}

bool cgroups_contain(const char *cgroups, const char *controller, const char *path)
{
    AUTO_FREE char *copy = copy_string(cgroups);
    char *rest = copy;
    for (char *row; (row = strsep(&rest, "\n"));) {
        strsep(&row, ":");
        char *controllers = strsep(&row, ":");
        const char *below = row && lists(controllers, controller) ? text_after(row, path) : NULL;
        if (below && (*below == '\0' || *below == '/' || strcmp(path, "/") == 0))
            return true;
    }
    return false;
}

bool is_in_first_pid_namespace(void)
{
    const ino_t first_namespace = 0xeffffffc; /* fixed in the kernel since 3.8 */
    struct stat status;
    return stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == first_namespace;
}

/* The first few symbols may be per-CPU offsets that really are 0. */
bool kallsyms_has_addresses(void)
{
    AUTO_BUFFER struct buffer text = {0};
    read_file(AT_FDCWD, "/proc/kallsyms", KIB, &text);
    for (char *rest = text.data; rest;)
        if (strtoull(strsep(&rest, "\n"), NULL, 16))
            return true;
    return false;
}
