/* Replays images of a real Python and a real JVM through the runtimes. */
#include "runtimes/runtimes.h"

#include <stdio.h>

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/text.h"
#include "runtimes/cpython/cpython.h"
#include "tests/unit/process_image.h"
#include "tests/unit/unit.h"

#define WHOLE_COPY (64 * KIB - 8)

static const char python_command[] = "exec ${TEST_PYTHON:-/usr/bin/python3} -S -c 'import os\n"
                                     "def pause(): os.write(1, b\"!\"); os.read(0, 1)\n"
                                     "def key(item): pause()\n"
                                     "def first():\n"
                                     "    sorted([0], key=key)\n"
                                     "def other_key(item): pause()\n"
                                     "def second(): sorted([0], key=other_key)\n"
                                     "first()\n"
                                     "second()'";

#define FIRST_PAUSE " pause:2 key:3 first:5 <module>:8 "
#define SECOND_PAUSE " pause:2 other_key:6 second:7 <module>:9 "

static const char java_source[] =
    "class Replay {\n"
    "    static int inner() throws Exception { System.out.print('!'); System.out.flush();\n"
    "        return System.in.read(); }\n"
    "    static int middle() throws Exception { return inner() + 1; }\n"
    "    static int outer() throws Exception { return middle() + 1; }\n"
    "    public static void main(String[] none) throws Exception { outer(); }\n"
    "}\n";

#define JAVA_CHAIN " Replay.inner:3 Replay.middle:4 Replay.outer:5 Replay.main:6 call_stub:0 "

static struct process_image python[2], interpreted_java, compiled_java;
static const char *python_obstacle, *java_obstacle;

#define SKIP_FOR(obstacle)                                                                         \
    do {                                                                                           \
        if (obstacle) {                                                                            \
            print_message("skipped: %s\n", obstacle);                                              \
            skip();                                                                                \
        }                                                                                          \
    } while (0)

struct replay {
    const struct process_image *memory; /* what reads find */
    const struct process_image *sampled;
    size_t reads, failing_read; /* counted from 1 */
    int perf_map;
    size_t descriptors_left;
    struct runtimes runtimes;
    struct attachments attachments;
    struct frame_names names;
    struct generated_code hooks;
    struct unwinder unwinder;
    struct walk walk;
    bool has_read_frames;
    struct buffer text;
};

static size_t read_memory(void *context, uint64_t address, void *out, size_t size)
{
    struct replay *replay = context;
    return ++replay->reads == replay->failing_read
               ? 0
               : process_image_read(replay->memory, address, out, size);
}

static bool has_stayed_stopped(void *context, const struct memory *copy)
{
    (void)copy;
    const struct replay *replay = context;
    return replay->memory == replay->sampled;
}

static int open_jit_file(void *context, enum jit_file which)
{
    const struct replay *replay = context;
    return which == JIT_PERF_MAP ? dup(replay->perf_map) : -1;
}

static void name(void *attachments, uint64_t address, struct frame *frame)
{
    attachments_name(attachments, address, frame);
}

static enum generated_step step(void *attachments, const struct memory *stack, struct walk *walk)
{
    return attachments_step(attachments, stack, walk);
}

static void offer(struct attachments *attachments, const struct image_file *mapped)
{
    const struct code_range *code = &mapped->code;
    const struct runtime_file file = {mapped->path, code->image, code->bias, code->start};
    for (enum runtime_id id = 0; code->image && id < RUNTIME_COUNT; id++)
        if (attachments_lack(attachments, id) && runtime_registry[id]->recognizes &&
            runtime_registry[id]->recognizes(path_basename(file.path)))
            attachments_try(attachments, id, &file);
}

static struct replay *replay_open(struct process_image *image)
{
    struct replay *replay = NEW(struct replay);
    replay->memory = image;
    replay->perf_map = -1;
    replay->descriptors_left = 1;
    replay->hooks = (struct generated_code){name, step, &replay->attachments};
    replay->unwinder = (struct unwinder){
        .find_code = process_image_find_code, .context = image, .generated = &replay->hooks};
    rule_cache_init(&replay->unwinder.rules);
    runtimes_init(&replay->runtimes);
    replay->attachments.runtimes = &replay->runtimes;
    /* The sample is later than all that is read, since nothing in an image changes. */
    replay->attachments.process =
        (struct runtime_process){.read_memory = read_memory,
                                 .open_jit_file = open_jit_file,
                                 .has_stayed_stopped = has_stayed_stopped,
                                 .context = replay,
                                 .names = &replay->names,
                                 .unwinder = &replay->unwinder,
                                 .descriptors_left = &replay->descriptors_left,
                                 .now = monotonic_ns(),
                                 .taken_at = monotonic_ns() + 3600 * NS_PER_SECOND};
    ARRAY_EACH (file, image->files)
        offer(&replay->attachments, *file);
    replay->reads = 0;
    return replay;
}

