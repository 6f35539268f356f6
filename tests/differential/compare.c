/* compare COMMAND...: unwinds each sample twice, with our walker and with libdwfl's, from the same
 * registers and stack bytes. Prints how many agree, and to stderr each one that does not. */
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <stdio.h>

#include "tests/differential/sampled_command.h"

#define RED_ZONE_SIZE 128
#define DWARF_RBX 3

enum verdict {
    SAME,
    ONLY_WE_GO_ON,
    IN_EPILOGUE,
    FORGOT_RBX,
    DIFFERENT,
    NOT_COMPARED,
    VERDICT_COUNT
};

static const char *const verdict_names[] = {
    "same",
    "same until libdwfl meets code without CFI",
    "same until libdwfl needs a register that an epilogue has popped",
    "same until libdwfl needs the rbx that a callee has left alone",
    "different",
    "not compared: no user stack, or the process had moved on"};

struct comparison {
    struct tracker *tracker;
    struct walk ours;
    struct walk_position start;
    struct memory stack;
    struct peer {
        pid_t pid;
        Dwfl *dwfl;
    } peers[64];
    ARRAY(uint64_t) theirs; /* runtime addresses, of return addresses less one */
    bool wanted_popped_slot;
    uint64_t verdicts[VERDICT_COUNT];
};

static pid_t next_thread(Dwfl *dwfl, void *context, void **thread_context)
{
    if (*thread_context)
        return 0;
    *thread_context = context;
    return dwfl_pid(dwfl);
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    (void)dwfl;
    struct comparison *comparison = context;
    const struct walk_position *start = &comparison->start;
    /* gcc's CFI goes on pointing at a popped register's slot, which is below the copy. */
    uint64_t below = start->registers.value[start->machine->sp] - address;
    comparison->wanted_popped_slot |= below > 0 && below <= RED_ZONE_SIZE;
    return memory_read(&comparison->stack, address, sizeof *word, word);
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    const struct walk_position *start = &((struct comparison *)context)->start;
    dwfl_thread_state_register_pc(thread, start->registers.pc);
    return dwfl_thread_state_registers(thread, 0, start->machine->register_count,
                                       start->registers.value);
}

static int take_frame(Dwfl_Frame *frame, void *context)
{
    struct comparison *comparison = context;
    Dwarf_Addr pc;
    bool is_interrupted;
    if (comparison->theirs.count == MAX_FRAMES || !dwfl_frame_pc(frame, &pc, &is_interrupted))
        return DWARF_CB_ABORT;
    ARRAY_PUSH(comparison->theirs, pc - !is_interrupted);
    return DWARF_CB_OK;
}

static struct peer *peer_slot(struct comparison *comparison, pid_t pid)
{
    return &comparison->peers[(size_t)pid % COUNT_OF(comparison->peers)];
}

static void forget_peer(struct peer *peer)
{
    dwfl_end(peer->dwfl);
    *peer = (struct peer){0};
}

static int no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                         const char *file, const char *link, GElf_Word crc, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc,
        (void)found;
    return -1;
}

/* libdwfl learns the mappings for itself, from /proc. */
static Dwfl *peer_for(struct comparison *comparison, pid_t pid)
{
    static const Dwfl_Callbacks finders = {dwfl_linux_proc_find_elf, no_debug_file};
    static const Dwfl_Thread_Callbacks state = {.next_thread = next_thread,
                                                .memory_read = read_word,
                                                .set_initial_registers = set_registers};
    struct peer *peer = peer_slot(comparison, pid);
    if (peer->pid == pid)
        return peer->dwfl;
    forget_peer(peer);
    *peer = (struct peer){pid, dwfl_begin(&finders)};
    if (dwfl_linux_proc_report(peer->dwfl, pid) != 0 ||
        dwfl_report_end(peer->dwfl, NULL, NULL) != 0 ||
        !dwfl_attach_state(peer->dwfl, NULL, pid, &state, comparison))
        forget_peer(peer);
    return peer->dwfl;
}

static const char *file_of(Dwfl *dwfl, uint64_t address, uint64_t *file_address)
{
    Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
    Dwarf_Addr bias;
    if (!module || !dwfl_module_getelf(module, &bias))
        return NULL;
    *file_address = address - bias;
    return dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
}

static Dwarf_Frame *cfi_at(Dwfl *dwfl, uint64_t address)
{
    Dwarf_Addr bias;
    Dwarf_CFI *cfi = dwfl_module_eh_cfi(dwfl_addrmodule(dwfl, address), &bias);
    Dwarf_Frame *frame;
    return cfi && dwarf_cfi_addrframe(cfi, address - bias, &frame) == 0 ? frame : NULL;
}

