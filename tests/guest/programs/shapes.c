/* shapes SHAPE MS: burns that much CPU time in `spin`, under a stack of that shape. */
#include <alloca.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/e2e/programs/burn.h"

enum {
    DEEP_LEVELS = 100,
    DEEP_FRAME_SIZE = 1024,
};

static long budget_ms;
static volatile size_t unknown_size = 100;

static void keep(const void *memory)
{
    __asm__ volatile("" : : "r"(memory) : "memory");
}

/* It saves no register, so its callers' frames depend on those that the sample holds. */
static OWN_FRAME void leaf(void)
{
    count_down(2000000);
}

static OWN_FRAME void spin(void (*work)(void))
{
    for (long end = thread_cpu_us() + budget_ms * 1000; thread_cpu_us() < end;)
        work();
}

static OWN_FRAME void plain(void)
{
    spin(leaf);
}

/* alloca makes the compiler base the frame on the frame pointer. */
static OWN_FRAME void sized_inner(void)
{
    keep(alloca(unknown_size));
    leaf();
}

static OWN_FRAME void sized(void)
{
    keep(alloca(unknown_size));
    spin(sized_inner);
}

static OWN_FRAME void descend(int levels) /* NOLINT(misc-no-recursion) */
{
    char room[DEEP_FRAME_SIZE];
    memset(room, levels, sizeof room);
    if (levels > 1)
        descend(levels - 1);
    else
        spin(leaf);
    keep(room);
}

static OWN_FRAME void deep(void)
{
    descend(DEEP_LEVELS);
}

static OWN_FRAME void handler(int number)
{
    (void)number;
    spin(leaf);
}

static OWN_FRAME void signalled(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
}

static OWN_FRAME void call_kernel(void)
{
    for (int i = 0; i < 1000; i++)
        syscall(SYS_getppid);
}

static OWN_FRAME void kernel(void)
{
    spin(call_kernel);
}

/* Work in user mode comes between the calls, at another depth, and leaves its SP in the kernel. */
static OWN_FRAME void call_kernel_now_and_then(void)
{
    static char zeros[1 << 18];
    static int fd;
    fd = fd ? fd : open("/dev/zero", O_RDONLY);
    leaf();
    for (int i = 0; i < 10; i++)
        unknown_size = (size_t)read(fd, zeros, sizeof zeros);
}

static OWN_FRAME void reading(void)
{
    spin(call_kernel_now_and_then);
}

static OWN_FRAME void call_library(void)
{
    static char text[] = "x";
    for (int i = 0; i < 10000; i++) {
        keep(text);
        unknown_size = strlen(text);
    }
}

static OWN_FRAME void library(void)
{
    spin(call_library);
}

/* Gives khugepaged something to look at. */
static void hoarding(void)
{
    char *memory = malloc(64 << 20);
    memory[32 << 20] = 1;
    keep(memory);
    pause();
    free(memory);
}

/* Slowly enough that ksoftirqd need not help. With RPS, another CPU does the receiving. */
static void send_packets(void)
{
    static int fd;
    static char packet[60000];
    fd = fd ? fd : socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in discard = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}};
    long before = thread_cpu_us();
    sendto(fd, packet, sizeof packet, 0, (struct sockaddr *)&discard, sizeof discard);
    usleep((useconds_t)(6 * (thread_cpu_us() - before)));
}

static void sending(void)
{
    spin(send_packets);
}

static OWN_FRAME void *thread_main(void *unused)
{
    spin(leaf);
    return unused;
}

static OWN_FRAME void threaded(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, thread_main, NULL) == 0)
        pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {{"plain", plain},         {"sized", sized},     {"deep", deep},
                  {"signalled", signalled}, {"kernel", kernel},   {"library", library},
                  {"threaded", threaded},   {"reading", reading}, {"sending", sending},
                  {"hoarding", hoarding}};
    budget_ms = number_argument(argc, argv, 2, 1000);
    for (size_t i = 0; argc > 1 && i < sizeof shapes / sizeof *shapes; i++) {
        if (strcmp(argv[1], shapes[i].name) == 0) {
            shapes[i].run();
            return 0;
        }
    }
    return 2;
}
