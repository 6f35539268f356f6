#include "runtimes/jit/source.h"

#include <ctype.h>
#include <sys/stat.h>

#include "compat/cursor.h"
#include "compat/text.h"

#define CHUNK_SIZE (64 * KIB)
#define MAX_READ_AT_ONCE (4 * MIB)
/* Of a perf map that is further ahead than this, only the end is read. */
#define MAX_BACKLOG (256 * MIB)
#define MAX_ENTRY_SIZE KIB
#define DUMP_MAGIC 0x4a695444

enum {
    DUMP_CODE_LOAD,
    DUMP_CODE_MOVE,
};

struct jit_entry {
    uint64_t start, size;
    char *name;
};

void jit_source_reset(struct jit_source *source)
{
    jit_ranges_clear(&source->ranges);
    source->offset = 0;
    source->is_behind = source->is_in_long_line = false;
}

/* The bytes end with a NUL. */
static size_t read_at(const struct jit_source *source, uint64_t offset, char *bytes, size_t room)
{
    ssize_t got = pread(source->fd, bytes, room - 1, (off_t)offset);
    size_t size = got < 0 ? 0 : (size_t)got;
    bytes[size] = '\0';
    return size;
}

/* "START SIZE name", in hex, with or without 0x. */
static bool parse_line(char *line, struct jit_entry *entry)
{
    uint64_t *numbers[] = {&entry->start, &entry->size};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        line += strspn(line, " \t");
        if (!isxdigit((unsigned char)*line))
            return false;
        *numbers[i] = strtoull(line, &line, 16);
        if (*line != ' ' && *line != '\t')
            return false;
    }
    entry->name = line;
    return true;
}

/* Both of these return how many bytes they have dealt with. */
static uint64_t take_lines(struct jit_source *source, char *bytes, size_t size)
{
    char *line = bytes;
    struct jit_entry entry;
    for (char *end; (end = memchr(line, '\n', size - (size_t)(line - bytes))); line = end + 1) {
        if (!source->is_in_long_line && parse_line(line, &entry))
            jit_ranges_add(&source->ranges, entry.start, entry.start + entry.size,
                           source->offset + (uint64_t)(line - bytes));
        source->is_in_long_line = false;
    }
    if (line > bytes || size < CHUNK_SIZE - 1)
        return (uint64_t)(line - bytes);
    if (!source->is_in_long_line && parse_line(line, &entry))
        jit_ranges_add(&source->ranges, entry.start, entry.start + entry.size, source->offset);
    source->is_in_long_line = true;
    return size;
}

struct dump_record {
    uint32_t kind, size;
    uint64_t moved_from;
    struct jit_entry entry;
};

