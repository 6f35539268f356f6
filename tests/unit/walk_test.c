/* The walker on this program's own stack, with no privilege, beside the compiler's unwinder. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <ucontext.h>
#include <unwind.h>

#include "compat/file.h"
#include "compat/proc.h"
#include "unwind/walk.h"

enum {
    MAX_FILES = 32,
    DEPTH = 20
};

static struct {
    struct code_range ranges[MAX_FILES];
    struct image images[MAX_FILES];
    size_t count;
    uint64_t stack_end;
    struct unwinder unwinder;
    struct walk walk;
} self;

static struct {
    struct walk_position start;
    uint8_t bytes[256 * KIB];
    struct memory stack;
    uint64_t callers[128];
    size_t caller_count;
} taken;

static const struct code_range *find_code(void *context, uint64_t address)
{
    (void)context;
    for (size_t i = 0; i < self.count; i++)
        if (address >= self.ranges[i].start && address < self.ranges[i].end)
            return &self.ranges[i];
    return NULL;
}

static void read_own_mappings(void)
{
    AUTO_BUFFER struct buffer maps = {0};
    assert_true(read_file(AT_FDCWD, "/proc/self/maps", MAX_MAPS_SIZE, &maps));
    elf_version(EV_CURRENT);
    struct maps_line line;
    for (char *text = maps.data; proc_next_mapping(&text, &line) && self.count < MAX_FILES;) {
        const struct mmap_event *note = &line.mapping;
        if (strcmp(note->path, "[stack]") == 0)
            self.stack_end = note->end;
        bool is_needed =
            strstr(note->path, "_test") || strstr(note->path, "/libc") || strstr(note->path, "san");
        if (!line.is_executable || !is_needed)
            continue;
        uint32_t number = (uint32_t)self.count++;
        struct image *image = &self.images[number];
        uint64_t address = 0;
        Elf *elf = elf_begin(open(note->path, O_RDONLY), ELF_C_READ_MMAP, NULL);
        assert_true(image_init(image, number + 1, elf));
        assert_true(image_address_of(image, note->offset, note->end - note->start, &address));
        self.ranges[number] =
            (struct code_range){note->start, note->end, note->start - address, image, number};
    }
    self.unwinder = (struct unwinder){.find_code = find_code};
    rule_cache_init(&self.unwinder.rules);
}

static _Unwind_Reason_Code note_caller(struct _Unwind_Context *context, void *unused)
{
    (void)unused;
    if (_Unwind_GetIP(context) && taken.caller_count < COUNT_OF(taken.callers))
        taken.callers[taken.caller_count++] = _Unwind_GetIP(context);
    return _URC_NO_REASON;
}

/* As the kernel takes a sample. ASan would object to reading other frames' red zones. */
static __attribute__((noinline, no_sanitize_address)) void take_sample(int unused)
{
    (void)unused;
#ifdef __x86_64__
    static ucontext_t context;
    getcontext(&context);
    const greg_t *saved = context.uc_mcontext.gregs;
    const int order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
                         REG_RBP, REG_RSP, REG_RIP, REG_R8,  REG_R9,  REG_R10,
                         REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    uint64_t sampled[COUNT_OF(order)];
    for (size_t i = 0; i < COUNT_OF(order); i++)
        sampled[i] = (uint64_t)saved[order[i]];
    taken.start.machine = machine_of_sample(false, sampled, &taken.start.registers);
    uint64_t sp = (uint64_t)saved[REG_RSP];
    taken.stack = (struct memory){sp, taken.bytes, MIN(self.stack_end - sp, sizeof taken.bytes)};
    for (size_t i = 0; i < taken.stack.size; i++)
        taken.bytes[i] = ((const volatile uint8_t *)sp)[i];
#endif
    taken.caller_count = 0;
    _Unwind_Backtrace(note_caller, NULL);
    __asm__ volatile("");
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void descend(int depth, bool by_signal)
{
    if (depth)
        descend(depth - 1, by_signal);
    else if (by_signal)
        raise(SIGUSR1);
    else
        take_sample(0);
    __asm__ volatile("");
}

static void sample_and_walk(bool by_signal)
{
    if (!self.count)
        read_own_mappings();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = take_sample}, NULL);
    descend(DEPTH, by_signal);
    if (!taken.start.machine) {
        print_message("this test reads the registers of x86-64 only\n");
        skip();
    }
    walk_stack(&self.unwinder, &taken.start, &taken.stack, &self.walk);
}

/* All but the leaf, which the two saw at different instructions. Signal frames aside, ours are the
 * return addresses less one. */
static size_t count_exact_frames(void)
{
    size_t exact = 0;
    for (size_t i = 1; i < self.walk.count; i++) {
        uint64_t pc = self.walk.frames[i].address + self.ranges[self.walk.frames[i].file].bias;
        assert_in_range(taken.callers[i] - pc, 0, 1);
        exact += taken.callers[i] == pc;
    }
    return exact;
}

TEST(the_walk_is_the_compilers)
{
    for (int by_signal = 0; by_signal <= 1; by_signal++) {
        sample_and_walk(by_signal);
        assert_int_equal(self.walk.end, WALK_ROOT);
        assert_true(self.walk.count > DEPTH);
        assert_int_equal(self.walk.count, taken.caller_count);
        assert_int_equal(count_exact_frames(), by_signal ? 2 : 0);
    }
}

TEST(a_second_walk_asks_libdw_nothing)
{
    sample_and_walk(true);
    uint64_t misses = self.unwinder.rules.misses;
    walk_stack(&self.unwinder, &taken.start, &taken.stack, &self.walk);
    assert_true(misses > 0);
    assert_int_equal(self.unwinder.rules.misses, misses);
}

TEST(a_short_copy_gives_a_true_beginning_and_can_be_resumed)
{
    sample_and_walk(true);
    size_t whole = self.walk.count;
    struct memory stack = taken.stack;
    for (stack.size = 0;; stack.size += 8) {
        walk_stack(&self.unwinder, &taken.start, &stack, &self.walk);
        if (self.walk.end == WALK_ROOT)
            break;
        assert_int_equal(self.walk.end, WALK_COPY_ENDED);
        count_exact_frames();
        size_t walked = self.walk.count;
        struct walk_position position = self.walk.position;
        walk_stack(&self.unwinder, &position, &taken.stack, &self.walk);
        assert_int_equal(self.walk.end, WALK_ROOT);
        assert_int_equal(walked - 1 + self.walk.count, whole);
    }
    assert_int_equal(self.walk.count, whole);
}

TEST(a_stack_of_noise_is_never_called_whole)
{
    sample_and_walk(false);
    self.unwinder.uses_frame_pointers = true;
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        for (size_t at = 0; at + 8 <= MIN(taken.stack.size, 4 * KIB); at += 8) {
            uint64_t word =
                seeded_below(&seed, 2) ? seeded_below(&seed, UINT64_MAX) : taken.stack.address + at;
            memcpy(taken.bytes + at, &word, sizeof word);
        }
        walk_stack(&self.unwinder, &taken.start, &taken.stack, &self.walk);
        assert_int_not_equal(self.walk.end, WALK_ROOT);
        assert_int_equal(self.walk.count, 1);
    }
}

RUN_TESTS(cmocka_unit_test(the_walk_is_the_compilers),
          cmocka_unit_test(a_second_walk_asks_libdw_nothing),
          cmocka_unit_test(a_short_copy_gives_a_true_beginning_and_can_be_resumed),
          cmocka_unit_test(a_stack_of_noise_is_never_called_whole))
