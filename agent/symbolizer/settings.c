#include "agent/symbolizer/settings.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "compat/clock.h"
#include "compat/memory.h"
#include "export/backends/url.h"

#define FIELD(name) offsetof(struct symbolizer_settings, name)
#define FOR_SYMBOLIZER (FOR_CAPTURES | FOR_SYMBOLIZE)

static bool parse_folder(const struct option_row *row, const char *text, void *field,
                         struct error *error)
{
    char path[PATH_MAX];
    struct stat status;
    if (!realpath(text, path) || stat(path, &status) != 0)
        return FAIL(error, "cannot use '%s': %s; name a folder of debug files", text,
                    strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return FAIL(error, "'%s' is not a folder; name the folder that holds it", text);
    return parse_text_list(row, copy_string(path), field, error);
}

static bool parse_url(const struct option_row *row, const char *text, void *field,
                      struct error *error)
{
    if (strpbrk(text, " \t") || strstr(text, ",http") || strstr(text, ";http"))
        return FAIL(error, "that is not one URL; give each server a line or a flag of its own");
    if (!is_http_url(text) || !url_has_sound_port(text))
        return FAIL(error,
                    "that is not a server's URL; write http://HOST[:PORT] or https://HOST[:PORT]");
    return parse_text_list(row, text, field, error);
}

static const struct option_row rows[] = {
    {.name = "symbolize",
     .value_name = "WHERE",
     .fallback = "auto",
     .commands = FOR_CAPTURES,
     .parse = parse_choice,
     .offset = FIELD(mode),
     .choices = (const char *const[]){"auto", "local", "remote", NULL},
     .help = "name frames here (local), later (remote), or here as far as possible"},
    {.name = "upload-symbols",
     .commands = FOR_CAPTURES,
     .parse = parse_switch,
     .offset = FIELD(upload_symbols),
     .help = "send the symbols of files with unnamed frames to the backends"},
    {.name = "upload-code",
     .commands = FOR_CAPTURES,
     .parse = parse_switch,
     .offset = FIELD(upload_code),
     .help = "let uploaded symbol files hold the program's code and data too"},
    {.name = "debug-dir",
     .value_name = "DIR",
     .commands = FOR_SYMBOLIZER | FOR_TOP,
     .repeats = OPTION_MERGED,
     .parse = parse_folder,
     .offset = FIELD(debug_folders),
     .help = "look for debug files here as well as in /usr/lib/debug"},
    {.name = "debuginfod",
     .value_name = "URL",
     .commands = FOR_SYMBOLIZER,
     .repeats = OPTION_LIST,
     .parse = parse_url,
     .offset = FIELD(debuginfod_urls),
     .redact = url_redact,
     .help = "download missing debug files from this server"},
    {.name = "symbolize-memory",
     .value_name = "SIZE",
     .fallback = "256M",
     .commands = FOR_SYMBOLIZER,
     .parse = parse_size,
     .offset = FIELD(memory_cap),
     .least = 16 * MIB,
     .most = 1024 * (1024 * MIB),
     .help = "memory cap while a file's symbols are read"},
    {.name = "symbolize-time",
     .value_name = "TIME",
     .fallback = "20s",
     .commands = FOR_SYMBOLIZER,
     .parse = parse_duration,
     .offset = FIELD(time_per_file),
     .least = NS_PER_MS,
     .most = 3600 * NS_PER_SECOND,
     .help = "longest that one file's symbols, or its lines, are read for a profile"},
    {.name = "symbol-cache-size",
     .value_name = "SIZE",
     .fallback = "512M",
     .commands = FOR_SYMBOLIZER,
     .parse = parse_disk_size,
     .offset = FIELD(cache_size),
     .most = 1024 * (1024 * MIB),
     .help = "disk space for cached names and downloaded debug files"},
};

static bool finish(void *untyped, struct error *error)
{
    const struct symbolizer_settings *settings = untyped;
    if (settings->upload_code && !settings->upload_symbols)
        return FAIL(error, "--upload-code does nothing alone; add --upload-symbols");
    return true;
}

const struct option_group symbolizer_options = {"Names", rows, COUNT_OF(rows), finish};
