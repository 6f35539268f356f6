/* The text of /proc and /sys, much of which a process chooses. */
#include "agent/labels/labels.h"
#include "compat/proc.h"
#include "compat/text.h"
#include "symbolize/kallsyms.h"
#include "tests/fuzz/scratch.h"

static bool parse_maps(struct cursor *input)
{
    struct maps_line line;
    bool has_file = false;
    for (char *text = next_text(input); proc_next_mapping(&text, &line);) {
        REQUIRE(line.mapping.start < line.mapping.end);
        proc_strip_deleted((char *)line.mapping.path);
        has_file |= line.mapping.inode != 0;
    }
    return has_file;
}

static bool parse_stat(struct cursor *input)
{
    scratch_folder("1");
    scratch_folder("1/task");
    write_in(scratch_folder("1/task/1"), "stat", next_part(input));
    struct task_stat stat;
    return proc_read_stat(scratch_folder("."), 1, &stat) && stat.started_at;
}

static bool parse_cpus(struct cursor *input)
{
    number_list cpus = {0};
    bool is_sound = parse_cpu_list(next_text(input), &cpus);
    ARRAY_FREE(cpus);
    return is_sound;
}

static bool parse_cgroups(struct cursor *input)
{
    static const struct label_settings settings = {
        .excluded = {{{MATCH_CGROUP, "/sys/fs/cgroup/user.slice/"},
                      {MATCH_CGROUP, "*.timer"},
                      {MATCH_NAME, "a-name-longer-than-fifteen"}},
                     3}};
    struct process_facts facts = {.cgroup = next_text(input)};
    facts.comm = next_text(input);
    facts.executable = next_text(input);
    facts.otel_service_name = next_text(input);
    struct process_labels labels;
    labels_describe(&settings, &facts, &labels);
    REQUIRE(text_is_utf8(labels.service_name) && text_is_utf8(labels.unit));
    return labels_admit(&settings, &facts) && cgroups_contain(facts.cgroup, "", "/system.slice");
}

static bool parse_kallsyms(struct cursor *input)
{
    char *kallsyms = next_text(input), *modules = next_text(input);
    AUTO_FREE char *copy = copy_string(modules);
    AUTO_SYMBOL_LIST struct symbol_list list = {0};
    AUTO_TABLE_BUILDER struct table_builder builder = {0};
    kallsyms_hash_modules(copy);
    kallsyms_parse(kallsyms, modules, &list);
    symbol_list_tabulate(&list, &builder);
    return builder.pieces.count > 0;
}

static const struct {
    bool (*parse)(struct cursor *input);
    const char *seed[4];
} files[] = {
    {parse_maps,
     {"00400000-00452000 r-xp 00001000 08:02 173521     /usr/bin/a\\012b (deleted)\n"
      "7ffc0000-7ffc2000 rw-p 00000000 00:00 0          [stack]\n"}},
    {parse_stat, {"1 (a) b) S 7 1 1 0 -1 4194560 9 8 7 6 5 4 3 2 20 0 1 0 12345 1000 100\n"}},
    {parse_cpus, {"0-3,8,10-11\n"}},
    {parse_cgroups,
     {"3:cpu,perf_event:/a\n1:name=systemd:/system.slice/web@1.service\n0::/system.slice/b.scope\n",
      "kworker/3:1", "/usr/bin/web (deleted)"}},
    {parse_cgroups,
     {"0::/system.slice/docker-0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
      ".scope\n",
      "java", "", "shop"}},
    {parse_kallsyms,
     {"ffffffff81000000 T _stext\nffffffff81000010 t __alias\nffffffff81000010 T read\n"
      "ffffffff81000100 D data\nffffffffc0000000 t probe\t[disk]\nffffffffc1000000 t p\t[bpf]\n",
      "disk 16384 1 - Live 0xffffffffc0000000\n"}},
};

static bool run(uint8_t mode, struct cursor *input)
{
    return files[mode % COUNT_OF(files)].parse(input);
}

static void add_seeds(seed_list *seeds)
{
    for (size_t mode = 0; mode < COUNT_OF(files); mode++) {
        seed_begin(seeds, (uint8_t)mode);
        for (size_t i = 0; i < COUNT_OF(files->seed) && files[mode].seed[i]; i++)
            seed_text(seeds, files[mode].seed[i]);
    }
}

const struct fuzz_target proc_files_target = {"proc_files", add_seeds, run};
