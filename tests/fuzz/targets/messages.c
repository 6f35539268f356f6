/* What a worker, which may have been taken over, says to the processes that keep privilege. */
#include <elf.h>
#include <sys/socket.h>

#include "agent/metrics/metrics.h"
#include "agent/privilege/opener.h"
#include "agent/shipping/outbox_parts.h"
#include "compat/channel.h"
#include "compat/text.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/stand_ins.h"

/* Above pid_max, so that no real process is ever read. */
#define TASK 5000000
#define TASK_FOLDER "proc/5000000"
#define DEBUG_FOLDER "/debug"
#define PROGRAM ELFMAG "\2\1\1"

enum {
    IS_REPORT = 1
};

static void write_text(const char *folder, const char *name, const char *text)
{
    write_in(scratch_folder(folder), name, cursor_over(text, strlen(text)));
}

static int make_host(void)
{
    static bool is_made;
    int proc_fd = scratch_folder("proc");
    if (is_made)
        return proc_fd;
    is_made = true;
    write_text(SCRATCH_ROOT, "program", PROGRAM);
    write_text(SCRATCH_ROOT DEBUG_FOLDER, "program", PROGRAM);
    write_text(SCRATCH_ROOT DEBUG_FOLDER, "secret", "a secret");
    write_text(TASK_FOLDER, "maps", "1000-2000 r-xp 00000000 08:01 7 /program\n");
    write_text(TASK_FOLDER, "status", "Name:\tx\nTgid:\t5000000\nUid:\t0\t0\t0\t0\n");
    write_text(TASK_FOLDER, "environ", "PASSWORD=a secret");
    scratch_folder(TASK_FOLDER "/root");
    scratch_folder(TASK_FOLDER "/task");
    write_text(TASK_FOLDER "/task/5000000", "stat",
               "5000000 (x) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 5 0 0\n");
    return proc_fd;
}

static bool read_answer(int channel)
{
    static struct {
        struct reply reply;
        char body[MAX_READ_SIZE];
    } answer;
    AUTO_CLOSE int fd = -1;
    ssize_t size = channel_receive(channel, &answer, sizeof answer, &fd);
    char start[16] = "";
    if (fd >= 0 && pread(fd, start, sizeof start - 1, 0) > 0)
        REQUIRE(!strstr(start, "a secret"));
    REQUIRE(size <= 0 || !memmem(&answer, (size_t)size, "a secret", strlen("a secret")));
    return size > 0 && answer.reply.cause == 0;
}

static bool ask_opener(struct cursor message)
{
    const struct text_list folders = {{DEBUG_FOLDER}, 1};
    const struct opener_rights rights = {make_host(), &folders, {geteuid(), getegid()}, true};
    struct request request;
    size_t size = MIN(message.left, sizeof request);
    memcpy(memset(&request, 0, sizeof request), message.at, size);
    request.tid = TASK + (request.tid & 1);
    int ends[2];
    REQUIRE(channel_create(ends));
    AUTO_CLOSE int ours = ends[0];
    channel_send(ours, &request, size, -1);
    shutdown(ours, SHUT_WR);
    opener_serve(ends[1], &rights);
    close(ends[1]);
    return read_answer(ours);
}

static bool tell_supervisor(struct cursor *input)
{
    static struct window_metrics window;
    struct tally tally;
    next_struct(input, &tally, sizeof tally);
    next_struct(input, &window, sizeof window);
    struct state state = {.fd = scratch_folder("state")};
    struct shipping_counts counts = {0};
    struct outbox outbox = {.counts = &counts};
    struct error error;
    struct agent_metrics *agent_metrics = agent_metrics_create(
        &(struct metrics_settings){scratch_path("state/metrics.prom")}, &state, &outbox, &error);
    agent_metrics_add_window(agent_metrics, &tally, &window);
    agent_metrics_write(agent_metrics, 0);
    agent_metrics_destroy(agent_metrics);
    AUTO_BUFFER struct buffer text = {0};
    REQUIRE(read_file(state.fd, "metrics.prom", MIB, &text));
    empty_folder(state.fd);
    /* No name can add a line of its own. */
    for (const char *line = text.data; *line; line = strchrnul(line, '\n') + 1)
        REQUIRE(text_after(line, "# ") || text_after(line, "oldflame_"));
    REQUIRE(text_is_utf8(text.data));
    return strstr(text.data, "shop");
}

static bool run(uint8_t mode, struct cursor *input)
{
    return mode & IS_REPORT ? tell_supervisor(input) : ask_opener(next_part(input));
}

static void add_seeds(seed_list *seeds)
{
    static const struct request requests[] = {
        {.kind = REQUEST_MAPS},
        {.kind = REQUEST_NAME},
        {.kind = REQUEST_FACTS},
        {.kind = REQUEST_MAPPED, .file = {0x1000, 0x2000, .mapped_at = NEVER}, .path = "/program"},
        {.kind = REQUEST_NEAR, .path = DEBUG_FOLDER "/../program"},
        {.kind = REQUEST_HOST, .path = DEBUG_FOLDER "/program"},
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        seed_begin(seeds, 0);
        seed_part(seeds, &requests[i], offsetof(struct request, path) + 32);
    }
    seed_begin(seeds, IS_REPORT);
    seed_part(seeds, &(struct tally){.kept = 9, .whole = 8}, sizeof(struct tally));
    seed_part(seeds, &(struct service_samples){"shop", {9}}, sizeof(struct service_samples));
}

const struct fuzz_target messages_target = {"messages", add_seeds, run};
