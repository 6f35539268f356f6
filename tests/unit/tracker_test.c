/* Streams of side-band records, and what the tracker makes of them. */
#include <fcntl.h>

#include "compat/file.h"
#include "tests/unit/event_stream.h"
#include "tests/unit/unit.h"

enum {
    PARENT = UNUSED_PID,
    CHILD,
    THREAD
};

static struct event_stream *open_cpu_stream(void)
{
    return stream_open((const enum event_kind[]){EVENT_CPU}, 1);
}

static void map(struct event_stream *stream, pid_t pid, uint64_t start, const char *path)
{
    put_mmap(stream, pid, &(struct mmap_event){start, start + 0x1000, .path = path});
}

static struct task *task_of(const struct event_stream *stream, pid_t tid)
{
    return tasks_find(&stream->intake->tracker.tasks, tid);
}

static const char *path_at(const struct event_stream *stream, pid_t tid, uint64_t address)
{
    const struct mapping *mapping =
        address_space_find(task_of(stream, tid)->process->space, address);
    return mapping ? mapping->file->path : "";
}

static struct event_stream *start_parent(void)
{
    struct event_stream *stream = open_cpu_stream();
    put_comm(stream, PARENT, PARENT, "parent", true);
    map(stream, PARENT, 0x1000, "/absent/parent");
    return stream;
}

TEST(a_fork_inherits_mappings_and_then_goes_its_own_way)
{
    struct event_stream *stream = start_parent();
    put_fork(stream, CHILD, CHILD, PARENT);
    put_fork(stream, PARENT, THREAD, PARENT);
    map(stream, CHILD, 0x5000, "/absent/of-child");
    map(stream, PARENT, 0x6000, "/absent/of-parent");
    stream_drain(stream);
    assert_string_equal(task_of(stream, CHILD)->name, "parent");
    assert_string_equal(path_at(stream, CHILD, 0x1000), "/absent/parent");
    assert_string_equal(path_at(stream, CHILD, 0x5000), "/absent/of-child");
    assert_string_equal(path_at(stream, CHILD, 0x6000), "");
    assert_string_equal(path_at(stream, PARENT, 0x5000), "");
    assert_string_equal(path_at(stream, THREAD, 0x6000), "/absent/of-parent");
    stream_close(stream);
}

TEST(an_exec_drops_the_old_program_and_a_rename_does_not)
{
    struct event_stream *stream = start_parent();
    put_fork(stream, CHILD, CHILD, PARENT);
    put_comm(stream, PARENT, PARENT, "renamed", false);
    put_comm(stream, CHILD, CHILD, "child", true);
    map(stream, CHILD, 0x2000, "/absent/child");
    map(stream, CHILD, 0x3000, "/absent/library");
    stream_drain(stream);
    assert_string_equal(task_of(stream, PARENT)->process->name, "renamed");
    assert_string_equal(path_at(stream, PARENT, 0x1000), "/absent/parent");
    assert_string_equal(path_at(stream, CHILD, 0x1000), "");
    assert_string_equal(task_of(stream, CHILD)->process->executable, "/absent/child");
    stream_close(stream);
}

TEST(a_reused_pid_has_nothing_of_its_last_holder)
{
    struct event_stream *stream = start_parent();
    put_comm(stream, CHILD, CHILD, "earlier", true);
    map(stream, CHILD, 0x9000, "/absent/earlier");
    put_exit(stream, CHILD, CHILD);
    put_fork(stream, CHILD, CHILD, PARENT);
    stream_drain(stream);
    assert_false(task_of(stream, CHILD)->has_exited);
    assert_string_equal(task_of(stream, CHILD)->name, "parent");
    assert_string_equal(path_at(stream, CHILD, 0x9000), "");
    stream_close(stream);
}

TEST(records_of_different_cpus_are_followed_in_order_of_time)
{
    struct event_stream *stream = start_parent();
    for (int round = 0; round < 4; round++) {
        const char *const paths[] = {"/absent/a", "/absent/b", "/absent/c"};
        for (int i = 0; i < 3; i++) {
            stream->cpu = round >> i % 2 & 1;
            map(stream, PARENT, 0x4000, paths[(i + round) % 3]);
        }
        stream_drain(stream);
        assert_string_equal(path_at(stream, PARENT, 0x4000), paths[(2 + round) % 3]);
    }
    stream_close(stream);
}

