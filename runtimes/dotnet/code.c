#include "runtimes/dotnet/code.h"

enum {
    MAX_LISTED_SECTIONS = 4096,
    MAX_FRAGMENTS = 32,
    MAX_IMAGE_SECTIONS = 64,
    MAX_FUNCLETS = 256,
    MAX_HASH_PROBES = 64,
    /* Each word of a nibble map stands for 256 bytes of code, so this reaches back 256 KiB. */
    NIBBLE_WORDS_AT_ONCE = 64,
    MAX_NIBBLE_READS = 16,
};

/* inc/readytorun.h. */
enum {
    READYTORUN_SIGNATURE = 0x525452,
    SECTION_RUNTIME_FUNCTIONS = 102,
    SECTION_DEBUG_INFO = 105,
    SECTION_DELAY_LOAD_THUNKS = 106,
};

struct runtime_function {
    uint32_t begin, end, unwind_info; /* from the section's start */
};

static uint64_t find_in_list(const struct dotnet *dotnet, uint64_t address)
{
    uint64_t at = remote_word(dotnet->process, dotnet->code_ranges);
    struct remote_object section;
    for (int i = 0; i < MAX_LISTED_SECTIONS &&
                    remote_object_read(dotnet->process, at, CLR_SECTION_SIZE, &section);
         i++, at = field_u64(&section, dotnet->layout->section.next))
        if (address >= field_u64(&section, CLR_SECTION_BEGIN) &&
            address < field_u64(&section, CLR_SECTION_END))
            return at;
    return 0;
}

/* vm/codeman.h: five levels of tables, each indexed by 8 of 57 bits, lead to a list of fragments.
 * The lowest bit of each pointer is a flag. */
static uint64_t find_in_map(const struct dotnet *dotnet, uint64_t address)
{
    struct {
        uint64_t next, begin, end, section;
    } fragment = {dotnet->code_ranges};
    for (int shift = 49; shift >= 17 && fragment.next; shift -= 8)
        fragment.next = remote_word(dotnet->process, (fragment.next & ~1UL) +
                                                         (uint8_t)(address >> shift) * WORD_SIZE);
    for (int i = 0; i < MAX_FRAGMENTS && fragment.next &&
                    remote_read(dotnet->process, fragment.next & ~1UL, &fragment, sizeof fragment);
         i++)
        if (address >= fragment.begin && address < fragment.end)
            return fragment.section;
    return 0;
}

/* Several assemblies may share one image, whose ReadyToRunInfo each of theirs points to. */
static void read_image(const struct dotnet *dotnet, uint64_t module, struct code_section *section)
{
    const struct runtime_process *process = dotnet->process;
    const struct clr_layout *layout = dotnet->layout;
    const uint64_t own = remote_word(process, module + layout->module.ready_to_run_info);
    const uint64_t info = remote_word(process, own + layout->ready_to_run.composite);
    struct {
        uint32_t signature, version, flags, count;
        struct {
            uint32_t type, address, size;
        } sections[MAX_IMAGE_SECTIONS];
    } header;
    if (!remote_read(process, remote_word(process, info + layout->ready_to_run.header), &header,
                     sizeof header) ||
        header.signature != READYTORUN_SIGNATURE)
        return;
    section->entry_points = info + layout->ready_to_run.entry_point_buckets;
    for (size_t i = 0; i < MIN(header.count, MAX_IMAGE_SECTIONS); i++) {
        const uint64_t start = section->begin + header.sections[i].address;
        if (header.sections[i].type == SECTION_RUNTIME_FUNCTIONS) {
            section->functions = start;
            section->function_count = header.sections[i].size / sizeof(struct runtime_function);
        } else if (header.sections[i].type == SECTION_DEBUG_INFO) {
            section->debug_info = start;
        } else if (header.sections[i].type == SECTION_DELAY_LOAD_THUNKS) {
            section->thunks = start;
            section->thunks_end = start + header.sections[i].size;
        }
    }
}

static const struct code_section *find_section(struct dotnet *dotnet, uint64_t address)
{
    const struct clr_layout *layout = dotnet->layout;
    struct code_section *section = dotnet->sections;
    for (; section < dotnet->sections + KNOWN_SECTIONS; section++)
        if (address >= section->begin && address < section->end)
            break;
    if (section == dotnet->sections + KNOWN_SECTIONS)
        section = &dotnet->sections[dotnet->sections_read++ % KNOWN_SECTIONS];
    else if (!section->is_collectible)
        return section;
    struct remote_object fields;
    *section = (struct code_section){0};
    if (!remote_object_read(dotnet->process,
                            layout->section.next ? find_in_list(dotnet, address)
                                                 : find_in_map(dotnet, address),
                            CLR_SECTION_SIZE, &fields))
        return NULL;
    const uint32_t flags = field_u32(&fields, layout->section.flags);
    *section =
        (struct code_section){field_u64(&fields, CLR_SECTION_BEGIN),
                              field_u64(&fields, CLR_SECTION_END), flags & CLR_SECTION_COLLECTIBLE};
    if (flags & CLR_SECTION_CODE_HEAP) {
        const uint64_t heap = field_u64(&fields, layout->section.heap);
        section->map_base = remote_word(dotnet->process, heap + CLR_HEAP_MAP_BASE);
        section->nibble_map = remote_word(dotnet->process, heap + CLR_HEAP_NIBBLE_MAP);
    } else if (field_u64(&fields, layout->section.module)) {
        read_image(dotnet, field_u64(&fields, layout->section.module), section);
    }
    return section;
}

/* inc/nibblemapmacros.h. A nibble stands for 32 bytes, the highest first, and holds 1 more than the
 * 4-byte unit at which a method starts in them. From .NET 10, a word within a method holds that
 * method's offset, with 9 added to its lowest nibble. */