static bool has_cfi(Dwfl *dwfl, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *frame = cfi_at(dwfl, address);
    return frame != NULL;
}

/* Calls preserve rbx, but libdw takes it for undefined until the callee has saved it. The frame of
 * glibc's lazy binder is based on it. */
static bool forgets_rbx(Dwfl *dwfl, uint64_t in_callee, uint64_t in_caller)
{
    AUTO_FREE Dwarf_Frame *callee = cfi_at(dwfl, in_callee);
    AUTO_FREE Dwarf_Frame *caller = cfi_at(dwfl, in_caller);
    Dwarf_Op room[3];
    Dwarf_Op *ops;
    size_t count;
    if (!callee || !caller || dwarf_frame_cfa(caller, &ops, &count) != 0 || count != 1 ||
        ops->atom != DW_OP_bregx || ops->number != DWARF_RBX)
        return false;
    /* This is how it says "undefined". */
    return dwarf_frame_register(callee, DWARF_RBX, room, &ops, &count) == 0 && ops && count == 0;
}

struct exec_search {
    pid_t pid;
    bool is_found;
};

static void note_exec(void *context, const struct perf_record *record)
{
    struct exec_search *search = context;
    search->is_found |=
        record->type == PERF_RECORD_COMM && record->comm.is_exec && record->pid == search->pid;
}

static enum verdict judge(struct comparison *comparison, Dwfl *dwfl)
{
    const struct walk *ours = &comparison->ours;
    const uint64_t *theirs = comparison->theirs.items;
    size_t same = 0;
    for (; same < MIN(ours->count, comparison->theirs.count); same++) {
        uint64_t address;
        const char *file = file_of(dwfl, theirs[same], &address);
        const struct module *module =
            modules_get(&comparison->tracker->modules, ours->frames[same].file);
        if (!file || !module || address != ours->frames[same].address ||
            (file[0] != '[' && strcmp(file, module->path) != 0))
            break;
    }
    if (same == ours->count && same == comparison->theirs.count)
        return SAME;
    uint64_t unused;
    /* /proc is read later than the sample, and the process may have left that program. */
    struct exec_search search = {dwfl_pid(dwfl)};
    rings_look_ahead(comparison->tracker->rings, note_exec, &search);
    if (search.is_found || comparison->theirs.count == 0 || !file_of(dwfl, theirs[0], &unused))
        return NOT_COMPARED;
    if (same && !has_cfi(dwfl, theirs[same - 1]))
        return ONLY_WE_GO_ON;
    const bool only_we_reach_root = same == comparison->theirs.count && ours->end == WALK_ROOT;
    if (only_we_reach_root && comparison->wanted_popped_slot)
        return IN_EPILOGUE;
    if (only_we_reach_root && same >= 2 && forgets_rbx(dwfl, theirs[same - 2], theirs[same - 1]))
        return FORGOT_RBX;
    const struct frame *last = &ours->frames[same ? same - 1 : 0];
    const struct module *module =
        ours->count ? modules_get(&comparison->tracker->modules, last->file) : NULL;
    fprintf(stderr, "after %zu frames, at %s+%#" PRIx64 ": we have %zu and libdwfl %zu\n", same,
            module ? module->path : "?", last->address, ours->count, comparison->theirs.count);
    return DIFFERENT;
}

static void compare_sample(void *context, struct tracker *tracker,
                           const struct command_sample *sample)
{
    struct comparison *comparison = context;
    comparison->tracker = tracker;
    comparison->start = sample->start;
    comparison->stack = sample->stack;
    Dwfl *dwfl = peer_for(comparison, sample->record->pid);
    if (!dwfl) {
        comparison->verdicts[NOT_COMPARED]++;
        return;
    }
    walk_stack(&tracker->unwinder, &sample->start, &sample->stack, &comparison->ours);
    comparison->theirs.count = 0;
    comparison->wanted_popped_slot = false;
    dwfl_getthread_frames(dwfl, sample->record->pid, take_frame, comparison);
    comparison->verdicts[judge(comparison, dwfl)]++;
}

static void note_change(void *context, pid_t pid)
{
    forget_peer(peer_slot(context, pid));
}

int main(int argc, char **argv)
{
    (void)argc;
    static struct comparison comparison;
    uint64_t without_stack =
        sample_command(argv + 1, (struct sample_visitor){&comparison, compare_sample, note_change});
    comparison.verdicts[NOT_COMPARED] += without_stack;
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        printf("%" PRIu64 " %s\n", comparison.verdicts[verdict], verdict_names[verdict]);
    return comparison.verdicts[DIFFERENT] != 0;
}
