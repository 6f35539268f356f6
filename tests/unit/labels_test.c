#include "tests/unit/unit.h"

#include <stdio.h>

#include "agent/metrics/metrics.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static bool set(struct label_settings *settings, const char *name, const char *text)
{
    const struct option_row *row = label_options.rows;
    while (strcmp(row->name, name) != 0)
        row++;
    struct error error;
    return row->parse(row, text, (char *)settings + row->offset, &error);
}

TEST(services_are_named_from_the_cgroup)
{
    static const char *const cases[][4] = {
        {"0::/system.slice/nginx.service\n", "nginx", "nginx.service", ""},
        {"4:cpu:/x.service\n1:name=systemd:/system.slice/a.b.service", "a.b", "a.b.service", ""},
        {"0::/system.slice/system-db.slice/db@14.service/sub\n", "db", "db@14.service", ""},
        {"0::/user.slice/user@1.service/app.slice/tab.scope\n", "java", "tab.scope", ""},
        {"0::/system.slice/docker-" ID ".scope\n", "0123456789ab", "", ID},
        {"3:cpu,cpuacct:/docker/" ID "\n", "0123456789ab", "", ID},
        {"0::/system.slice/containerd.service/pod1.slice:cri:" ID "\n", "0123456789ab", "", ID},
        {"0::/libpod-" ID ".scope/system.slice/httpd.service\n", "httpd", "httpd.service", ID},
        {"0::/docker/" ID "0\n", "java", "", ""},
        {"", "java", "", ""},
        {"\n:\nnonsense", "java", "", ""},
    };
    static const struct label_settings settings;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct process_facts facts = {"main", "/opt/java (deleted)", cases[i][0], ""};
        struct process_labels labels;
        labels_describe(&settings, &facts, &labels);
        assert_string_equal(labels.service_name, cases[i][1]);
        assert_string_equal(labels.unit, cases[i][2]);
        assert_string_equal(labels.container_id, cases[i][3]);
    }
}

TEST(a_rule_beats_the_variable_which_beats_the_unit)
{
    static struct label_settings settings;
    struct process_facts facts = {"kworker/3:1", "", "0::/a.service", "", 26};
    struct process_labels labels;
    labels_describe(&settings, &(struct process_facts){facts.comm, "", "", ""}, &labels);
    assert_string_equal(labels.service_name, "kworker");
    facts.otel_service_name = "cart";
    labels_describe(&settings, &facts, &labels);
    assert_string_equal(labels.service_name, "cart");
    assert_true(set(&settings, "service", "db = user:26"));
    labels_describe(&settings, &facts, &labels);
    assert_string_equal(labels.service_name, "db");
}

static bool matches(const char *rule)
{
    AUTO_FREE struct label_settings *settings = NEW(struct label_settings);
    assert_true(set(settings, "include", rule));
    struct process_facts facts = {"nightly-backup-", "/usr/bin/python3",
                                  "2:cpu:/\n0::/system.slice/jobs.service/x\n", "", 0};
    return labels_admit(settings, &facts);
}

TEST(rules_match_names_users_and_cgroups)
{
    static const char *const hits[] = {"python*",
                                       "nightly-backup-job",
                                       "name:/usr/bin/*",
                                       "USER:root",
                                       "cgroup:/system.slice/",
                                       "cgroup:jobs.service",
                                       "cgroup:/sys/fs/cgroup/system.slice"};
    static const char *const misses[] = {"python", "name:/opt/*", "user:1", "cgroup:/jobs.service",
                                         "cgroup:/system"};
    for (size_t i = 0; i < COUNT_OF(hits); i++)
        assert_true(matches(hits[i]));
    for (size_t i = 0; i < COUNT_OF(misses); i++)
        assert_false(matches(misses[i]));
}

TEST(rules_are_read_as_people_write_them)
{
    static const char *const hits[] = {"name:\"python3\"",
                                       "'name:python3'",
                                       "\"python3\"",
                                       "name : python3",
                                       "name:a,name:python3",
                                       "name:a, python3",
                                       "a,python3,",
                                       "name:a name:python3",
                                       "user:1, root",
                                       "python3;",
                                       "\"name:a\", \"name:python3\"",
                                       "name:\"a, b\",user:'root'",
                                       "python[2,3]",
                                       "user:1 cgroup:x"};
    static const char *const misses[] = {"name:\"a,python3\"", "name:'a python3'",
                                         "cgroup:a,python3"};
    for (size_t i = 0; i < COUNT_OF(hits); i++)
        assert_true(matches(hits[i]));
    for (size_t i = 0; i < COUNT_OF(misses); i++)
        assert_false(matches(misses[i]));
}

