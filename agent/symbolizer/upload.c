#include "agent/symbolizer/upload.h"

#include "agent/shipping/outbox.h"
#include "agent/symbolizer/capped.h"
#include "compat/clock.h"
#include "compat/log.h"
#include "symbolize/extract.h"

bool upload_is_on(const struct symbolizer *symbolizer)
{
    return symbolizer->settings->upload_symbols && symbolizer->outbox &&
           outbox_takes_symbols(symbolizer->outbox);
}

/* Sheds code, then details, until the file fits. */
static enum extract_result extract_what_fits(const struct symbolizer *symbolizer,
                                             const struct program *program, int fd)
{
    struct extract_options options = {true, symbolizer->settings->upload_code,
                                      outbox_symbols_limit(symbolizer->outbox)};
    enum extract_result result = extract_symbols(program, &options, fd);
    bool *const sheddable[] = {&options.with_code, &options.with_details};
    for (size_t i = 0; result == EXTRACT_TOO_LARGE && i < COUNT_OF(sheddable); i++) {
        *sheddable[i] = false;
        result = extract_symbols(program, &options, fd);
    }
    return result;
}

static bool queue(const struct symbolizer *symbolizer, const struct program *program,
                  const char *build_id)
{
    struct atomic_file file;
    struct error error;
    if (!outbox_begin_symbols(symbolizer->outbox, &file, &error))
        return false;
    enum extract_result result = extract_what_fits(symbolizer, program, file.fd);
    if (result == EXTRACT_DONE)
        return outbox_commit_symbols(symbolizer->outbox, &file, build_id, &error);
    atomic_file_abandon(&file);
    if (result != EXTRACT_FAILED)
        outbox_decline_symbols(symbolizer->outbox, build_id);
    return result == EXTRACT_NOTHING;
}

/* DWARF that went through dwz is of no use without the file that it shares with others. */
static bool queue_alternate(const struct binary *binary, const struct elf_file *debug)
{
    char id[BUILD_ID_TEXT_SIZE];
    AUTO_PROGRAM struct program shared = {0};
    if (!debug_file_alternate_id(debug, id) ||
        !outbox_wants_symbols(binary->symbolizer->outbox, id) ||
        !debug_file_find_alternate(&binary->places, binary->path, debug, &shared.file))
        return true;
    return elf_file_map(&shared.file) && queue(binary->symbolizer, &shared, id);
}

static bool queue_binary(void *context)
{
    struct binary *binary = context;
    AUTO_PROGRAM struct program program;
    binary_open_program(binary, &program);
    const struct elf_file *richest = program_richest_file(&program);
    return !elf_file_has_sections(richest) ||
           (queue(binary->symbolizer, &program, binary->build_id) &&
            queue_alternate(binary, richest));
}

static void upload(struct binary *binary)
{
    const struct symbolizer *symbolizer = binary->symbolizer;
    enum capped_outcome outcome = run_capped(queue_binary, binary, symbolizer->settings->memory_cap,
                                             monotonic_ns() + symbolizer->settings->time_per_file);
    if (outcome == CAPPED_GAVE_UP) {
        log_warning("cannot queue the symbols of %s; raise --upload-size or free some disk space",
                    binary->path);
    } else if (outcome != CAPPED_DONE) {
        log_warning("cannot extract the symbols of %s; check the file, or raise --symbolize-%s",
                    binary->path, outcome == CAPPED_OVER_TIME ? "time" : "memory");
        outbox_decline_symbols(symbolizer->outbox, binary->build_id);
    }
}

void upload_unnamed_files(struct symbolizer *symbolizer, const struct profile *profile,
                          const struct symbolizer_files *files)
{
    for (uint32_t i = 0; i < profile->mappings.count; i++) {
        struct binary binary;
        binary_init_from(&binary, symbolizer, files, profile, i);
        if (profile->mappings.items[i].has_functions || !*binary.build_id ||
            !outbox_wants_symbols(symbolizer->outbox, binary.build_id))
            continue;
        binary_identify(&binary);
        if (binary_may_be_uploaded(&binary))
            upload(&binary);
        else
            log_detail("the symbols of %s stay on this host, since another user wrote it",
                       binary.path);
    }
}
