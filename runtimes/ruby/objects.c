#include "runtimes/ruby/objects.h"

#define MAX_VARIABLES_SIZE MIB
#define MAX_IDS_SEARCHES 4
/* symbol.c keeps this many names in each bucket, as pairs of words. */
#define ID_ENTRY_UNIT 512
#define ID_SCOPE_SHIFT 4
#define MAX_ST_CHAIN 32
#define LARGEST_READ 160

static bool read_object(const struct language *ruby, uint64_t value, unsigned type,
                        struct remote_object *object)
{
    object->size =
        is_pointer(value) ? remote_read_some(ruby->process, value, object->bytes, LARGEST_READ) : 0;
    return object->size >= RUBY_ARRAY_POINTER + WORD_SIZE &&
           (field_u8(object, 0) & RUBY_TYPE_MASK) == type;
}

static bool read_string(const struct language *ruby, uint64_t value, char out[MAX_NAME_LENGTH])
{
    struct remote_object string;
    if (!read_object(ruby, value, RUBY_TYPE_STRING, &string))
        return false;
    if (field_u32(&string, 0) & RUBY_EMBED_FLAG)
        return language_read_text(ruby, field_u64(&string, RUBY_STRING_POINTER),
                                  field_u64(&string, RUBY_HEAP_LENGTH), out);
    const size_t start = ruby_layout(ruby)->embedded_text;
    const char *text = (const char *)string.bytes + start;
    if (!memchr(text, 0, string.size - start))
        return remote_string(ruby->process, value + start, out, MAX_NAME_LENGTH);
    memcpy(out, text, strlen(text) + 1);
    return true;
}

/* 0 unless it is an array. The caller knows that it is long enough. */
static uint64_t array_item(const struct language *ruby, uint64_t value, uint64_t index)
{
    struct remote_object array;
    if (!read_object(ruby, value, RUBY_TYPE_ARRAY, &array))
        return 0;
    uint64_t items = field_u32(&array, 0) & RUBY_EMBED_FLAG ? value + RUBY_ARRAY_ITEMS
                                                            : field_u64(&array, RUBY_ARRAY_POINTER);
    return remote_word(ruby->process, items + index * WORD_SIZE);
}

/* Of the chained tables of st.c in Ruby 2.0. */
struct st_table {
    uint64_t type, bin_count, entry_count, bins, head;
};

struct st_entry {
    uint64_t hash, key, record, next;
};

static uint64_t st_lookup(const struct language *ruby, uint64_t address, uint64_t key)
{
    struct st_table table;
    if (!remote_read(ruby->process, address, &table, sizeof table) || !table.bin_count)
        return 0;
    struct st_entry entry = {
        .next = remote_word(ruby->process, table.bins + key % table.bin_count * WORD_SIZE)};
    for (int i = 0;
         i < MAX_ST_CHAIN && remote_read(ruby->process, entry.next, &entry, sizeof entry); i++)
        if (entry.key == key)
            return entry.record;
    return 0;
}

/* Whether the first entry of one table is the reverse of the other's. */
static bool are_inverse_tables(const struct language *ruby, uint64_t first, uint64_t second)
{
    struct st_entry entry;
    return is_pointer(second) &&
           remote_read(ruby->process,
                       remote_word(ruby->process, first + offsetof(struct st_table, head)), &entry,
                       sizeof entry) &&
           is_pointer(entry.key) && st_lookup(ruby, second, entry.record) == entry.key;
}

/* From 4.0 a bucket is a C array, after its size and capacity, with the two words swapped. */
static bool read_id_name(const struct language *ruby, uint64_t ids, uint64_t id,
                         char out[MAX_NAME_LENGTH])
{
    if (!ruby_layout(ruby)->last_operator_id)
        return read_string(ruby, st_lookup(ruby, ids, id), out);
    const uint64_t serial = id > ruby_layout(ruby)->last_operator_id ? id >> ID_SCOPE_SHIFT : id;
    const uint64_t bucket = array_item(ruby, ids, serial / ID_ENTRY_UNIT);
    const uint64_t index = serial % ID_ENTRY_UNIT * 2;
    struct remote_object data;
    if (!read_object(ruby, bucket, RUBY_TYPE_DATA, &data))
        return read_string(ruby, array_item(ruby, bucket, index), out);
    uint64_t entry = field_u64(&data, RUBY_DATA_POINTER) + (2 + index) * WORD_SIZE;
    return read_string(ruby, remote_word(ruby->process, entry + WORD_SIZE), out);
}

/* An operator's ID is its character. */
static bool are_ids(const struct language *ruby, uint64_t by_name, uint64_t ids)
{
    char name[MAX_NAME_LENGTH];
    return ruby_layout(ruby)->last_operator_id
               ? read_id_name(ruby, ids, '+', name) && strcmp(name, "+") == 0
               : are_inverse_tables(ruby, by_name, ids);
}

/* No build exports ruby_global_symbols. It holds a count, the IDs by name, and then the names. */
static void find_ids(struct language *ruby)
{
    uint64_t *data = ruby->build.data;
    const size_t size = MIN(data[RUBY_VARIABLES_END] - data[RUBY_VARIABLES], MAX_VARIABLES_SIZE);
    uint64_t *words = allocate_uninherited(size + WORD_SIZE);
    size_t count =
        remote_read_some(ruby->process, ruby->bias + data[RUBY_VARIABLES], words, size) / WORD_SIZE;
    for (size_t at = 2; at < count && !data[RUBY_IDS]; at++)
        if (words[at - 2] >= ID_ENTRY_UNIT && words[at - 2] >> 28 == 0 &&
            is_pointer(words[at - 1]) && are_ids(ruby, words[at - 1], words[at]))
            data[RUBY_IDS] = data[RUBY_VARIABLES] + at * WORD_SIZE;
    release_uninherited(words, size + WORD_SIZE);
    data[RUBY_IDS_SEARCHES]++;
    language_remember_build(ruby);
}

