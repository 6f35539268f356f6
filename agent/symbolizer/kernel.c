#include "agent/symbolizer/kernel.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/utsname.h>

#include "compat/file.h"
#include "compat/text.h"
#include "symbolize/kallsyms.h"
#include "symbolize/vmlinux.h"

#define MAX_KERNEL_LIST (128 * MIB)
#define MAX_NOTES_SIZE (64 * KIB)

/* What cannot be read is empty. */
static void read_list(const struct binary *binary, const char *path, struct buffer *text)
{
    AUTO_CLOSE int fd = binary->files->open_host(binary->files->context, path);
    read_all(fd, MAX_KERNEL_LIST, text);
}

static struct debug_query query_for(const struct binary *binary)
{
    return (struct debug_query){binary->path, binary->kernel.build_id, "",
                                .kernel_release = binary->kernel.release};
}

void kernel_identify(struct binary *binary)
{
    AUTO_BUFFER struct buffer modules = {0}, state = {0}, notes = {0};
    struct utsname host;
    if (uname(&host) == 0)
        text_copy(binary->kernel.release, sizeof binary->kernel.release, host.release);
    if (read_file(AT_FDCWD, "/sys/kernel/notes", MAX_NOTES_SIZE, &notes))
        vmlinux_read_build_id(cursor_over(notes.data, notes.size), binary->kernel.build_id);
    read_list(binary, "/proc/modules", &modules);
    if (!read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &state))
        buffer_printf(&state, "%" PRId64, binary->symbolizer->opened_at);
    /* These decide whether addresses are hidden. */
    read_file(AT_FDCWD, "/proc/sys/kernel/kptr_restrict", KIB, &state);
    read_file(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", KIB, &state);
    struct debug_query query = query_for(binary);
    binary->identity =
        hash_mix(hash_pair(kallsyms_hash_modules(modules.data), hash_bytes(state.data, state.size)),
                 debug_file_fingerprint(&binary->places, &query));
    text_copy(binary->key, sizeof binary->key, "kernel");
}

bool kernel_read_symbols(const struct binary *binary, struct symbol_list *list)
{
    AUTO_BUFFER struct buffer kallsyms = {0}, modules = {0};
    read_list(binary, "/proc/kallsyms", &kallsyms);
    read_list(binary, "/proc/modules", &modules);
    kallsyms_parse(kallsyms.data, modules.data, list);
    return kallsyms.size;
}

void kernel_open_program(struct binary *binary, struct program *program)
{
    *program = (struct program){&binary->places, query_for(binary)};
    if (!*binary->kernel.build_id ||
        !debug_file_find(&binary->places, &program->query, &program->debug) ||
        !elf_file_map(&program->debug))
        return;
    AUTO_BUFFER struct buffer kallsyms = {0};
    read_list(binary, "/proc/kallsyms", &kallsyms);
    if (!vmlinux_find_bias(&program->debug, kallsyms.data, &program->bias))
        elf_file_close(&program->debug);
}
