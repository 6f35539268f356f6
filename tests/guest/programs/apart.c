/* apart COMMAND...: runs it in a new PID namespace, which RHEL 6's unshare(2) cannot make. */
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    long child = syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0L, 0L, 0L, 0L);
    if (child == 0) {
        execvp(argv[1], argv + 1);
        return 127;
    }
    int status;
    return child < 0 || wait(&status) < 0 || status != 0;
}
