#include "agent/report/days.h"

#include "compat/file.h"
#include "export/formats/pprof.h"

/* Fewer windows are read more quickly than a summary is written. */
#define LEAST_NEWS_TO_SAVE 50

void day_open(struct day *day, int folder, int64_t time_ns)
{
    *day = (struct day){folder, time_ns / NS_PER_DAY};
    char name[ENTRY_NAME_SIZE];
    summary_name(time_ns, name);
    AUTO_CLOSE int fd = store_open_file(folder, name);
    AUTO_BUFFER struct buffer bytes = {0};
    if (fd >= 0 && read_all(fd, PPROF_MAX_SIZE, &bytes))
        summary_decode(bytes.data, bytes.size, &day->summary);
    day->saved_count = day->summary.windows.count;
}

const struct summary_window *day_take(struct day *day, const struct entry *entry)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct profile profile = {0};
    struct error error;
    if (!summary_find(&day->summary, entry) && store_read(day->folder, entry, &bytes) &&
        pprof_decode(bytes.data, bytes.size, &profile, &error))
        summary_add(&day->summary, entry, &profile);
    profile_free(&profile);
    const struct summary_window *window = summary_find(&day->summary, entry);
    return window && !window->is_left_out ? window : NULL;
}

void day_close(struct day *day)
{
    if (day->summary.windows.count >= day->saved_count + LEAST_NEWS_TO_SAVE) {
        char name[ENTRY_NAME_SIZE];
        summary_name(day->number * NS_PER_DAY, name);
        AUTO_BUFFER struct buffer bytes = {0};
        summary_encode(&day->summary, &bytes);
        write_file_atomically(day->folder, name, 0600, bytes.data, bytes.size);
    }
    summary_free(&day->summary);
}

void day_summarize(int folder, int64_t time_ns)
{
    entry_list entries = {0};
    store_list(folder, "", &entries);
    struct day day;
    day_open(&day, folder, time_ns);
    ARRAY_EACH (entry, entries)
        if (entry->time_ns / NS_PER_DAY == day.number)
            day_take(&day, entry);
    day_close(&day);
    ARRAY_FREE(entries);
}
