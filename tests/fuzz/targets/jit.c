/* A perf map or a jitdump, which grows, and is then written afresh. */
#include "compat/file.h"
#include "runtimes/jit/source.h"
#include "tests/fuzz/scratch.h"

enum {
    IS_DUMP = 1,
    IS_REWRITTEN = 2,
    HAS_LONG_LINE = 4, /* longer than the reader's buffer, which no input is */
    LONG_LINE_SIZE = 70000,
};

static bool name_all(struct jit_source *source, struct cursor addresses, struct frame_names *names)
{
    bool has_name = false;
    uint32_t function;
    while (addresses.left >= sizeof(uint64_t)) {
        if (jit_source_name(source, cursor_u64(&addresses), names, &function)) {
            REQUIRE(function < names->functions.count);
            has_name = true;
        }
    }
    return has_name;
}

static bool run(uint8_t mode, struct cursor *input)
{
    static const char filler[LONG_LINE_SIZE];
    struct jit_pool pool;
    jit_pool_init(&pool);
    struct jit_source source = {open_anonymous_file(), .is_dump = mode & IS_DUMP,
                                .ranges.pool = &pool};
    struct frame_names names = {0};
    struct cursor addresses = next_part(input);
    bool has_name = false;
    for (int round = 0; round < 3 && input->left; round++) {
        struct cursor more = next_part(input);
        if (round == 2 && mode & IS_REWRITTEN)
            REQUIRE(ftruncate(source.fd, 0) == 0 && lseek(source.fd, 0, SEEK_SET) == 0);
        write_all(source.fd, more.at, more.left);
        if (round == 0 && mode & HAS_LONG_LINE)
            write_all(source.fd, filler, sizeof filler);
        jit_source_read(&source);
        has_name |= name_all(&source, addresses, &names);
        frame_names_free(&names);
    }
    jit_source_reset(&source);
    close(source.fd);
    return has_name;
}

static void add_seeds(seed_list *seeds)
{
    static const uint64_t addresses[] = {0x1000, 0x1010, 0x1090, 0x2008};
    for (int mode = 0; mode <= (IS_REWRITTEN | HAS_LONG_LINE); mode += IS_REWRITTEN) {
        seed_begin(seeds, mode);
        seed_part(seeds, addresses, sizeof addresses);
        seed_text(seeds, "1000 100 JS:*total /srv/cart.js:10:2\n0x1008 0x10 py::f");
        seed_text(seeds, "oo:/a.py\n2000\t10 LazyCompile:~ node:x:1\n");
        seed_text(seeds, "1080 2000 Ljava/lang/String;::hashCode\n");
    }
    static const struct {
        uint32_t magic, version, size, rest[7];
    } header = {0x4a695444, 1, sizeof header};
    static const struct {
        uint32_t kind, size;
        uint64_t time, task, vma, start, code_size, serial;
        char name[8];
    } load = {0, sizeof load, .start = 0x1000, .code_size = 0x100, .name = "loaded"};
    static const struct {
        uint32_t kind, size;
        uint64_t time, task, vma, from, start, code_size, serial;
    } move = {1, sizeof move, .from = 0x1000, .start = 0x2000, .code_size = 0x100};
    seed_begin(seeds, IS_DUMP);
    seed_part(seeds, addresses, sizeof addresses);
    seed_part(seeds, &header, sizeof header);
    seed_part(seeds, &load, sizeof load);
    seed_part(seeds, &move, sizeof move);
}

const struct fuzz_target jit_target = {"jit", add_seeds, run};
