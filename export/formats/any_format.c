#include "export/formats/any_format.h"

#include "export/formats/jfr.h"
#include "export/formats/pprof.h"

#define BY_PPROF "convert it with go tool pprof -proto"
#define UNPACK "unpack it first"
#define OTHER_FILE "name a pprof, JFR or folded file"
#define START(bytes) bytes, sizeof(bytes) - 1

static const struct foreign_format {
    const char *start;
    size_t size;
    const char *name, *remedy;
} foreign_formats[] = {
    {START("\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"), "a gperftools CPU profile", BY_PPROF},
    {START("\0\0\0\0\3\0\0\0\0\0\0\0"), "a gperftools CPU profile", BY_PPROF},
    {START("heap profile:"), "a text heap profile of Go or gperftools", BY_PPROF},
    {START("heap_v2/"), "a jemalloc heap profile", "convert it with jeprof --collapsed"},
    {START("goroutine profile:"), "a text goroutine profile of Go", BY_PPROF},
    {START("threadcreate profile:"), "a text thread profile of Go", BY_PPROF},
    {START("--- mutex"), "a text mutex profile of Go", BY_PPROF},
    {START("--- contention"), "a text contention profile of Go or gperftools", BY_PPROF},
    {START("--- heapz"), "a text heap profile of gperftools", BY_PPROF},
    {START("--- threadz"), "a text thread profile of gperftools", BY_PPROF},
    {START("go 1."), "a Go execution trace", "convert it with go tool trace -pprof"},
    {START("PERFILE2"), "perf.data", "fold it with perf script and stackcollapse-perf.pl"},
    {START("gmon"), "a gprof profile", "read it with gprof"},
    {START("# callgrind"), "a callgrind profile", "read it with callgrind_annotate"},
    {START("JAVA PROFILE"), "a Java heap dump", OTHER_FILE},
    {START("\177ELF"), "an ELF program or core file", OTHER_FILE},
    {START("{\""), "JSON", OTHER_FILE},
    {START("{\n"), "JSON", OTHER_FILE},
    {START("<!"), "an HTML page", OTHER_FILE},
    {START("<html"), "an HTML page", OTHER_FILE},
    {START("<?xml"), "XML or SVG", OTHER_FILE},
    {START("\377\376"), "text in UTF-16", "save it as UTF-8"},
    {START("\376\377"), "text in UTF-16", "save it as UTF-8"},
    {START("PK\3\4"), "a zip archive", UNPACK},
    {START("\3757zXZ"), "packed with xz", UNPACK},
    {START("\050\265\057\375"), "packed with zstd", UNPACK},
    {START("BZh9"), "packed with bzip2", UNPACK},
};

static bool starts_with(const void *bytes, size_t size, const char *start, size_t length)
{
    return size >= length && memcmp(bytes, start, length) == 0;
}

/* A pprof has bytes below a tab in its very first fields. */
static bool is_text(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < MIN(size, 4 * KIB); i++)
        if (bytes[i] < '\t')
            return false;
    return size > 0;
}

bool profile_decode(const void *bytes, size_t size, struct profile *out, struct error *error)
{
    AUTO_BUFFER struct buffer plain = {0};
    if (!pprof_unpack(&bytes, &size, &plain, error))
        return false;
    if (starts_with(bytes, size, JFR_MAGIC, sizeof JFR_MAGIC))
        return jfr_decode(bytes, size, out, error);
    if (pprof_decode(bytes, size, out, error))
        return profile_prune(out, error);
    if (is_text(bytes, size) && folded_decode(bytes, size, out, error))
        return true;
    for (const struct foreign_format *format = foreign_formats;
         format < foreign_formats + COUNT_OF(foreign_formats); format++)
        if (starts_with(bytes, size, format->start, format->size))
            return FAIL(error, "it is %s, which oldflame does not read; %s", format->name,
                        format->remedy);
    return false;
}
