#include "runtimes/dotnet/bounds.h"

#define MAX_DEBUG_INFO_SIZE (16 * KIB)

/* vm/debuginfostore.cpp. */
enum {
    HAS_PATCHPOINTS = 1,
    HAS_RICH_INFO = 2,
    /* The offsets below this stand for the epilogue, the prologue and no code. */
    IL_OFFSET_BIAS = 3,
    SOURCE_TYPE_BITS = 2,
};

/* Lowest bit first. */
struct bit_reader {
    const uint8_t *bytes;
    uint64_t position, end;
};

static uint32_t take_bits(struct bit_reader *reader, uint32_t count)
{
    uint32_t value = 0;
    for (uint32_t i = 0; i < MIN(count, 32) && reader->position < reader->end;
         i++, reader->position++)
        value |= (uint32_t)(reader->bytes[reader->position / 8] >> reader->position % 8 & 1) << i;
    return value;
}

/* Three bits in each nibble, the highest first. The fourth says that more follow. */
static uint32_t take_nibbles(struct bit_reader *reader)
{
    uint32_t value = 0;
    for (uint32_t nibble = 8; nibble & 8; value = value << 3 | (nibble & 7))
        nibble = take_bits(reader, 4);
    return value;
}

static void align_to_byte(struct bit_reader *reader)
{
    reader->position += -reader->position % 8;
}

static uint64_t after_extras(const struct dotnet *dotnet, uint64_t at)
{
    const struct runtime_process *process = dotnet->process;
    const uint8_t flags = (uint8_t)remote_word(process, at++);
    if (flags & HAS_PATCHPOINTS)
        at += dotnet->layout->patchpoints.size +
              sizeof(uint32_t) *
                  (uint32_t)remote_word(process, at + dotnet->layout->patchpoints.local_count);
    if (flags & HAS_RICH_INFO)
        at += sizeof(uint32_t) + (uint32_t)remote_word(process, at);
    return at;
}

/* vm/nativeformatreader.h: the ones at the bottom of a number count its further bytes. */
static uint32_t take_native_number(const struct runtime_process *process, uint64_t *at)
{
    const uint64_t word = remote_word(process, *at);
    const unsigned size = (unsigned)__builtin_ctzll(~word | 0x10) + 1;
    *at += size;
    return (uint32_t)((word & ((UINT64_C(1) << 8 * size) - 1)) >> (size == 5 ? 8 : size));
}

/* A NativeArray has a block for each 16 elements, which is a binary tree. 0 if there is none. */
static uint64_t native_array_element(const struct runtime_process *process, uint64_t at,
                                     uint64_t index)
{
    enum {
        BLOCK_SIZE = 16
    };
    const uint32_t header = take_native_number(process, &at);
    const size_t width = (size_t)1 << MIN(header & 3, 2);
    uint32_t block = 0;
    if (index >= header >> 2 ||
        !remote_read(process, at + index / BLOCK_SIZE * width, &block, width))
        return 0;
    at += block;
    for (unsigned bit = BLOCK_SIZE / 2; bit; bit /= 2) {
        const uint64_t node = at;
        const uint32_t value = take_native_number(process, &at);
        if (index & bit && value & 2)
            at = node + (value >> 2);
        else if (index & bit || !(value & 1))
            return (value & 3) == 0 && value >> 2 == index % BLOCK_SIZE ? at : 0;
    }
    return at;
}

/* Methods with the same information share it: an element may only say how far back that is. */
static uint64_t find_in_image(const struct dotnet *dotnet, const struct managed_code *code)
{
    const uint64_t element =
        native_array_element(dotnet->process, code->debug_table, code->debug_index);
    uint64_t own = element;
    const uint32_t back = element ? take_native_number(dotnet->process, &own) : 0;
    return back ? element - back : own;
}

static uint32_t search_bounds(struct bit_reader *reader, bool is_packed, uint64_t offset)
{
    const uint32_t count = take_nibbles(reader);
    const uint32_t native_bits = is_packed ? take_nibbles(reader) + 1 : 0;
    const uint32_t il_bits = is_packed ? take_nibbles(reader) + 1 : 0;
    if (is_packed)
        align_to_byte(reader);
    uint32_t found = 0;
    for (uint64_t i = 0, native = 0; i < count && reader->position < reader->end; i++) {
        take_bits(reader, is_packed ? SOURCE_TYPE_BITS : 0);
        native += is_packed ? take_bits(reader, native_bits) : take_nibbles(reader);
        const uint32_t il = is_packed ? take_bits(reader, il_bits) : take_nibbles(reader);
        if (!is_packed)
            take_nibbles(reader);
        if (native > offset)
            break;
        found = il >= IL_OFFSET_BIAS ? il - IL_OFFSET_BIAS : found;
    }
    return found;
}

bool dotnet_il_offset(const struct dotnet *dotnet, const struct managed_code *code,
                      uint64_t address, uint32_t *il_offset)
{
    const uint64_t at = code->debug_info    ? after_extras(dotnet, code->debug_info)
                        : code->debug_table ? find_in_image(dotnet, code)
                                            : 0;
    uint8_t bytes[MAX_DEBUG_INFO_SIZE];
    struct bit_reader reader = {bytes, 0,
                                8 * (at ? remote_read_some(dotnet->process, at, bytes, 16) : 0)};
    const uint64_t size = take_nibbles(&reader);
    take_nibbles(&reader); /* of the variables' places */
    align_to_byte(&reader);
    if (!size || size > sizeof bytes ||
        !remote_read(dotnet->process, at + reader.position / 8, bytes, size))
        return false;
    *il_offset = search_bounds(&(struct bit_reader){bytes, 0, 8 * size},
                               dotnet->layout->has_packed_bounds, address - code->start);
    return true;
}