static void replay_close(struct replay *replay)
{
    attachments_detach(&replay->attachments);
    assert_int_equal(replay->descriptors_left, 1);
    runtimes_free(&replay->runtimes);
    frame_names_free(&replay->names);
    rule_cache_free(&replay->unwinder.rules);
    buffer_free(&replay->text);
    close_fd(&replay->perf_map);
    free(replay);
}

/* NULL for a native frame, and for a runtime's that has no name. */
static const char *name_of(const struct replay *replay, struct frame frame)
{
    const struct named_function *function =
        named_mapping(frame.file) ? frame_names_get(&replay->names, frame.address) : NULL;
    return function ? string_table_get(&replay->names.strings, function->name) : NULL;
}

/* Takes the stack and registers from this image, and returns the named frames as text. */
static const char *replay_sample(struct replay *replay, const struct process_image *sampled,
                                 size_t copy_size)
{
    const struct runtime_sample sample = {&sampled->position,
                                          process_image_stack(sampled, copy_size), &replay->walk};
    replay->sampled = sampled;
    replay->attachments.process.is_thread_stopped = true;
    attachments_begin_sample(&replay->attachments);
    walk_stack(&replay->unwinder, sample.start, &sample.stack, sample.walk);
    replay->has_read_frames =
        attachments_finish(&replay->attachments, &sample) != ADDED_FROM_SAMPLE;
    buffer_free(&replay->text);
    const struct frame *frames = replay->walk.frames;
    buffer_printf(&replay->text, " ");
    for (size_t i = 0; i < replay->walk.count; i++)
        if (name_of(replay, frames[i]))
            buffer_printf(&replay->text, "%s:%u ", name_of(replay, frames[i]),
                          named_frame_line(frames[i].address));
    return replay->text.data;
}

static bool has_native_caller(const struct replay *replay, const char *function)
{
    for (size_t i = 0; i + 1 < replay->walk.count; i++)
        if (strcmp(name_of(replay, replay->walk.frames[i]) ?: "", function) == 0)
            return !named_mapping(replay->walk.frames[i + 1].file);
    return false;
}

/* The names may be fewer, but must come in the truth's order. */
static void assert_no_wrong_name(const struct replay *replay, const char *truth)
{
    const char *rest = truth;
    for (size_t i = 0; i < replay->walk.count; i++) {
        const char *found = name_of(replay, replay->walk.frames[i]);
        AUTO_FREE char *word = format_string(" %s:", found ? found : "");
        const char *at = found ? strstr(rest, word) : NULL;
        if (found && !at)
            fail_msg("'%s' is no part of '%s'", replay->text.data, truth);
        rest = at ? at + 1 : rest;
    }
}

static void fail_each_read_in_turn(struct process_image *image)
{
    struct replay *sound = replay_open(image);
    const char *truth = replay_sample(sound, image, WHOLE_COPY);
    size_t harmed = 0;
    for (size_t read = 1; read <= sound->reads; read++) {
        struct replay *replay = replay_open(image);
        replay->failing_read = read;
        harmed += strcmp(replay_sample(replay, image, WHOLE_COPY), truth) != 0;
        assert_no_wrong_name(replay, truth);
        replay_close(replay);
    }
    assert_true(harmed > 0);
    replay_close(sound);
}

TEST(python_frames_stand_between_native_ones)
{
    SKIP_FOR(python_obstacle);
    struct replay *replay = replay_open(&python[0]);
    assert_string_equal(replay_sample(replay, &python[0], WHOLE_COPY), FIRST_PAUSE);
    assert_true(replay->has_read_frames && replay->walk.end == WALK_ROOT);
    assert_true(has_native_caller(replay, "key") && has_native_caller(replay, "<module>"));
    replay->memory = &python[1];
    assert_string_equal(replay_sample(replay, &python[1], WHOLE_COPY), SECOND_PAUSE);
    replay_close(replay);
}

