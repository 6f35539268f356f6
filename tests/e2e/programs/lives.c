/* Processes and threads that come, change and go in awkward ways. A third argument, where a mode
 * takes one, is a program or a library. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"

static void await_line(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
}

static void exec_other(void)
{
    execl(program_arguments[3], program_arguments[3], program_arguments[2], NULL);
    _exit(1);
}

/* The child's parent is gone before the child does any work. */
static OWN_FRAME void forks(long ms)
{
    int ends[2];
    char byte;
    if (pipe(ends) != 0)
        _exit(1);
    if (fork() == 0) {
        if (fork() == 0)
            spin(ms);
        _exit(0);
    }
    close(ends[1]);
    _exit((int)read(ends[0], &byte, 1));
}

static OWN_FRAME void forks_then_execs(long ms)
{
    if (fork() == 0) {
        spin(ms);
        exec_other();
    }
    wait(NULL);
}

static OWN_FRAME void vforks(long ms)
{
    /* NOLINTBEGIN(clang-analyzer-*): vfork is the point */
    if (vfork() == 0) {
        spin(ms);
        _exit(0);
    }
    /* NOLINTEND(clang-analyzer-*) */
    wait(NULL);
}

static OWN_FRAME void *execs(void *unused)
{
    exec_other();
    return unused;
}

static OWN_FRAME void execs_from_thread(long ms)
{
    (void)ms;
    pthread_t thread;
    pthread_create(&thread, NULL, execs, NULL);
    pause();
}

static OWN_FRAME void *worker(void *ms)
{
    spin((long)ms);
    return NULL;
}

static OWN_FRAME void *late_worker(void *ms)
{
    await_line();
    return worker(ms);
}

static OWN_FRAME void main_exits_first(long ms)
{
    pthread_t thread;
    pthread_create(&thread, NULL, program_arguments[3] ? late_worker : worker, (void *)ms);
    pthread_exit(NULL);
}

static OWN_FRAME void *named_worker(void *ms)
{
    /* The kernel's 15 bytes end in the middle of a character. */
    prctl(PR_SET_NAME, "started later \xe5\xa5\xbd");
    return worker(ms);
}

/* One thread from before the line of input, and one from after. */
static OWN_FRAME void adds_a_thread(long ms)
{
    pthread_t thread;
    pthread_create(&thread, NULL, late_worker, (void *)ms);
    pthread_join(thread, NULL);
    pthread_create(&thread, NULL, named_worker, (void *)ms);
    pthread_join(thread, NULL);
}

static OWN_FRAME void renames(long ms)
{
    spin(ms);
    prctl(PR_SET_NAME, "renamed");
    spin(ms);
}

static OWN_FRAME void runs_from_memory(long ms)
{
    (void)ms;
    int copy = memfd_create("program", MFD_CLOEXEC);
    sendfile(copy, open(program_arguments[3], O_RDONLY), NULL, 1 << 30);
    fexecve(copy, (char *[]){"program", program_arguments[2], NULL}, environ);
}

static OWN_FRAME void use_library(const char *path, long ms, int waits)
{
    void *library = dlopen(path, RTLD_NOW);
    void (*work)(long) = library ? (void (*)(long))dlsym(library, "plugin_entry") : NULL;
    if (!work)
        _exit(1);
    if (waits)
        await_line();
    work(ms);
    dlclose(library);
}

static OWN_FRAME void swaps_libraries(long ms)
{
    for (int turn = 0; turn < ms / 10; turn++)
        use_library(program_arguments[3 + turn % 2], 10, 0);
}

static OWN_FRAME void loads_then_waits(long ms)
{
    use_library(program_arguments[3], ms, 1);
}

static OWN_FRAME void waits_then_loads(long ms)
{
    await_line();
    spin(ms);
    use_library(program_arguments[3], ms, 1);
}

static OWN_FRAME void waits_then_spins(long ms)
{
    await_line();
    spin(ms);
}

MAIN_OF_MODES(MODE(forks), MODE(forks_then_execs), MODE(vforks), MODE(execs_from_thread),
              MODE(main_exits_first), MODE(adds_a_thread), MODE(renames), MODE(runs_from_memory),
              MODE(swaps_libraries), MODE(loads_then_waits), MODE(waits_then_loads),
              MODE(waits_then_spins))
