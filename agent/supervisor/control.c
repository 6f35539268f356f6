#include "agent/supervisor/control.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "compat/channel.h"
#include "compat/log.h"

#define MAX_CLIENTS 16
#define ANSWER_TIME (5 * NS_PER_SECOND)
#define STORING_TIME (40 * NS_PER_SECOND)

struct control_client {
    struct control *control;
    int fd;
    bool has_asked, is_waiting;
};

/* By way of the descriptor, since a path may be longer than a socket's address. */
static struct sockaddr_un address_in(int folder, const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%.64s", folder, name);
    return address;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static struct ucred peer_of(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

static void drop(struct control_client *client)
{
    struct control *control = client->control;
    size_t left = 0;
    ARRAY_EACH (other, control->clients)
        if (*other != client)
            control->clients.items[left++] = *other;
    control->clients.count = left;
    loop_forget(control->loop, client);
    close(client->fd);
    free(client);
}

static void on_request(void *context)
{
    struct control_client *client = context;
    char byte;
    if (client->has_asked || read(client->fd, &byte, 1) != 1)
        drop(client);
    else
        client->has_asked = client->control->wants_cut = true;
}

static void on_connection(void *context)
{
    struct control *control = context;
    AUTO_CLOSE int fd = accept4(control->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        control_close(control,
                      NULL); /* or it would stay readable; the next window opens it again */
        return;
    }
    struct agent_status status;
    memset(&status, 0, sizeof status);
    status.version = AGENT_STATUS_VERSION;
    control->describe(control->context, &status);
    uid_t user = peer_of(fd).uid;
    if ((user && user != geteuid()) || !channel_send(fd, &status, sizeof status, -1))
        return;
    if (control->clients.count == MAX_CLIENTS)
        drop(control->clients.items[0]);
    struct control_client *client = NEW(struct control_client);
    *client = (struct control_client){control, take_fd(&fd)};
    ARRAY_PUSH(control->clients, client);
    loop_watch(control->loop, client->fd, on_request, client);
}

static ino_t inode_at(const struct state *state, const char *name)
{
    struct stat status;
    return fstatat(state->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_ino : 0;
}

void control_listen(struct control *control, const struct state *state, const char *name)
{
    if (control->fd >= 0 && inode_at(state, name) == control->inode)
        return;
    control_close(control, state);
    struct sockaddr_un address = address_in(state->fd, name);
    AUTO_CLOSE int fd = new_socket();
    unlinkat(state->fd, name, 0);
    mode_t mask = umask(0177);
    bool is_bound = bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    umask(mask);
    if (!is_bound || listen(fd, MAX_CLIENTS) != 0)
        return;
    control->fd = take_fd(&fd);
    control->name = copy_string(name);
    control->inode = inode_at(state, name);
    loop_watch(control->loop, control->fd, on_connection, control);
}

void control_close(struct control *control, const struct state *state)
{
    if (control->name && state && inode_at(state, control->name) == control->inode)
        unlinkat(state->fd, control->name, 0);
    while (control->clients.count)
        drop(control->clients.items[0]);
    ARRAY_FREE(control->clients);
    loop_forget(control->loop, control);
    close_fd(&control->fd);
    free(control->name);
    control->name = NULL;
}

void control_take_requests(struct control *control)
{
    control->wants_cut = false;
    ARRAY_EACH (client, control->clients)
        (*client)->is_waiting = (*client)->has_asked;
}

void control_release(struct control *control)
{
    for (size_t i = control->clients.count; i-- > 0;)
        if (control->clients.items[i]->is_waiting)
            drop(control->clients.items[i]);
}

bool control_find_agents(const char *state_dir, running_agents *agents)
{
    DIR *listing = opendir(state_dir);
    if (!listing)
        return false;
    for (const struct dirent *file; (file = readdir(listing));) {
        struct sockaddr_un address = address_in(dirfd(listing), file->d_name);
        struct stat status;
        if (fnmatch("run-*" CONTROL_ENDING, file->d_name, 0) != 0 ||
            fstatat(dirfd(listing), file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISSOCK(status.st_mode))
            continue;
        AUTO_CLOSE int fd = new_socket();
        if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
            continue;
        struct running_agent agent = {0};
        ssize_t size = channel_wait(fd, monotonic_ns() + ANSWER_TIME)
                           ? channel_receive(fd, &agent.status, sizeof agent.status, NULL)
                           : 0;
        /* It has ended with our connection still in its queue. */
        if (size < 0 && errno == ECONNRESET)
            continue;
        agent.fd = take_fd(&fd);
        agent.has_answered = size == sizeof agent.status &&
                             agent.status.version == AGENT_STATUS_VERSION &&
                             agent.status.backend_count <= MAX_BACKENDS;
        if (!agent.has_answered)
            agent.status = (struct agent_status){0};
        agent.status.pid = peer_of(agent.fd).pid;
        ARRAY_PUSH(*agents, agent);
    }
    closedir(listing);
    return true;
}

void control_free_agents(running_agents *agents)
{
    ARRAY_EACH (agent, *agents)
        close(agent->fd);
    ARRAY_FREE(*agents);
}

void control_have_windows_stored(const char *state_dir, int64_t until)
{
    running_agents agents = {0};
    control_find_agents(state_dir, &agents);
    ARRAY_EACH (agent, agents)
        if (!agent->has_answered ||
            (agent->status.keeps_history && agent->status.window_began < until &&
             channel_send(agent->fd, "", 1, -1) &&
             !channel_wait(agent->fd, monotonic_ns() + STORING_TIME)))
            log_warning("the newest samples are missing, as the agent (process %d) did not store "
                        "them in time; see oldflame status",
                        agent->status.pid);
    control_free_agents(&agents);
}