TEST(a_late_read_lends_a_sample_none_of_its_frames)
{
    SKIP_FOR(python_obstacle);
    struct replay *replay = replay_open(&python[0]);
    for (int has_seen_it = 0; has_seen_it < 2; has_seen_it++) {
        replay->memory = &python[1];
        replay_sample(replay, &python[0], WHOLE_COPY);
        assert_no_wrong_name(replay, FIRST_PAUSE);
        assert_int_equal(replay->walk.end, WALK_ROOT);
        replay->memory = &python[0];
        assert_string_equal(replay_sample(replay, &python[0], WHOLE_COPY), FIRST_PAUSE);
    }
    replay_close(replay);
}

TEST(a_short_copy_gives_all_python_frames_or_none)
{
    SKIP_FOR(python_obstacle);
    struct replay *replay = replay_open(&python[0]);
    size_t completed = 0;
    for (size_t size = 0; size < 8 * KIB; size += 32) {
        struct memory copy = process_image_stack(&python[0], size);
        walk_stack(&replay->unwinder, &python[0].position, &copy, &replay->walk);
        bool is_cut = replay->walk.end == WALK_COPY_ENDED;
        const char *frames = replay_sample(replay, &python[0], size);
        assert_string_equal(frames, replay->has_read_frames ? FIRST_PAUSE : " ");
        completed += is_cut && replay->has_read_frames && replay->walk.end == WALK_ROOT;
    }
    assert_true(completed > 0);
    replay_close(replay);
}

TEST(a_failed_read_of_python_gives_no_wrong_name)
{
    SKIP_FOR(python_obstacle);
    fail_each_read_in_turn(&python[0]);
}

TEST(python_is_named_afresh_after_the_names_are_emptied)
{
    SKIP_FOR(python_obstacle);
    struct replay *replay = replay_open(&python[0]);
    replay_sample(replay, &python[0], WHOLE_COPY);
    frame_names_free(&replay->names);
    frame_names_add(&replay->names, "takes the first number", "", 0);
    assert_string_equal(replay_sample(replay, &python[0], WHOLE_COPY), FIRST_PAUSE);
    replay_close(replay);
}

TEST(python_keeps_no_code_of_processes_that_have_ended)
{
    SKIP_FOR(python_obstacle);
    struct replay *server = replay_open(&python[0]);
    replay_sample(server, &python[0], WHOLE_COPY);
    const struct cpython *cpython = server->runtimes.shared[RUNTIME_CPYTHON];
    const size_t of_one = cpython->codes.size;
    for (int round = 0; round < 20; round++) {
        struct replay *script = replay_open(&python[0]);
        attachments_detach(&script->attachments);
        script->attachments.runtimes = &server->runtimes;
        script->attachments.process.names = &server->names;
        ARRAY_EACH (file, python[0].files)
            offer(&script->attachments, *file);
        replay_sample(script, &python[0], WHOLE_COPY);
        assert_int_equal(cpython->codes.size, 2 * of_one);
        replay_close(script);
    }
    assert_int_equal(cpython->codes.size, of_one);
    assert_string_equal(replay_sample(server, &python[0], WHOLE_COPY), FIRST_PAUSE);
    replay_close(server);
}

TEST(python_wants_samples_at_once_only_while_it_is_sampled)
{
    SKIP_FOR(python_obstacle);
    struct replay *replay = replay_open(&python[0]);
    int64_t now = replay->attachments.process.now;
    assert_true(!runtimes_need_stopped_threads(&replay->runtimes, now));
    replay_sample(replay, &python[0], WHOLE_COPY);
    assert_true(runtimes_need_stopped_threads(&replay->runtimes, now));
    assert_true(!runtimes_need_stopped_threads(&replay->runtimes, now + 60 * NS_PER_SECOND));
    replay_close(replay);
}

TEST(java_frames_are_the_same_interpreted_and_compiled)
{
    SKIP_FOR(java_obstacle);
    struct process_image *images[] = {&interpreted_java, &compiled_java};
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        struct replay *replay = replay_open(images[i]);
        assert_contains(replay_sample(replay, images[i], WHOLE_COPY), JAVA_CHAIN);
        assert_contains(replay->text.data, " java.io.FileInputStream.readBytes:0 ");
        assert_true(!replay->has_read_frames && replay->walk.end == WALK_ROOT);
        replay_close(replay);
    }
}