TEST(labels_are_read_as_people_write_them)
{
    static const char *const cases[][3] = {
        {"a=\"x\",b='y'", "x", "y"},   {"a = x , b = y;", "x", "y"},
        {"a=x b=y", "x", "y"},         {"a=x,z,b=it's", "x,z", "it's"},
        {"\"a=x\",\"b=y\"", "x", "y"}, {"a='c=d,e=f';b=C#", "c=d,e=f", "C#"},
        {"a=x y, b=c=d", "x y", "c=d"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE struct label_settings *settings = NEW(struct label_settings);
        assert_true(set(settings, "label", cases[i][0]));
        assert_int_equal(settings->label_count, 2);
        assert_string_equal(settings->labels[0].value, cases[i][1]);
        assert_string_equal(settings->labels[1].key, "b");
        assert_string_equal(settings->labels[1].value, cases[i][2]);
    }
}

TEST(senseless_labels_and_rules_are_refused)
{
    static const char *const cases[][2] = {
        {"label", "env"},     {"label", "env="},       {"label", "a-b=c"},
        {"label", "1a=c"},    {"label", "__name__=x"}, {"label", "pid=1"},
        {"exclude", "uid:0"}, {"exclude", "name:"},    {"exclude", "user:no such user"},
        {"service", "nginx"}};
    static struct label_settings settings;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_false(set(&settings, cases[i][0], cases[i][1]));
}

/* Sample N has N counts, and is of thread N in service N % 50. */
static void make_threads(struct profile *profile)
{
    profile->value_type_count = 1;
    for (int64_t i = 1; i <= 1000; i++) {
        char name[32];
        struct profile_label labels[] = {{.key = profile_string(profile, LABEL_SERVICE)},
                                         {.key = profile_string(profile, LABEL_THREAD)}};
        snprintf(name, sizeof name, "s%d", (int)i % 50);
        labels[0].text = profile_string(profile, name);
        snprintf(name, sizeof name, "t%d", (int)i);
        labels[1].text = profile_string(profile, name);
        profile_add_sample(profile, NULL, 0, profile_label_set(profile, labels, 2), &i);
    }
}

static const char *label_of(const struct profile *profile, size_t sample, const char *key)
{
    return profile_text(profile,
                        profile_label_text(profile, profile->samples.items[sample].label_set, key));
}

TEST(rare_combinations_keep_only_their_service)
{
    static struct label_settings settings = {.max_values = 900, .max_series = 100};
    assert_true(set(&settings, "label", "env=test") && set(&settings, "label", "env=prod"));
    struct profile profile = {0};
    make_threads(&profile);
    labels_finish(&settings, NULL, &profile);
    assert_int_equal(profile.label_sets.count, 100 + 50);
    assert_string_equal(label_of(&profile, 999, LABEL_THREAD), "t1000");
    assert_string_equal(label_of(&profile, 500, LABEL_THREAD), LABEL_OTHER);
    assert_string_equal(label_of(&profile, 500, LABEL_SERVICE), "s1");
    assert_string_equal(label_of(&profile, 500, "env"), "prod");
    profile_free(&profile);
}

TEST(agent_metrics_counts_every_sample_of_too_many_services)
{
    struct profile profile = {0};
    make_threads(&profile);
    struct window_metrics window;
    window_metrics_measure(&profile, &window);
    uint64_t total = 0;
    for (size_t i = 0; i < MAX_METRICS_SERVICES; i++)
        total += window.services[i].samples[FRAME_KIND_NONE];
    assert_int_equal(total, 500500);
    assert_string_equal(window.services[0].name, "s0");
    assert_string_equal(window.services[MAX_METRICS_SERVICES - 1].name, LABEL_OTHER);
    profile_free(&profile);
}

RUN_TESTS(cmocka_unit_test(services_are_named_from_the_cgroup),
          cmocka_unit_test(a_rule_beats_the_variable_which_beats_the_unit),
          cmocka_unit_test(rules_match_names_users_and_cgroups),
          cmocka_unit_test(rules_are_read_as_people_write_them),
          cmocka_unit_test(labels_are_read_as_people_write_them),
          cmocka_unit_test(senseless_labels_and_rules_are_refused),
          cmocka_unit_test(rare_combinations_keep_only_their_service),
          cmocka_unit_test(agent_metrics_counts_every_sample_of_too_many_services))