static bool parse_record(char *bytes, size_t size, struct dump_record *record)
{
    struct cursor cursor = cursor_over(bytes, size);
    record->kind = cursor_u32(&cursor);
    record->size = cursor_u32(&cursor);
    cursor_u64(&cursor); /* the time */
    if (record->kind > DUMP_CODE_MOVE)
        return !cursor.failed;
    cursor_take(&cursor, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* pid, tid, vma */
    record->moved_from = record->kind == DUMP_CODE_MOVE ? cursor_u64(&cursor) : 0;
    record->entry.start = cursor_u64(&cursor);
    record->entry.size = cursor_u64(&cursor);
    cursor_u64(&cursor); /* a serial number */
    record->entry.name = bytes + size - cursor.left;
    return !cursor.failed;
}

static void take_record(struct jit_source *source, const struct dump_record *record,
                        uint64_t offset)
{
    const struct jit_range *moved = record->kind == DUMP_CODE_MOVE
                                        ? jit_ranges_find(&source->ranges, record->moved_from)
                                        : NULL;
    if (moved || record->kind == DUMP_CODE_LOAD)
        jit_ranges_add(&source->ranges, record->entry.start,
                       record->entry.start + record->entry.size, moved ? moved->entry : offset);
}

static uint64_t take_records(struct jit_source *source, char *bytes, size_t size, uint64_t left)
{
    const uint32_t least_record = 16;
    uint64_t at = 0;
    if (source->offset == 0) {
        struct cursor header = cursor_over(bytes, size);
        bool has_magic = cursor_u32(&header) == DUMP_MAGIC;
        cursor_u32(&header); /* the version */
        at = cursor_u32(&header);
        return has_magic && at <= left ? at : 0;
    }
    struct dump_record record;
    while (at < size && parse_record(bytes + at, size - at, &record) &&
           record.size >= least_record && record.size <= left - at) {
        take_record(source, &record, source->offset + at);
        at += record.size;
    }
    return at;
}

bool jit_source_read(struct jit_source *source)
{
    struct stat status;
    if (fstat(source->fd, &status) != 0)
        return false;
    uint64_t size = (uint64_t)status.st_size;
    if (size < source->offset)
        jit_source_reset(source);
    if (!source->is_dump && size - source->offset > MAX_BACKLOG) {
        jit_source_reset(source);
        source->offset = size - MAX_BACKLOG / 2;
        source->is_in_long_line = true;
    }
    char bytes[CHUNK_SIZE];
    size_t total = 0;
    uint64_t taken = 1;
    for (; taken && source->offset < size && total < MAX_READ_AT_ONCE; source->offset += taken) {
        uint64_t left = size - source->offset;
        size_t got = read_at(source, source->offset, bytes, MIN(sizeof bytes, left + 1));
        total += got;
        taken = source->is_dump ? take_records(source, bytes, got, left)
                                : take_lines(source, bytes, got);
    }
    source->is_behind = taken && source->offset < size;
    return status.st_nlink > 0;
}

/* V8 writes "JS:*name file:line:column", with a mark for the compiler that made the code. Taking
 * that apart makes one function of all its compilations. */
static uint32_t add_function(struct frame_names *names, char *text)
{
    static const char *const prefixes[] = {"JS:", "LazyCompile:", "Function:", "Script:", "Eval:"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (!text_after(text, prefixes[i]))
            continue;
        char *name = text + strlen(prefixes[i]);
        name += strspn(name, "~^+*'");
        char *file = strstr(name, " /") ? strstr(name, " /") : strrchr(name, ' ');
        if (!file)
            break;
        *file++ = '\0';
        unsigned long line = 0;
        char *colon;
        for (int numbers = 0; numbers < 2 && (colon = strrchr(file, ':')) && colon[1] &&
                              !colon[1 + strspn(colon + 1, "0123456789")];
             numbers++) {
            line = strtoul(colon + 1, NULL, 10);
            *colon = '\0';
        }
        return frame_names_add(names, *name ? name : "(anonymous)", file, (uint32_t)line);
    }
    return frame_names_add(names, text, "", 0);
}

/* NULL if the entry is no longer there: the file has been written afresh. */
static char *read_name(const struct jit_source *source, const struct jit_range *range, char *bytes)
{
    size_t size = read_at(source, range->entry, bytes, MAX_ENTRY_SIZE);
    struct dump_record record;
    if (source->is_dump)
        return parse_record(bytes, size, &record) && record.kind == DUMP_CODE_LOAD
                   ? record.entry.name
                   : NULL;
    struct jit_entry entry;
    bytes[strcspn(bytes, "\n")] = '\0';
    return parse_line(bytes, &entry) && range->start - entry.start < entry.size
               ? text_trim(entry.name)
               : NULL;
}

bool jit_source_name(struct jit_source *source, uint64_t address, struct frame_names *names,
                     uint32_t *function)
{
    struct jit_range *range = source->is_behind ? NULL : jit_ranges_find(&source->ranges, address);
    if (!range)
        return false;
    if (range->named_in != names->generation + 1) {
        char bytes[MAX_ENTRY_SIZE];
        char *name = read_name(source, range, bytes);
        if (!name) {
            jit_source_reset(source);
            return false;
        }
        range->function = add_function(names, name);
        range->named_in = names->generation + 1;
    }
    *function = range->function;
    return true;
}
