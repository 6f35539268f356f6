#include "agent/symbolizer/fetcher.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/options/exit_status.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/log.h"
#include "export/backends/http.h"
#include "export/backends/url.h"

#define DOWNLOADED "%s.debug"
#define MISS "%s.absent"
#define ASK_AGAIN_AFTER (3600 * NS_PER_SECOND)
#define LONGEST_SILENCE (60 * NS_PER_SECOND)

enum answer {
    ANSWER_FILE,
    ANSWER_NO_FILE,
    ANSWER_NONE
};

struct fetcher {
    const struct symbolizer *symbolizer;
    struct http_client *client;
    bool is_down[MAX_LIST_ITEMS]; /* for each server; it is not asked again by this worker */
};

static void leave_mark(int folder_fd, const char *name)
{
    unlinkat(folder_fd, name, 0);
    AUTO_CLOSE int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    (void)fd;
}

void fetcher_want(const struct symbolizer *symbolizer, const char *build_id)
{
    if (symbolizer->wanted_fd < 0 || !*build_id)
        return;
    AUTO_FREE char *miss = format_string(MISS, build_id);
    AUTO_CLOSE int downloaded = fetcher_open_downloaded(symbolizer, build_id);
    struct stat status;
    bool is_known_miss = fstatat(symbolizer->cache.folder_fd, miss, &status, 0) == 0 &&
                         timespec_ns(status.st_mtim) >= symbolizer->misses_count_from &&
                         llabs(unix_ns() - timespec_ns(status.st_mtim)) < ASK_AGAIN_AFTER;
    if (downloaded < 0 && !is_known_miss)
        leave_mark(symbolizer->wanted_fd, build_id);
}

int fetcher_open_downloaded(const struct symbolizer *symbolizer, const char *build_id)
{
    AUTO_FREE char *name = format_string(DOWNLOADED, build_id);
    return cache_open_file(&symbolizer->cache, name);
}

static bool has_build_id(int fd, const char *build_id)
{
    AUTO_ELF_FILE struct elf_file file = {0};
    return elf_file_open_unmapped(&file, dup(fd)) && strcmp(file.build_id, build_id) == 0;
}

static enum answer download(const struct fetcher *fetcher, const char *server, const char *build_id,
                            int fd)
{
    AUTO_FREE char *path = format_string("buildid/%s/debuginfo", build_id);
    AUTO_FREE char *url = url_join(server, path);
    struct http_request request = {
        .method = "GET",
        .url = url,
        .anonymous = true,
        .download_fd = fd,
        .download_limit = (uint64_t)fetcher->symbolizer->settings->cache_size / 2 + 1,
    };
    AUTO_REPLY struct http_reply reply = {0};
    AUTO_BUFFER struct buffer shown = {0};
    struct error error;
    url_redact(url, &shown);
    bool has_reply = http_perform(fetcher->client, &request, &reply, &error);
    if (reply.too_large) {
        log_warning("%s is larger than half the cache; raise --symbol-cache-size", shown.data);
        return ANSWER_NO_FILE;
    }
    if (has_reply && reply.status == 404)
        return ANSWER_NO_FILE;
    if (has_reply && reply.status == 200) {
        if (has_build_id(fd, build_id))
            return ANSWER_FILE;
        log_warning("%s is not the file with that build id; check --debuginfod", shown.data);
        return ANSWER_NO_FILE;
    }
    if (has_reply)
        error_set(&error, "HTTP status %ld; check --debuginfod", reply.status);
    log_warning("cannot download %s: %s", shown.data, error.text);
    return ANSWER_NONE;
}

static void fetch(struct fetcher *fetcher, const char *build_id)
{
    const struct symbolizer *symbolizer = fetcher->symbolizer;
    const struct text_list *servers = &symbolizer->settings->debuginfod_urls;
    AUTO_FREE char *name = format_string(DOWNLOADED, build_id);
    size_t misses = 0;
    for (size_t i = 0; i < servers->count; i++) {
        struct atomic_file file;
        if (fetcher->is_down[i] || !atomic_file_begin(&file, symbolizer->cache.folder_fd, 0600))
            continue;
        enum answer answer = download(fetcher, servers->items[i], build_id, file.fd);
        if (answer == ANSWER_FILE) {
            atomic_file_commit(&file, name);
            cache_trim(&symbolizer->cache, symbolizer->settings->cache_size);
            return;
        }
        atomic_file_abandon(&file);
        fetcher->is_down[i] = answer == ANSWER_NONE;
        misses += answer == ANSWER_NO_FILE;
    }
    AUTO_FREE char *miss = format_string(MISS, build_id);
    if (misses == servers->count)
        leave_mark(symbolizer->cache.folder_fd, miss);
}

static const char *next_wanted(DIR *listing)
{
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (is_build_id(entry->d_name))
            return entry->d_name;
    return NULL;
}

static int fetch_all(void *context)
{
    const struct symbolizer *symbolizer = context;
    const struct http_options options = {.timeout = LONGEST_SILENCE};
    struct fetcher fetcher = {symbolizer, http_open(&options)};
    DIR *listing = list_folder(symbolizer->wanted_fd);
    /* After an outage, the next window that lacks the file asks for it again. */
    for (const char *build_id; (build_id = next_wanted(listing));)
        if (unlinkat(symbolizer->wanted_fd, build_id, 0) == 0)
            fetch(&fetcher, build_id);
    return memchr(fetcher.is_down, true, sizeof fetcher.is_down) ? STATUS_FAILED : STATUS_DONE;
}

bool fetcher_has_work(const struct symbolizer *symbolizer)
{
    DIR *listing = symbolizer->wanted_fd < 0 ? NULL : list_folder(symbolizer->wanted_fd);
    bool has_work = next_wanted(listing);
    if (listing)
        closedir(listing);
    return has_work;
}

pid_t symbolizer_start_fetcher(struct symbolizer *symbolizer)
{
    if (!fetcher_has_work(symbolizer))
        return 0;
    int fds[SYMBOLIZER_MAX_DESCRIPTORS];
    const struct worker_job job = {.title = "oldflame-fetch",
                                   .kind = WORKER_NETWORK,
                                   .user = &symbolizer->state->user,
                                   .fds = fds,
                                   .fd_count =
                                       symbolizer_descriptors(symbolizer, fds, COUNT_OF(fds)),
                                   .urls = symbolizer->settings->debuginfod_urls.items,
                                   .url_count = symbolizer->settings->debuginfod_urls.count,
                                   .run = fetch_all};
    pid_t child = worker_start(&job, symbolizer);
    return MAX(child, 0);
}