static bool read_c_function(struct language *ruby, uint64_t entry, struct cached_site *site)
{
    const uint64_t *data = ruby->build.data;
    if (!data[RUBY_IDS] && data[RUBY_IDS_SEARCHES] < MAX_IDS_SEARCHES)
        find_ids(ruby);
    uint64_t def = remote_word(ruby->process, entry + ruby_layout(ruby)->method_def);
    char name[MAX_NAME_LENGTH];
    if (!data[RUBY_IDS] || !is_pointer(def) ||
        !read_id_name(ruby, remote_word(ruby->process, ruby->bias + data[RUBY_IDS]),
                      remote_word(ruby->process, def + ruby_layout(ruby)->original_id), name))
        return false;
    site->frame = language_name(ruby, name, "", 0);
    return true;
}

bool ruby_read_function(struct language *ruby, uint64_t code, struct cached_site *site)
{
    const struct ruby_layout *layout = ruby_layout(ruby);
    if (code & RUBY_C_FUNCTION)
        return read_c_function(ruby, code - RUBY_C_FUNCTION, site);
    struct remote_object body;
    char name[MAX_NAME_LENGTH], file[MAX_NAME_LENGTH];
    const uint64_t body_at =
        layout->iseq_body ? remote_word(ruby->process, code + layout->iseq_body) : code;
    if (!remote_object_read(ruby->process, body_at,
                            MAX(layout->body.line_count, layout->body.succ_index) + WORD_SIZE,
                            &body) ||
        !read_string(ruby, field_u64(&body, layout->body.label), name))
        return false;
    /* From 2.5 it may be a pair: the path as it was given, and the real one or nil. */
    uint64_t path = field_u64(&body, layout->body.path);
    if (!read_string(ruby, path, file) && !read_string(ruby, array_item(ruby, path, 1), file) &&
        !read_string(ruby, array_item(ruby, path, 0), file))
        return false;
    site->frame = language_name(ruby, name, file,
                                field_u32(&body, layout->body.first_line) >>
                                    (layout->body.first_line_is_fixnum != 0));
    site->data[ISEQ_ENCODED] = field_u64(&body, layout->body.encoded);
    site->data[ISEQ_SIZES] = field_u32(&body, layout->body.iseq_size) |
                             (uint64_t)field_u32(&body, layout->body.line_count) << 32;
    site->data[ISEQ_LINES] = field_u64(&body, layout->body.lines);
    site->data[ISEQ_SUCC_INDEX] =
        layout->body.succ_index ? field_u64(&body, layout->body.succ_index) : 0;
    return true;
}

/* How many entries begin at or before a position, by iseq.c's succ_index_table. Its first words
 * hold the answers themselves. Each block after those holds the count before it, eight counts
 * within it, and a bit for each position. */
static uint64_t rank_by_succ_index(const struct language *ruby, uint64_t table, uint64_t position)
{
    enum {
        RANKS_IN_WORD = 9,
        DIRECT_WORDS = 6,
        DIRECT_RANKS = RANKS_IN_WORD * DIRECT_WORDS,
        BLOCK_BITS = 512
    };
    if (position < DIRECT_RANKS)
        return remote_word(ruby->process, table + position / RANKS_IN_WORD * WORD_SIZE) >>
                   position % RANKS_IN_WORD * 7 &
               0x7f;
    struct {
        uint32_t before;
        uint64_t within, bits[BLOCK_BITS / 64];
    } block;
    const uint64_t bit = (position - DIRECT_RANKS) % BLOCK_BITS;
    if (!remote_read(ruby->process,
                     table + DIRECT_WORDS * WORD_SIZE +
                         (position - DIRECT_RANKS) / BLOCK_BITS * sizeof block,
                     &block, sizeof block))
        return 0;
    return block.before + (bit < 64 ? 0 : block.within >> 9 * (bit / 64 - 1) & 0x1ff) +
           (uint64_t)__builtin_popcountll(block.bits[bit / 64] << (63 - bit % 64));
}

/* The same, where each entry begins with its position. */
static uint64_t rank_by_search(const struct language *ruby, const struct cached_site *iseq,
                               uint64_t position)
{
    uint64_t low = 0;
    for (uint64_t high = iseq->data[ISEQ_SIZES] >> 32; low < high;) {
        uint64_t middle = (low + high) / 2;
        uint64_t entry = iseq->data[ISEQ_LINES] + middle * ruby_layout(ruby)->line_size;
        if ((uint32_t)remote_word(ruby->process, entry) <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t ruby_read_line(struct language *ruby, const struct cached_site *iseq, uint64_t pc)
{
    const struct ruby_layout *layout = ruby_layout(ruby);
    const uint64_t count = iseq->data[ISEQ_SIZES] >> 32;
    if (!iseq_covers(iseq, pc) || !count)
        return 0;
    /* It points past the instruction. */
    uint64_t position = (pc - iseq->data[ISEQ_ENCODED]) / WORD_SIZE;
    position -= position > 0;
    uint64_t rank = count == 1 ? 1
                    : layout->body.succ_index
                        ? rank_by_succ_index(ruby, iseq->data[ISEQ_SUCC_INDEX], position)
                        : rank_by_search(ruby, iseq, position);
    uint32_t line;
    return rank - 1 < count && remote_read(ruby->process,
                                           iseq->data[ISEQ_LINES] + (rank - 1) * layout->line_size +
                                               layout->line_no,
                                           &line, sizeof line)
               ? line
               : 0;
}
