#include "tests/fuzz/sampled_process.h"

#include <elf.h>

#include "compat/clock.h"
#include "tests/fuzz/scratch.h"

static const struct code_range *find_code(void *context, uint64_t address)
{
    const struct code_range *code = context;
    return address >= code->start && address < code->end ? code : NULL;
}

static size_t read_memory(void *context, uint64_t address, void *out, size_t size)
{
    const struct sampled_process *process = context;
    ssize_t got = pread(process->memory_fd, out, size, (off_t)address);
    return got < 0 ? 0 : (size_t)got;
}

static bool has_stayed_stopped(void *context, const struct memory *copy)
{
    (void)context;
    return copy->size % 3 != 1;
}

static void write_at(const struct sampled_process *process, struct cursor bytes, off_t address)
{
    REQUIRE(pwrite(process->memory_fd, bytes.at, bytes.left, address) == (ssize_t)bytes.left);
}

void sampled_process_open(struct sampled_process *process, struct cursor *input)
{
    static struct walk walk;
    /* Later than anything that is read, so that all of that counts as sure. */
    int64_t taken_at = monotonic_ns() + 3600 * NS_PER_SECOND;
    *process = (struct sampled_process){
        .memory_fd = file_with(next_part(input), MEMORY_AT),
        .remote = {.now = taken_at,
                   .taken_at = taken_at,
                   .read_memory = read_memory,
                   .has_stayed_stopped = has_stayed_stopped,
                   .context = process,
                   .names = &process->names,
                   .unwinder = &process->unwinder},
        .unwinder = {.uses_frame_pointers = true,
                     .find_code = find_code,
                     .context = &process->file_code},
        .file_code = {FILE_CODE_AT, STACK_AT, .file = FIRST_OTHER_FILE},
        .start.machine = machine_of_elf(EM_X86_64),
        .walk = &walk,
    };
    struct cursor stack = next_part(input);
    write_at(process, stack, STACK_AT);
    process->stack = (struct memory){STACK_AT, stack.at, stack.left};
    next_struct(input, &process->start.registers, sizeof process->start.registers);
    register_set(&process->start.registers, process->start.machine->sp, STACK_AT);
}

void sampled_process_run_on(struct sampled_process *process, struct cursor *input)
{
    write_at(process, next_part(input), MEMORY_AT);
}

size_t sampled_process_count_named(const struct sampled_process *process)
{
    const struct walk *walk = process->walk;
    REQUIRE(walk->count <= MAX_FRAMES);
    size_t count = 0;
    for (size_t i = 0; i < walk->count; i++) {
        uint64_t function =
            named_mapping(walk->frames[i].file) ? walk->frames[i].address >> LINE_BITS : 0;
        REQUIRE(function <= process->names.functions.count);
        count += function > 0;
    }
    return count;
}

void sampled_process_close(struct sampled_process *process)
{
    close(process->memory_fd);
    frame_names_free(&process->names);
}
