/* brief zombies|threads COUNT: works only in children that it leaves unreaped, or in threads that
 * come and go. Each takes 2 ms, so most have ended before their samples are read. */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static OWN_FRAME void *work_briefly(void *unused)
{
    burn_ms(2);
    return unused;
}

int main(int argc, char **argv)
{
    for (long left = number_argument(argc, argv, 2, 0); left > 0; left--) {
        if (strcmp(argv[1], "threads") == 0) {
            pthread_t thread;
            pthread_create(&thread, NULL, work_briefly, NULL);
            pthread_join(thread, NULL);
        } else {
            pid_t child = fork();
            if (child == 0)
                _exit(work_briefly(NULL) != NULL);
            waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT);
        }
    }
    sleep(1);
    return 0;
}