TEST(mappings_from_before_a_loss_are_not_trusted)
{
    struct event_stream *stream = start_parent();
    put_lost(stream, 7);
    put_user_sample(stream, PARENT, 0x1010);
    stream_drain(stream);
    const struct tally *tally = &stream->intake->window.tally;
    assert_string_equal(path_at(stream, PARENT, 0x1000), "");
    assert_int_equal(tally->lost[LOSS_RING_FULL], 7);
    assert_int_equal(tally->kept, 1);
    assert_int_equal(tally->whole, 0);
    stream_close(stream);
}

static void note(void *log, char letter)
{
    buffer_append(log, &letter, 1);
}

static void note_fork(void *log, struct task *child, uint64_t time)
{
    note(log, child->tid == CHILD && time == child->forked_at ? 'f' : '?');
}

static void note_exec(void *log, struct process *process)
{
    note(log, address_space_find(process->space, 0x1000) ? 'e' : '?');
}

static void note_map(void *log, struct task *task, const char *path)
{
    note(log, strcmp(task->process->executable, path) == 0 ? 'm' : '?');
}

static void note_exit(void *log, struct process *process)
{
    note(log, process->pid == CHILD ? 'x' : 'p');
}

TEST(observers_hear_of_a_process_from_fork_to_its_last_sample)
{
    struct event_stream *stream = start_parent();
    stream_drain(stream);
    AUTO_BUFFER struct buffer log = {0};
    tracker_add_observer(&stream->intake->tracker,
                         (struct process_observer){&log, note_fork, note_exec, .on_map = note_map,
                                                   .on_exit = note_exit});
    put_fork(stream, CHILD, CHILD, PARENT);
    put_fork(stream, CHILD, THREAD, CHILD);
    put_comm(stream, CHILD, CHILD, "child", true);
    map(stream, CHILD, 0x2000, "/absent/child");
    put_exit(stream, CHILD, THREAD);
    put_exit(stream, CHILD, CHILD);
    stream_drain(stream);
    assert_string_equal(log.data, "fem");

    put_sample(stream, stream->events, CHILD, 0xfff0, 0);
    stream_drain(stream);
    const struct window *window = &stream->intake->window;
    uint32_t comm = window->label_sets.items[window->counts.items->key.label_set].comm;
    assert_string_equal(string_table_get(&window->strings, comm), "child");
    assert_string_equal(log.data, "femx");
    assert_null(task_of(stream, CHILD));
    stream_close(stream);
}

static struct frame leaf_of(const struct window *window, size_t position)
{
    const struct stack_node *node = &window->nodes.items[window->counts.items[position].key.node];
    return (struct frame){node->address, node->file};
}

TEST(one_file_at_two_addresses_gives_the_same_elf_address)
{
    AUTO_BUFFER struct buffer maps = {0};
    assert_true(read_file(AT_FDCWD, "/proc/self/maps", MAX_MAPS_SIZE, &maps));
    const uint64_t pc = (uintptr_t)leaf_of, shift = 0x10000000;
    struct maps_line line = {0};
    char *text = maps.data;
    while (pc < line.mapping.start || pc >= line.mapping.end)
        assert_true(proc_next_mapping(&text, &line));

    struct event_stream *stream = open_cpu_stream();
    put_comm(stream, getpid(), getpid(), "first", true);
    put_mmap(stream, getpid(), &line.mapping);
    put_user_sample(stream, getpid(), pc);
    put_comm(stream, CHILD, CHILD, "second", true);
    line.mapping.start += shift;
    line.mapping.end += shift;
    put_mmap(stream, CHILD, &line.mapping);
    put_user_sample(stream, CHILD, pc + shift);
    stream_drain(stream);

    const struct window *window = &stream->intake->window;
    assert_int_equal(window->counts.count, 2);
    struct frame first = leaf_of(window, 0), second = leaf_of(window, 1);
    const struct module *module = modules_get(&stream->intake->tracker.modules, first.file);
    assert_true(module && module->is_usable);
    assert_string_equal(module->path, line.mapping.path);
    assert_int_equal(second.file, first.file);
    assert_int_equal(second.address, first.address);
    stream_close(stream);
}

RUN_TESTS(cmocka_unit_test(a_fork_inherits_mappings_and_then_goes_its_own_way),
          cmocka_unit_test(an_exec_drops_the_old_program_and_a_rename_does_not),
          cmocka_unit_test(a_reused_pid_has_nothing_of_its_last_holder),
          cmocka_unit_test(records_of_different_cpus_are_followed_in_order_of_time),
          cmocka_unit_test(mappings_from_before_a_loss_are_not_trusted),
          cmocka_unit_test(observers_hear_of_a_process_from_fork_to_its_last_sample),
          cmocka_unit_test(one_file_at_two_addresses_gives_the_same_elf_address))
