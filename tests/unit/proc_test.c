#include "tests/unit/unit.h"

#include <sys/sysmacros.h>

#include "compat/proc.h"

TEST(maps_keep_odd_paths_and_skip_bad_lines)
{
    char maps[] = "400000-401000 r-xp 00002000 fd:1a 77      /a b\\012c (deleted)\n"
                  "nonsense\n500000-400000 r-xp 0 0:0 0\n600000-601000 r\n"
                  "7f00-8000 rw-p 00000000 00:00 0 \n";
    char *text = maps;
    struct maps_line line;
    assert_true(proc_next_mapping(&text, &line));
    assert_true(line.is_executable && !line.is_writable);
    assert_int_equal(line.mapping.offset, 0x2000);
    assert_int_equal(line.mapping.device, makedev(0xfd, 0x1a));
    assert_int_equal(line.mapping.inode, 77);
    proc_strip_deleted((char *)line.mapping.path);
    assert_string_equal(line.mapping.path, "/a b\nc");
    assert_true(proc_next_mapping(&text, &line));
    assert_int_equal(line.mapping.start, 0x7f00);
    assert_string_equal(line.mapping.path, "");
    assert_false(proc_next_mapping(&text, &line));
}

TEST(cpu_lists_may_have_gaps)
{
    number_list cpus = {0};
    assert_true(parse_cpu_list("0-2,5,8-9\n", &cpus));
    const int expected[] = {0, 1, 2, 5, 8, 9};
    assert_int_equal(cpus.count, COUNT_OF(expected));
    assert_memory_equal(cpus.items, expected, sizeof expected);
    assert_false(parse_cpu_list("", &cpus) || parse_cpu_list("3-1", &cpus) ||
                 parse_cpu_list("0-99999999", &cpus));
    ARRAY_FREE(cpus);
}

TEST(a_cgroup_contains_those_below_it_in_its_own_hierarchy)
{
    const char *cgroups = "4:cpu,cpuacct:/web/a\n1:name=systemd:/db\n0::/all\n";
    assert_true(cgroups_contain(cgroups, "cpuacct", "/web"));
    assert_true(cgroups_contain(cgroups, "name=systemd", "/db"));
    assert_true(cgroups_contain(cgroups, "", "/all"));
    assert_true(cgroups_contain(cgroups, "cpu", "/"));
    assert_false(cgroups_contain(cgroups, "cpu", "/we"));
    assert_false(cgroups_contain(cgroups, "", "/db"));
    assert_false(cgroups_contain(cgroups, "memory", "/"));
}

RUN_TESTS(cmocka_unit_test(maps_keep_odd_paths_and_skip_bad_lines),
          cmocka_unit_test(cpu_lists_may_have_gaps),
          cmocka_unit_test(a_cgroup_contains_those_below_it_in_its_own_hierarchy))
