#include "compat/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/hash.h"
#include "compat/text.h"

/* The rate limit. A "kind" is the messages of one call site that differ only in their words with
 * digits or slashes: numbers, paths and the names of profiles. Repeats may use only part of a
 * kind's lines and one kind only part of a site's, so that a flood of one message leaves room for
 * the others. */
enum {
    INTERVAL_SECONDS = 600,
    LINES_OF_KIND = 10,
    LINES_OF_KIND_WITH_REPEATS = 5,
    LINES_OF_SITE = 50,
    SLOTS = 1021,
};

struct counter {
    uint64_t key;
    int64_t interval;
    uint32_t lines;
};

/* Shared by all our processes. Their races can only let an extra line through. */
static struct limiter {
    struct counter sites[SLOTS], kinds[SLOTS], messages[SLOTS];
} * limiter;

static enum log_level shown_level;

void log_init(void)
{
    void *shared =
        mmap(NULL, sizeof *limiter, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    limiter = shared == MAP_FAILED ? NULL : shared;
}

void log_set_level(enum log_level level)
{
    shown_level = level;
}

bool log_shows(enum log_level level)
{
    return shown_level >= level;
}

/* The key's counter for this interval. A full table reuses a slot; that of the sites cannot fill.
 */
static struct counter *find_counter(struct counter *table, uint64_t key, int64_t interval)
{
    struct counter *counter = NULL;
    for (size_t probe = 0; probe < SLOTS; probe++) {
        counter = &table[(key % SLOTS + probe) % SLOTS];
        if (!counter->lines || counter->interval != interval)
            break;
        if (counter->key == key)
            return counter;
    }
    *counter = (struct counter){key, interval};
    return counter;
}

static uint64_t hash_fixed_words(uint64_t hash, const char *text)
{
    for (size_t length; *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, " ");
        if (strcspn(text, "0123456789/") >= length)
            hash = hash_mix(hash, hash_bytes(text, length));
    }
    return hash;
}

/* Whether the message may be printed. Sets `is_last` if it uses up a limit. */
static bool admit(const void *call_site, const char *message, bool *is_last)
{
    if (!limiter)
        return true;
    int64_t interval = monotonic_ns() / (INTERVAL_SECONDS * NS_PER_SECOND);
    uint64_t key = hash_mix(0, (uintptr_t)call_site);
    struct counter *site = find_counter(limiter->sites, key, interval);
    struct counter *kind = find_counter(limiter->kinds, hash_fixed_words(key, message), interval);
    struct counter *same = find_counter(
        limiter->messages, hash_mix(key, hash_bytes(message, strlen(message))), interval);
    uint32_t most = same->lines ? LINES_OF_KIND_WITH_REPEATS : LINES_OF_KIND;
    if (site->lines >= LINES_OF_SITE || kind->lines >= most)
        return false;
    site->lines++;
    kind->lines++;
    same->lines++;
    *is_last = site->lines == LINES_OF_SITE || kind->lines == most;
    return true;
}

__attribute__((format(printf, 3, 0))) static void
print_line(enum log_level level, const void *call_site, const char *format, va_list arguments)
{
    if (!log_shows(level))
        return;
    char message[1024];
    vsnprintf(message, sizeof message, format, arguments);
    bool is_last = false;
    if (level != LOG_DETAILS && !admit(call_site, message, &is_last))
        return;
    text_make_printable(message);
    char line[sizeof message + 128];
    /* On a terminal, replace the progress line. */
    snprintf(line, sizeof line, "%soldflame: %s%s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "",
             message, is_last ? " (no more of these for a while)" : "");
    write_all(STDERR_FILENO, line, strlen(line));
}

#define DEFINE_LOGGER(name, level)                                                                 \
    void name(const char *format, ...)                                                             \
    {                                                                                              \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        print_line(level, __builtin_return_address(0), format, arguments);                         \
        va_end(arguments);                                                                         \
    }

DEFINE_LOGGER(log_warning, LOG_WARNINGS)
DEFINE_LOGGER(log_note, LOG_NOTES)
DEFINE_LOGGER(log_detail, LOG_DETAILS)
