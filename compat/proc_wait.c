/* Reading a blocked thread's place neither stops nor wakes it. See proc(5). */
#include <stdio.h>
#include <string.h>

#include "compat/file.h"
#include "compat/proc.h"
#include "compat/text.h"

static bool read_of_task(int proc_fd, pid_t tid, const char *name, struct buffer *text)
{
    char path[64];
    snprintf(path, sizeof path, "%d/task/%d/%s", tid, tid, name);
    return read_file(proc_fd, path, 16 * KIB, text) && text->size;
}

/* The call's number or -1, any arguments, SP and PC. */
static void parse_syscall(char *text, const struct task_stat *stat, struct task_wait *wait)
{
    bool is_in_call = strtol(text, &text, 10) >= 0;
    while (*text == ' ') {
        wait->sp = wait->pc;
        wait->pc = strtoull(text + 1, &text, 16);
    }
    /* The fast way into RHEL 6 and 7 leaves SP out of pt_regs, but KSTK_ESP has it. */
    if (is_in_call && stat->stack_pointer)
        wait->sp = stat->stack_pointer;
}

/* Lines such as "[<0>] pipe_read+0x2c4/0x410". */
static void parse_stack(char *text, struct task_wait *wait)
{
    size_t size = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *name = strchr(line, ' ');
        size_t length = name ? strcspn(++name, "+") : 0;
        if (!length || !name[length] || size + length + 1 >= sizeof wait->kernel_functions)
            continue;
        memcpy(wait->kernel_functions + size, name, length);
        wait->kernel_functions[size + length] = '\n';
        size += length + 1;
    }
}

bool proc_read_wait(int proc_fd, pid_t tid, struct task_wait *wait)
{
    *wait = (struct task_wait){0};
    struct task_stat stat;
    if (!proc_read_stat(proc_fd, tid, &stat) || strchr("RZX", stat.state))
        return false;
    AUTO_BUFFER struct buffer call = {0};
    AUTO_BUFFER struct buffer stack = {0};
    if (read_of_task(proc_fd, tid, "syscall", &call)) {
        if (text_after(call.data, "running"))
            return false;
        parse_syscall(call.data, &stat, wait);
    }
    if (read_of_task(proc_fd, tid, "stack", &stack))
        parse_stack(stack.data, wait);
    return true;
}
