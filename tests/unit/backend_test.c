#include "tests/unit/unit.h"

#include "export/backends/backend.h"

static uint32_t destination_of(const char *text)
{
    struct backend backend;
    struct error error;
    if (!backend_parse(text, &backend, &error))
        fail_msg("%s: %s", text, error.text);
    uint32_t destination = backend.destination;
    backend_free(&backend);
    return destination;
}

TEST(a_queue_follows_the_destination_but_not_its_secrets)
{
    uint32_t first = destination_of("parca=https://a:1@h/x?k=1");
    assert_int_equal(destination_of(" Parca=https://a:2@h/x?k=2  Timeout=5s"), first);
    assert_int_not_equal(destination_of("parca=https://a:1@h/y?k=1"), first);
    assert_int_not_equal(destination_of("parca=https://a:1@h/x?k=1 tenant=t"), first);
    assert_int_equal(destination_of("dir=/my files/"), destination_of("dir=\"/my files\""));
}

TEST(mistakes_are_explained_without_secrets)
{
    static const char *const cases[][2] = {
        {"", "KIND=URL"},
        {"http://me:hush@h", "KIND=URL"},
        {"parca=me:hush@h:7070", "http://HOST"},
        {"parca", "http://HOST"},
        {"parca=http://h token=hush", "bearer-token-file"},
        {"parca=http://h method=PUT", "no setting 'method'"},
        {"dir=/x ca-file=y", "it takes name"},
        {"http=http://h header=hush", "Name: value"},
        {"http=http://h header=\"A: b\" hush", "stray text"},
        {"http=http://h tenant=a\r\nX: b", "one line"},
        {"http=http://h/{nme}", "{name}"},
        {"http=http://h/x method=PUT", "overwrite"},
        {"http=http://h timeout=soon", "30s"},
        {"http=http://h name=../x", "letters"},
        {"http=http://h key-file=k", "cert-file"},
        {"http=http://h proxy=me:hu/sh@hush@p insecure=1", "%2F"},
        {"http=http://h insecure=1", "yes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct backend backend;
        struct error error;
        assert_false(backend_parse(cases[i][0], &backend, &error));
        backend_free(&backend);
        assert_contains(error.text, cases[i][1]);
        AUTO_BUFFER struct buffer shown = {0};
        backend_redact(cases[i][0], &shown);
        assert_null(strstr(error.text, "hush"));
        assert_null(strstr(shown.data, "hush"));
    }
}

TEST(entry_names_are_a_stored_format)
{
    const char *name = "20231114T221320.123Z-60000ms-352441c2@web-1+2+1+0.v1.pb.gz";
    struct entry entry;
    assert_true(entry_parse(name, &entry));
    struct entry made = entry_for("abc", 3, 1700000000123456789, 60 * NS_PER_SECOND);
    assert_int_equal(entry.time_ns, made.time_ns);
    assert_int_equal(entry.duration_ns, made.duration_ns);
    assert_int_equal(entry.checksum, made.checksum);
    assert_string_equal(entry.backend, "web-1");
    assert_int_equal(entry.pieces_sent, 2);
    assert_false(entry_parse("20231114T221320.123Z-60000ms-352441c2.v2.pb.gz", &entry));
    assert_false(entry_parse("99991114T221320.123Z-60000ms-352441c2.v1.pb.gz", &entry));
}

RUN_TESTS(cmocka_unit_test(a_queue_follows_the_destination_but_not_its_secrets),
          cmocka_unit_test(mistakes_are_explained_without_secrets),
          cmocka_unit_test(entry_names_are_a_stored_format))
