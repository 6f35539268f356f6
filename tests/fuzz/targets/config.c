/* The config file, and the values that come only as flags or variables. */
#include "agent/settings/settings.h"
#include "agent/settings/table.h"
#include "export/backends/backend.h"
#include "tests/fuzz/scratch.h"

enum mode {
    FILE_OF_RUN,
    FILE_OF_RECORD,
    TIMES,
    OTEL_VARIABLES,
    MODE_COUNT
};

static bool read_config(unsigned command, struct cursor text)
{
    write_in(scratch_folder("."), "config", text);
    struct given path = {table_find("config"), FROM_FLAG, (char *)scratch_path("config"), "-c"};
    struct flags flags = {{&path, 1}, (char *[]){NULL}};
    struct error error;
    struct settings *settings = settings_read(command, &flags, &error);
    if (!settings)
        return false;
    AUTO_BUFFER struct buffer printed = {0};
    settings_print(settings, &printed);
    settings_destroy(settings);
    return true;
}

static bool read_times(struct cursor *input)
{
    const char *since = next_text(input), *until = next_text(input);
    struct time_range range;
    struct error error;
    return time_range_parse(since, *until ? until : NULL, 1700000000 * NS_PER_SECOND, &range,
                            &error);
}

static bool read_variables(struct cursor *input)
{
    static const char *const names[] = {"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_HEADERS",
                                        "OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_RESOURCE_ATTRIBUTES"};
    /* setenv would keep every value for good. */
    char *lines[COUNT_OF(names) + 1] = {NULL};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        lines[i] = format_string("%s=%s", names[i], next_text(input));
    char **usual = environ;
    environ = lines;
    struct backend backend;
    struct error error;
    bool is_sound = backend_parse("otlp", &backend, &error) && backend.headers.count;
    backend_free(&backend);
    environ = usual;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        free(lines[i]);
    return is_sound;
}

static bool run(uint8_t mode, struct cursor *input)
{
    switch (mode % MODE_COUNT) {
    case TIMES:
        return read_times(input);
    case OTEL_VARIABLES:
        return read_variables(input);
    default:
        return read_config(mode % MODE_COUNT == FILE_OF_RUN ? FOR_RUN : FOR_RECORD,
                           next_part(input));
    }
}

/* One for each option that has a default or a choice to show. */
static void add_seeds_from_table(seed_list *seeds)
{
    TABLE_EACH (section, row) {
        const char *value = row->choices ? row->choices[0] : row->fallback;
        if (!value || option_is_only_flag(row))
            continue;
        AUTO_FREE char *line = format_string("%s = %s\n", row->name, value);
        seed_begin(seeds, FILE_OF_RUN);
        seed_text(seeds, line);
    }
}

static void add_seeds(seed_list *seeds)
{
    static const struct {
        enum mode mode;
        const char *parts[4];
    } examples[] = {
        {FILE_OF_RUN,
         {"\xef\xbb\xbf# a comment\r\nduration\xc2\xa0= 1m30s # more\nevery = 1.5h\n"
          "frequency = 19\nverbose = yes\nlabel = \"zone=a #1\"\nservice = db=user:0\n"
          "exclude = cgroup:*.timer\ninclude = name:java\ndebug-dir = .\nmax-cpu = 1%\n"}},
        {FILE_OF_RECORD,
         {"pid = 1,2\nrandom-delay = 5s\ndeadline = 2m\nstack_size = 16K\n"
          "debuginfod = http://localhost/\n"}},
        {FILE_OF_RUN,
         {"backend = pyroscope=https://a:secret@localhost/?q=1 tenant=t timeout=2s insecure=yes\n"
          "backend = http=http://localhost/{host}/{date}/{label:x}/{name} method=PUT name=web\n"
          "backend = parca=http://localhost header=\"X-Key: secret\" cert-file=c key-file=k\n"
          "backend = otlp=http://localhost compression=none\nbackend = dir=/var/profiles\n"}},
        {TIMES, {"2023-11-14 10:00:30+01:00", "15m"}},
        {TIMES, {"09:30", "now"}},
        {OTEL_VARIABLES,
         {"http://localhost:4318/?a", "key=a%20b, other = c", "500", "zone=%C3%A9"}},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        seed_begin(seeds, examples[i].mode);
        for (size_t part = 0; part < COUNT_OF(examples->parts) && examples[i].parts[part]; part++)
            seed_text(seeds, examples[i].parts[part]);
    }
    add_seeds_from_table(seeds);
}

const struct fuzz_target config_target = {"config", add_seeds, run};
