#include "tests/differential/sampled_command.h"

#include <stdio.h>
#include <sys/wait.h>

#include "agent/capture/command.h"
#include "agent/capture/events.h"
#include "agent/closer/module_files.h"
#include "agent/privilege/opener.h"
#include "agent/privilege/paths.h"

struct sampling {
    struct tracker tracker;
    struct opener_rights rights;
    struct sample_visitor visitor;
    uint64_t without_stack;
};

static bool visit(struct sampling *sampling, const struct perf_record *record)
{
    const struct perf_sample *taken = &record->sample;
    if (taken->register_abi != PERF_SAMPLE_REGS_ABI_64 || taken->stack_size == 0 ||
        record->tid <= 0)
        return false;
    struct command_sample sample = {record};
    struct walk_position *start = &sample.start;
    start->machine = machine_of_sample(false, taken->registers, &start->registers);
    sample.stack = (struct memory){start->registers.value[start->machine->sp], taken->stack,
                                   taken->stack_size};
    struct task *task = tasks_get(&sampling->tracker.tasks, record->pid, record->tid);
    if (!tracker_select(&sampling->tracker, task, start->registers.pc))
        return false;
    sampling->visitor.take(sampling->visitor.context, &sampling->tracker, &sample);
    return true;
}

static void take_record(void *context, const struct perf_record *record)
{
    struct sampling *sampling = context;
    if (record->type == PERF_RECORD_SAMPLE) {
        const struct task *task = tasks_find(&sampling->tracker.tasks, record->pid);
        if (task && task->process->is_target)
            sampling->without_stack += !visit(sampling, record);
        return;
    }
    if (sampling->visitor.note_change &&
        (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_FORK))
        sampling->visitor.note_change(sampling->visitor.context, record->pid);
    tracker_follow(&sampling->tracker, record);
}

static bool start_opener(void *rights, int channel)
{
    return opener_start(channel, rights) > 0;
}

static void sample_until_exit(struct sampling *sampling, const struct events *events, pid_t pid)
{
    static const struct symbolizer_settings symbolizer_settings;
    struct symbolizer *symbolizer =
        symbolizer_open(&symbolizer_settings, &(struct state){.fd = -1}, NULL);
    sampling->rights.debug_folders = &symbolizer_settings.debug_folders;
    struct access access;
    struct rings rings;
    access_init(&access, start_opener, &sampling->rights);
    rings_init(&rings, &events->attr);
    ARRAY_EACH (ring, events->rings)
        rings_add(&rings, ring->memory, events->ring_size);
    tracker_init(&sampling->tracker, &access, debug_files_of(symbolizer), &rings);
    sampling->tracker.unwinder.uses_frame_pointers = true;
    tasks_get(&sampling->tracker.tasks, pid, pid)->process->is_target = true;
    while (waitpid(pid, NULL, WNOHANG) == 0) {
        usleep(2000);
        tracker_read_clocks(&sampling->tracker);
        rings_drain(&rings, take_record, sampling);
    }
    tracker_free(&sampling->tracker);
    rings_free(&rings);
    symbolizer_close(symbolizer);
}

static bool start(struct events *events, struct command *command, const char *name,
                  struct error *error)
{
    events_switch(events, true);
    return command_release(command, name, error);
}

uint64_t sample_command(char **words, struct sample_visitor visitor)
{
    static const struct capture_settings settings = {
        .frequency = 3000, .stack_size = 32 * KIB, .ring_memory = 128 * MIB};
    static struct sampling sampling;
    static struct target target;
    static struct events events = {EVENT_CPU, .is_first = true};
    struct command command;
    struct error error = {"give a command to sample"};
    sigset_t no_signals;
    sigemptyset(&no_signals);
    sampling.visitor = visitor;
    int proc_fd = sampling.rights.proc_fd = *words ? open_proc(&error) : -1;
    if (proc_fd < 0 || !command_fork(&command, words, &no_signals, true, NULL, &error) ||
        !target_open(&target, &settings, command.pid, proc_fd, false, &error) ||
        !events_open(&events, &settings, (struct pace){settings.frequency, settings.ring_memory},
                     &target, &error) ||
        !start(&events, &command, *words, &error)) {
        fprintf(stderr, "%s\n", error.text);
        exit(1);
    }
    sample_until_exit(&sampling, &events, command.pid);
    return sampling.without_stack;
}