TEST(a_short_copy_gives_the_innermost_java_frames)
{
    SKIP_FOR(java_obstacle);
    struct replay *whole = replay_open(&compiled_java);
    struct replay *replay = replay_open(&compiled_java);
    const char *truth = replay_sample(whole, &compiled_java, WHOLE_COPY);
    for (size_t size = 0; replay->walk.count < whole->walk.count; size += 8) {
        assert_true(size < WHOLE_COPY);
        replay_sample(replay, &compiled_java, size);
        /* The last may be "Interpreter", if its method's slot is beyond the copy. */
        replay->walk.count -= replay->walk.end != WALK_ROOT;
        assert_no_wrong_name(replay, truth);
    }
    replay_close(replay);
    replay_close(whole);
}

TEST(a_failed_read_of_a_jvm_gives_no_wrong_name)
{
    SKIP_FOR(java_obstacle);
    fail_each_read_in_turn(&compiled_java);
}

TEST(a_perf_map_names_code_by_its_newest_entry)
{
    static const char entries[] = "1000 100 older\n1040 10 JS:*newer /a.js:7:1\n";
    struct replay *replay = replay_open(&(struct process_image){0});
    replay->perf_map = open_anonymous_file();
    assert_true(write_all(replay->perf_map, entries, strlen(entries)));
    const uint64_t addresses[] = {0xfff, 0x103f, 0x1040, 0x104f, 0x1050, 0x1100};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        struct frame frame = {addresses[i], FILE_ANONYMOUS};
        attachments_name(&replay->attachments, addresses[i], &frame);
        buffer_printf(&replay->text, "%s ", name_of(replay, frame) ?: "-");
    }
    assert_string_equal(replay->text.data, "- older newer newer older - ");
    replay_close(replay);
}

static const char *take_supported_images(const char *command, struct process_image *images,
                                         size_t count)
{
    const char *obstacle = process_images_take(command, images, count);
    if (obstacle)
        return obstacle;
    struct replay *replay = replay_open(images);
    bool is_refused = replay->runtimes.refusals_shown.count > 0;
    replay_close(replay);
    return is_refused ? "the installed version is not supported" : NULL;
}

static const char *take_java_image(const char *flags, struct process_image *image)
{
    char folder[] = "/tmp/oldflame-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    AUTO_FREE char *source = format_string("%s/Replay.java", folder);
    AUTO_FREE char *class = format_string("%s/Replay.class", folder);
    FILE *file = fopen(source, "w");
    assert_true(file && fputs(java_source, file) >= 0 && fclose(file) == 0);
    AUTO_FREE char *command =
        format_string("javac -J-XX:TieredStopAtLevel=1 %s && exec java -cp %s -Xmx16m "
                      "-XX:+UseSerialGC -XX:+PerfDisableSharedMem %s Replay",
                      source, folder, flags);
    const char *obstacle = take_supported_images(command, image, 1);
    unlink(source);
    unlink(class);
    rmdir(folder);
    return obstacle;
}

static int take_images(__attribute__((unused)) void **state)
{
    python_obstacle = take_supported_images(python_command, python, COUNT_OF(python));
    java_obstacle = take_java_image("-Xint", &interpreted_java);
    if (!java_obstacle)
        java_obstacle = take_java_image("-Xcomp -XX:TieredStopAtLevel=1 -XX:CompileCommand=quiet "
                                        "'-XX:CompileCommand=compileonly,Replay::*'",
                                        &compiled_java);
    return 0;
}

static int free_images(__attribute__((unused)) void **state)
{
    process_image_free(&python[0]);
    process_image_free(&python[1]);
    process_image_free(&interpreted_java);
    process_image_free(&compiled_java);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(python_frames_stand_between_native_ones),
        cmocka_unit_test(a_late_read_lends_a_sample_none_of_its_frames),
        cmocka_unit_test(a_short_copy_gives_all_python_frames_or_none),
        cmocka_unit_test(a_failed_read_of_python_gives_no_wrong_name),
        cmocka_unit_test(python_is_named_afresh_after_the_names_are_emptied),
        cmocka_unit_test(python_keeps_no_code_of_processes_that_have_ended),
        cmocka_unit_test(python_wants_samples_at_once_only_while_it_is_sampled),
        cmocka_unit_test(java_frames_are_the_same_interpreted_and_compiled),
        cmocka_unit_test(a_short_copy_gives_the_innermost_java_frames),
        cmocka_unit_test(a_failed_read_of_a_jvm_gives_no_wrong_name),
        cmocka_unit_test(a_perf_map_names_code_by_its_newest_entry),
    };
    return cmocka_run_group_tests(tests, take_images, free_images);
}