static bool find_start_in_word(uint32_t word, uint64_t word_offset, uint64_t offset,
                               uint64_t *start)
{
    enum {
        FIRST_POINTER_NIBBLE = 9
    };
    if ((word & 0xf) >= FIRST_POINTER_NIBBLE) {
        *start = (word & ~0xfU) + ((word & 0xf) - FIRST_POINTER_NIBBLE) * 4;
        return true;
    }
    for (uint64_t bucket = 7; word; word >>= 4, bucket--) {
        *start = word_offset + bucket * 32 + (uint64_t)(word & 0xf) * 4 - 4;
        if (word & 0xf && *start <= offset)
            return true;
    }
    return false;
}

static uint64_t find_method_start(const struct dotnet *dotnet, const struct code_section *heap,
                                  uint64_t address)
{
    const uint64_t offset = address - heap->map_base;
    uint32_t words[NIBBLE_WORDS_AT_ONCE];
    uint64_t end = offset / 256 + 1, start;
    for (int reads = 0; reads < MAX_NIBBLE_READS && end; reads++) {
        size_t count = MIN(end, COUNT_OF(words));
        if (!remote_read(dotnet->process, heap->nibble_map + (end - count) * sizeof *words, words,
                         count * sizeof *words))
            return 0;
        while (count--)
            if (find_start_in_word(words[count], --end * 256, offset, &start))
                return heap->map_base + start;
    }
    return 0;
}

/* The position in a sorted table of the function that holds an address, which it puts in `code`.
 * UINT64_MAX if there is none. */
static uint64_t find_function(const struct dotnet *dotnet, uint64_t table, uint64_t count,
                              uint64_t base, uint64_t address, struct managed_code *code)
{
    struct runtime_function function;
    for (uint64_t low = 0, high = count; low < high;) {
        const uint64_t middle = (low + high) / 2;
        if (!remote_read(dotnet->process, table + middle * sizeof function, &function,
                         sizeof function))
            break;
        if (address < base + function.begin) {
            high = middle;
        } else if (address >= base + function.end) {
            low = middle + 1;
        } else {
            code->function_start = base + function.begin;
            code->function_end = base + function.end;
            code->unwind_info = base + function.unwind_info;
            return middle;
        }
    }
    return UINT64_MAX;
}

/* The word before a method points to its header. That before a block of stubs is a small number. */
static bool find_in_heap(const struct dotnet *dotnet, const struct code_section *heap,
                         uint64_t address, struct managed_code *code)
{
    code->start = find_method_start(dotnet, heap, address);
    const uint64_t at = code->start ? remote_word(dotnet->process, code->start - WORD_SIZE) : 0;
    struct remote_object header;
    if (at < 64 * KIB || !remote_object_read(dotnet->process, at, CLR_CODE_FUNCTIONS, &header))
        return false;
    code->method = field_u64(&header, CLR_CODE_METHOD);
    code->debug_info = field_u64(&header, CLR_CODE_DEBUG_INFO);
    return find_function(dotnet, at + CLR_CODE_FUNCTIONS,
                         field_u32(&header, CLR_CODE_FUNCTION_COUNT), heap->begin, address,
                         code) != UINT64_MAX;
}

/* The PtrHashMap of vm/hash.cpp, which holds each method of the image that has been called. Its
 * first bucket holds the number of the others. */
static uint64_t method_at_entry(const struct dotnet *dotnet, uint64_t buckets, uint32_t count,
                                uint64_t entry)
{
    struct {
        uint64_t keys[4], values[4];
    } bucket;
    const uint32_t step = 1 + ((uint32_t)(entry >> 5) + 1) % (count - 1);
    uint32_t seed = (uint32_t)(entry >> 2);
    for (int probe = 0; probe < MAX_HASH_PROBES; probe++, seed += step) {
        if (!remote_read(dotnet->process, buckets + (1 + seed % count) * sizeof bucket, &bucket,
                         sizeof bucket))
            break;
        for (size_t i = 0; i < COUNT_OF(bucket.keys); i++)
            if (bucket.keys[i] == entry)
                return bucket.values[i] << 1;
        const bool has_overflowed = bucket.values[0] >> 63;
        if (!has_overflowed)
            break;
    }
    return 0;
}

/* A method's funclets follow it in the table. */
static bool find_in_image(const struct dotnet *dotnet, const struct code_section *image,
                          uint64_t address, struct managed_code *code)
{
    uint64_t index =
        find_function(dotnet, image->functions, image->function_count, image->begin, address, code);
    if (index == UINT64_MAX || (address >= image->thunks && address < image->thunks_end))
        return index != UINT64_MAX;
    const uint64_t buckets = remote_word(dotnet->process, image->entry_points);
    const uint32_t count = (uint32_t)remote_word(dotnet->process, buckets);
    for (int i = 0; i < MAX_FUNCLETS && count > 1 && index != UINT64_MAX && !code->method; i++) {
        code->debug_index = index--;
        code->start = image->begin +
                      (uint32_t)remote_word(dotnet->process,
                                            image->functions + code->debug_index *
                                                                   sizeof(struct runtime_function));
        code->method = method_at_entry(dotnet, buckets, count, code->start);
    }
    code->debug_table = image->debug_info;
    return true;
}

bool dotnet_find_code(struct dotnet *dotnet, uint64_t address, struct managed_code *code)
{
    const struct code_section *section = find_section(dotnet, address);
    *code = (struct managed_code){.is_collectible = !section || section->is_collectible};
    return section && (section->nibble_map ? find_in_heap(dotnet, section, address, code)
                                           : find_in_image(dotnet, section, address, code));
}
