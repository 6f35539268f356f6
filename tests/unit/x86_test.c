/* Reading unwind rules off the code, checked against the CFI that the C library comes with. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>

#include "compat/file.h"
#include "compat/proc.h"
#include "unwind/rules.h"

#ifdef __x86_64__
#include "unwind/x86/decode.h"

static Elf *open_c_library(void)
{
    AUTO_BUFFER struct buffer maps = {0};
    read_file(AT_FDCWD, "/proc/self/maps", MAX_MAPS_SIZE, &maps);
    elf_version(EV_CURRENT);
    struct maps_line line;
    for (char *text = maps.data; proc_next_mapping(&text, &line);)
        if (strstr(line.mapping.path, "/libc.so") || strstr(line.mapping.path, "/libc-2"))
            return elf_begin(open(line.mapping.path, O_RDONLY), ELF_C_READ_MMAP, NULL);
    return NULL;
}

struct score {
    unsigned functions, ended_right, compared, scanned, same, from_entry, same_from_entry;
};

static void score_function(struct rule_cache *cache, struct image *image, const GElf_Sym *symbol,
                           struct score *score)
{
    struct memory code = image_code(image, symbol->st_value);
    struct cursor cursor =
        cursor_over(code.bytes + (symbol->st_value - code.address), symbol->st_size);
    struct x86_instruction instruction;
    /* A row from after an epilogue must not be cached for the epilogue too. */
    rule_for(cache, image, symbol->st_value + symbol->st_size - 1, false);
    for (uint64_t address = symbol->st_value;
         cursor.left && x86_decode(&cursor, true, &instruction);
         address = symbol->st_value + symbol->st_size - cursor.left) {
        const struct rule *told = rule_for(cache, image, address, false);
        bool is_padding = instruction.opcode == 0x90 || instruction.opcode == X86_ESCAPED + 0x1f;
        if (is_padding || told->kind != RULE_SIMPLE || told->cfa_register != image->machine->sp)
            continue;
        struct rule found = rule_from_code(image, address, false);
        score->compared++;
        score->scanned += found.kind == RULE_SCANNED;
        score->same += found.kind == RULE_SCANNED && found.cfa_register == told->cfa_register &&
                       found.cfa_offset == told->cfa_offset;
        if (score->compared % 16)
            continue;
        struct scan_request request = {image->machine, code, address};
        found = image->machine->read_prologue(&request, symbol->st_value, address + 1).layout.rule;
        score->from_entry += found.kind == RULE_SCANNED;
        score->same_from_entry += found.kind == RULE_SCANNED &&
                                  found.cfa_register == told->cfa_register &&
                                  found.cfa_offset == told->cfa_offset;
    }
    score->functions++;
    score->ended_right += cursor.left == 0 && !cursor.failed;
}

TEST(the_scan_agrees_with_cfi_all_over_the_c_library)
{
    static struct image image;
    struct rule_cache cache;
    struct score score = {0};
    assert_true(image_init(&image, 1, open_c_library()));
    rule_cache_init(&cache);
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image.elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_DYNSYM)
            for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++)
                if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size)
                    score_function(&cache, &image, &symbol, &score);
    rule_cache_free(&cache);
    print_message("%u of %u functions decoded to their end; of %u instructions %u got a rule, %u "
                  "the CFI's\n",
                  score.ended_right, score.functions, score.compared, score.scanned, score.same);
    print_message("%u of %u rules from a prologue are the CFI's\n", score.same_from_entry,
                  score.from_entry);
    assert_true(score.functions > 1000);
    assert_true(score.ended_right >= score.functions - score.functions / 200);
    assert_true(score.scanned >= score.compared / 100 * 95);
    assert_true(score.same >= score.scanned - score.scanned / 1000);
    assert_true(score.from_entry >= score.compared / 16 / 100 * 90);
    assert_true(score.same_from_entry >= score.from_entry - score.from_entry / 1000);
}

TEST(a_jump_through_a_register_is_a_tail_call_only_as_a_whole_function)
{
    static const uint8_t thunk[] = {0x00, 0xff, 0xe2, 0x66, 0x2e};
    static const uint8_t in_switch[] = {0xd0, 0xff, 0xe0, 0x66, 0x2e};
    const struct machine *machine = machine_of_elf(EM_X86_64);
    struct scan_request request = {machine, {0xfff, thunk, sizeof thunk}, 0x1000};
    assert_int_equal(machine->scan(&request).kind, RULE_SCANNED);
    assert_int_equal(machine->scan(&request).cfa_offset, 8);
    request.code.bytes = in_switch;
    assert_int_equal(machine->scan(&request).kind, RULE_NONE);
}

#define LENGTH_OF(bytes) length_of(bytes, sizeof(bytes) - 1)

static void length_of(const char *bytes, size_t size)
{
    struct x86_instruction instruction;
    struct cursor whole = cursor_over(bytes, size);
    assert_true(x86_decode(&whole, true, &instruction));
    assert_int_equal(whole.left, 0);
    struct cursor cut = cursor_over(bytes, size - 1);
    assert_false(x86_decode(&cut, true, &instruction));
}

TEST(vector_and_other_long_forms_have_their_lengths)
{
    LENGTH_OF("\xc5\xf8\x77");                             /* vzeroupper */
    LENGTH_OF("\xc5\xfd\x70\xc1\x1b");                     /* vpshufd $27, %ymm1, %ymm0 */
    LENGTH_OF("\xc4\xe3\x7d\x39\x44\x24\x10\x01");         /* vextracti128 $1, %ymm0, 16(%rsp) */
    LENGTH_OF("\x62\xf1\xfe\x48\x6f\x47\x01");             /* vmovdqu64 64(%rdi), %zmm0 */
    LENGTH_OF("\x66\x0f\x38\x00\xc1");                     /* pshufb %xmm1, %xmm0 */
    LENGTH_OF("\x48\xb8\x01\x02\x03\x04\x05\x06\x07\x08"); /* movabs */
    LENGTH_OF("\x66\xf7\x04\x25\x00\x10\x00\x00\x01\x00"); /* testw $1, 0x1000 */
}

RUN_TESTS(cmocka_unit_test(the_scan_agrees_with_cfi_all_over_the_c_library),
          cmocka_unit_test(a_jump_through_a_register_is_a_tail_call_only_as_a_whole_function),
          cmocka_unit_test(vector_and_other_long_forms_have_their_lengths))
#else
int main(void)
{
    puts("skipped: only an x86-64 build has this code");
    return 77;
}
#endif
