#include "runtimes/dotnet/assemblies.h"

#include <zlib.h>

#include "compat/file.h"

#define SMALLEST_PAGE (4 * KIB)
/* How far an image's start may lie before its strings, and how much of that may be unmapped. */
#define MAX_IMAGE_SIZE (64 * MIB)
#define MAX_GAP (128 * KIB)
#define MAX_ASSEMBLIES 512
#define MAX_PDB_SIZE (16 * MIB)
#define MAX_PDB_BYTES (32 * MIB) /* of all processes */

/* The PE format. */
enum {
    PE_HEADERS_SIZE = 1024,
    DIRECTORY_DEBUG = 6,
    DIRECTORY_CLI = 14,
    MAX_DEBUG_ENTRIES = 8,
    DEBUG_CODEVIEW = 2,
    DEBUG_EMBEDDED_PDB = 17,
    GUID_SIZE = 16,
};

struct pe_image {
    uint64_t base;
    struct memory headers; /* from address 0 */
    uint64_t directories, sections, section_count;
    bool is_flat; /* mapped as the file is, and not section by section */
};

static uint64_t address_of(const struct pe_image *image, uint64_t rva)
{
    const uint64_t entry_size = 40;
    for (uint64_t i = 0; image->is_flat && i < image->section_count; i++) {
        const uint64_t entry = image->sections + i * entry_size;
        const uint64_t offset = rva - memory_value(&image->headers, entry + 12, 4);
        if (offset < memory_value(&image->headers, entry + 16, 4))
            return image->base + memory_value(&image->headers, entry + 20, 4) + offset;
    }
    return image->base + rva;
}

/* Its address is in the lower half, and its size in the upper. */
static uint64_t directory_of(const struct pe_image *image, unsigned number)
{
    return memory_value(&image->headers, image->directories + number * WORD_SIZE, WORD_SIZE);
}

/* Whether the image is the one that holds the assembly's name. */
static bool open_image(const struct runtime_process *process, struct pe_image *image,
                       struct assembly *assembly)
{
    const uint64_t pe = memory_value(&image->headers, 0x3c, 4), optional = pe + 24;
    const bool is_64_bit = memory_value(&image->headers, optional, 2) == 0x20b;
    image->directories = optional + (is_64_bit ? 112 : 96);
    image->sections = optional + memory_value(&image->headers, pe + 20, 2);
    image->section_count = memory_value(&image->headers, pe + 6, 1);
    for (int is_flat = 0; is_flat < 2; is_flat++) {
        image->is_flat = is_flat;
        const uint64_t cli = address_of(image, (uint32_t)directory_of(image, DIRECTORY_CLI));
        struct metadata *metadata = &assembly->metadata;
        *metadata = (struct metadata){process};
        if (metadata_open(metadata, address_of(image, (uint32_t)remote_word(process, cli + 8))) &&
            assembly->name_at >= metadata->strings && assembly->name_at < metadata->strings_end)
            return true;
    }
    return false;
}

/* Only later versions say where a module's image starts, but in all its name lies within that. */
static bool find_image(const struct runtime_process *process, struct assembly *assembly,
                       uint8_t headers[PE_HEADERS_SIZE], struct pe_image *image)
{
    uint64_t page = assembly->name_at - assembly->name_at % SMALLEST_PAGE;
    for (uint64_t last_read = page;
         assembly->name_at - page < MAX_IMAGE_SIZE && last_read - page <= MAX_GAP;
         page -= SMALLEST_PAGE) {
        if (!remote_read(process, page, headers, PE_HEADERS_SIZE))
            continue;
        last_read = page;
        *image = (struct pe_image){page, {0, headers, PE_HEADERS_SIZE}};
        if (memcmp(headers, "MZ", 2) == 0 && open_image(process, image, assembly))
            return true;
    }
    return false;
}

