#include "symbolize/program.h"

#include "compat/text.h"
#include "symbolize/go_lines.h"

void program_open(struct program *program, int fd, const char *path, const char *build_id,
                  const struct debug_places *places)
{
    *program = (struct program){places};
    elf_file_open(&program->file, fd);
    program->query = debug_query_for(&program->file, path, build_id);
    if (!elf_file_has_section(&program->file, ".debug_info") &&
        debug_file_find(places, &program->query, &program->debug))
        elf_file_map(&program->debug);
    program->bias = elf_file_bias(&program->file, program_richest_file(program));
    program->has_go =
        go_table_open(&program->go, &program->file) || go_table_open(&program->go, &program->debug);
}

void program_close(struct program *program)
{
    dwarf_file_close(&program->dwarf);
    elf_file_close(&program->debug);
    elf_file_close(&program->file);
}

const struct elf_file *program_richest_file(const struct program *program)
{
    return program->debug.elf ? &program->debug : &program->file;
}

bool program_check_dwarf(const struct program *program, char missing[BUILD_ID_TEXT_SIZE])
{
    const struct elf_file *file = program_richest_file(program);
    if (!elf_file_has_section(file, ".debug_info")) {
        text_copy(missing, BUILD_ID_TEXT_SIZE, program->query.build_id);
        return false;
    }
    AUTO_ELF_FILE struct elf_file alternate = {0};
    if (debug_file_alternate_id(file, missing) &&
        !debug_file_find_alternate(program->places, program->query.path, file, &alternate))
        return false;
    *missing = '\0';
    return true;
}

void program_open_details(struct program *program)
{
    const struct elf_file *file = program_richest_file(program);
    program->dwarf = (struct dwarf_file){file, program->places, program->query.path, program->bias};
    dwarf_file_open(&program->dwarf);
}

void program_tabulate_parts(struct program *program, struct table_builder *builder)
{
    span_list parts = {0};
    dwarf_file_map_parts(&program->dwarf, &parts);
    if (program->has_go)
        go_lines_map_parts(&program->go, &parts);
    /* The spans of a part are still together. */
    for (size_t i = 0; i < parts.count; i++)
        builder->origin.part_count += !i || parts.items[i].value != parts.items[i - 1].value;
    spans_flatten(&parts);
    table_add_numbers(builder, &parts);
    ARRAY_FREE(parts);
}

void program_tabulate_part(struct program *program, uint32_t part, struct table_builder *builder)
{
    if (!(part & GO_PART))
        dwarf_file_tabulate(&program->dwarf, part, builder);
    else if (program->has_go)
        go_lines_tabulate(&program->go, part, builder);
}