/* After a signature and its size, it is raw deflate. */
static void read_embedded_pdb(const struct runtime_process *process, uint64_t address, size_t size,
                              size_t room, struct buffer *pdb)
{
    const size_t plain_size = remote_word(process, address) >> 32;
    AUTO_FREE uint8_t *packed = size <= room && plain_size <= room ? allocate(size + 1, 1) : NULL;
    if (!packed || !remote_read(process, address, packed, size) || size < WORD_SIZE)
        return;
    z_stream stream = {.next_in = packed + WORD_SIZE,
                       .avail_in = (uInt)(size - WORD_SIZE),
                       .next_out = (Bytef *)buffer_reserve(pdb, plain_size),
                       .avail_out = (uInt)plain_size};
    if (inflateInit2(&stream, -MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END)
        buffer_commit(pdb, stream.total_out);
    inflateEnd(&stream);
}

/* A PDB counts only if its id is the one that the image asks for. */
static void read_pdb(struct dotnet *dotnet, const struct pe_image *image, struct assembly *assembly)
{
    const struct runtime_process *process = dotnet->process;
    const size_t room = MIN(MAX_PDB_SIZE, MAX_PDB_BYTES - dotnet->shared->pdb_bytes);
    const uint64_t directory = directory_of(image, DIRECTORY_DEBUG);
    struct {
        uint32_t flags, stamp, version, type, size, rva, file_offset;
    } entries[MAX_DEBUG_ENTRIES];
    const size_t count = remote_read_some(process, address_of(image, (uint32_t)directory), entries,
                                          MIN(directory >> 32, sizeof entries)) /
                         sizeof *entries;
    struct buffer *bytes = &assembly->pdb_bytes;
    uint8_t wanted[GUID_SIZE] = {0};
    bool has_id = false;
    for (size_t i = 0; i < count; i++) {
        const uint64_t data = address_of(image, entries[i].rva);
        /* A ReadyToRun image names its native symbols first. */
        if (entries[i].type == DEBUG_CODEVIEW && entries[i].version)
            has_id = remote_read(process, data + 4, wanted, sizeof wanted);
        else if (entries[i].type == DEBUG_EMBEDDED_PDB && !bytes->size)
            read_embedded_pdb(process, data, entries[i].size, room, bytes);
    }
    AUTO_CLOSE int fd =
        has_id && !bytes->size ? process->open_pdb(process->context, image->base) : -1;
    const bool is_read = fd < 0 || read_all(fd, room, bytes);
    assembly->pdb = (struct metadata){.bytes = {0, (const uint8_t *)bytes->data, bytes->size}};
    struct cursor id = {0};
    if (is_read && bytes->size && metadata_open(&assembly->pdb, 0))
        id = cursor_at(&assembly->pdb.bytes, assembly->pdb.pdb_id);
    if (id.failed || id.left < sizeof wanted || memcmp(id.at, wanted, sizeof wanted) != 0)
        buffer_free(bytes);
    dotnet->shared->pdb_bytes += bytes->size;
}

static void forget_assembly(struct dotnet *dotnet, struct assembly **slot)
{
    dotnet->shared->pdb_bytes -= (*slot)->pdb_bytes.size;
    buffer_free(&(*slot)->pdb_bytes);
    free(*slot);
    *slot = dotnet->assemblies.items[--dotnet->assemblies.count];
}

void dotnet_forget_assemblies(struct dotnet *dotnet)
{
    while (dotnet->assemblies.count)
        forget_assembly(dotnet, dotnet->assemblies.items);
    ARRAY_FREE(dotnet->assemblies);
}

const struct assembly *dotnet_assembly(struct dotnet *dotnet, uint64_t module)
{
    const struct runtime_process *process = dotnet->process;
    const uint64_t name_at = remote_word(process, module + dotnet->layout->module.simple_name);
    ARRAY_EACH (slot, dotnet->assemblies) {
        if ((*slot)->module != module)
            continue;
        /* It may have been unloaded, and another loaded in its place. */
        if ((*slot)->name_at == name_at &&
            (*slot)->identity == remote_word(process, (*slot)->metadata.guids))
            return *slot;
        forget_assembly(dotnet, slot);
        break;
    }
    if (dotnet->assemblies.count == MAX_ASSEMBLIES)
        forget_assembly(dotnet, &dotnet->assemblies.items[module / WORD_SIZE % MAX_ASSEMBLIES]);
    struct assembly *assembly = NEW(struct assembly);
    *assembly = (struct assembly){module, name_at};
    ARRAY_PUSH(dotnet->assemblies, assembly);
    uint8_t headers[PE_HEADERS_SIZE];
    struct pe_image image;
    assembly->has_metadata = find_image(process, assembly, headers, &image);
    assembly->identity = remote_word(process, assembly->metadata.guids);
    if (assembly->has_metadata)
        read_pdb(dotnet, &image, assembly);
    return assembly;
}
