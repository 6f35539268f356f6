#include "agent/window/window.h"

#include "compat/clock.h"

enum {
    MAX_NODES = 1 << 22,
    MAX_COUNTS = 1 << 21,
    MAX_SECOND_ENDS = 1 << 21,
    MAX_LABEL_SETS = MAX_REFINED_LABEL_SETS + (1 << 17),
    HASHES_AT_ONCE = 256,
    USUALLY_NEW = 6,
};

const char *const off_cpu_state_names[OFF_CPU_STATE_COUNT] = {"", "waiting", "preempted",
                                                              "running"};

void window_free_indexes(struct window *window)
{
    index_free(&window->node_index);
    index_free(&window->label_set_index);
    index_free(&window->count_index);
}

void window_free(struct window *window)
{
    ARRAY_FREE(window->nodes);
    ARRAY_FREE(window->label_sets);
    ARRAY_FREE(window->counts);
    ARRAY_FREE(window->second_ends);
    window_free_indexes(window);
    string_table_free(&window->strings);
    *window = (struct window){0};
}

static uint32_t find_node(const struct window *window, uint64_t path_hash, struct frame frame)
{
    INDEX_EACH_MATCH (match, &window->node_index, path_hash) {
        const struct stack_node *node = &window->nodes.items[match.id];
        if (node->path_hash == path_hash && node->address == frame.address)
            return match.id;
    }
    return NO_NODE;
}

/* A path is known by 64 bits of hash, so the search can start at the leaf. It seldom has far to
 * go, where one from the root would look up every frame. */
static uint32_t extend(struct window *window, uint32_t outer, const struct frame *frames,
                       size_t count)
{
    uint64_t hashes[HASHES_AT_ONCE];
    uint64_t hash = outer == ROOT_NODE ? 0 : window->nodes.items[outer].path_hash;
    for (size_t i = count; i-- > 0;)
        hashes[i] = hash = hash_mix(hash, frames[i].address ^ (uint64_t)frames[i].file << 48);
    for (size_t i = 0; i < MIN(count, USUALLY_NEW); i++)
        index_prefetch(&window->node_index, hashes[i]);
    size_t missing = 0;
    for (; missing < count; missing++) {
        uint32_t known = find_node(window, hashes[missing], frames[missing]);
        if (known != NO_NODE) {
            outer = known;
            break;
        }
    }
    if (window->nodes.count + missing > MAX_NODES)
        return NO_NODE;
    while (missing-- > 0) {
        struct stack_node node = {hashes[missing], frames[missing].address, frames[missing].file,
                                  outer};
        outer = (uint32_t)window->nodes.count;
        ARRAY_PUSH(window->nodes, node);
        index_insert(&window->node_index, node.path_hash, outer);
    }
    return outer;
}

uint32_t window_extend(struct window *window, uint32_t outer, const struct frame *frames,
                       size_t count)
{
    while (count && outer != NO_NODE) {
        size_t part = MIN(count, HASHES_AT_ONCE);
        count -= part;
        outer = extend(window, outer, frames + count, part);
    }
    return outer;
}

uint32_t window_marker(struct window *window, uint32_t file)
{
    return extend(window, ROOT_NODE, &(struct frame){.file = file}, 1);
}

size_t window_frames(const struct window *window, uint32_t node, struct frame *frames)
{
    size_t count = 0;
    for (; node != ROOT_NODE; node = window->nodes.items[node].parent)
        frames[count++] =
            (struct frame){window->nodes.items[node].address, window->nodes.items[node].file};
    return count;
}

uint32_t window_add_label_set(struct window *window, struct label_set label_set)
{
    uint64_t hash = hash_bytes(&label_set, sizeof label_set);
    INDEX_EACH_MATCH (match, &window->label_set_index, hash)
        if (memcmp(&window->label_sets.items[match.id], &label_set, sizeof label_set) == 0)
            return match.id;
    index_insert(&window->label_set_index, hash, (uint32_t)window->label_sets.count);
    ARRAY_PUSH(window->label_sets, label_set);
    return (uint32_t)window->label_sets.count - 1;
}

uint32_t window_label_set_of(struct window *window, uint32_t number, struct task *task)
{
    if (!task || window->label_sets.count >= MAX_LABEL_SETS)
        return window_add_label_set(window, (struct label_set){0});
    const struct process *process = task->process;
    if (task->label_set_window == number && task->label_set_version == process->version)
        return task->label_set;
    struct string_table *strings = &window->strings;
    struct label_set label_set = {.pid = (uint32_t)process->pid};
    label_set.tid = window->keeps_tids ? (uint32_t)task->tid : 0;
    label_set.comm = string_table_add(strings, process->name);
    label_set.thread_name = string_table_add(strings, task->name[0] ? task->name : process->name);
    label_set.service_name = string_table_add(strings, process->labels.service_name);
    label_set.unit = string_table_add(strings, process->labels.unit);
    label_set.container_id = string_table_add(strings, process->labels.container_id);
    if (process->context.attributes)
        label_set.attributes = string_table_add(strings, process->context.attributes);
    task->label_set_window = number;
    task->label_set_version = process->version;
    return task->label_set = window_add_label_set(window, label_set);
}

uint32_t window_copy_label_set(struct window *window, const struct window *from, uint32_t label_set)
{
    struct label_set copy = from->label_sets.items[label_set];
    uint32_t *const texts[] = {&copy.comm,     &copy.thread_name,  &copy.service_name,
                               &copy.unit,     &copy.container_id, &copy.attributes,
                               &copy.trace_id, &copy.span_id,      &copy.thread_labels};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = string_table_add(&window->strings, string_table_get(&from->strings, *texts[i]));
    return window_add_label_set(window, copy);
}

static bool has_key(const struct stack_count *count, struct stack_key key)
{
    return count->key.node == key.node && count->key.label_set == key.label_set &&
           count->key.completeness == key.completeness &&
           count->key.off_cpu_state == key.off_cpu_state && count->key.event == key.event &&
           count->key.measure == key.measure && count->count < UINT32_MAX / 2;
}

static struct stack_count *find_count(struct window *window, struct stack_key key)
{
    if (key.node == NO_NODE)
        return NULL;
    uint32_t *first = &window->nodes.items[key.node].first_count;
    uint64_t hash = hash_mix(0, (uint64_t)key.node << 32 | key.label_set);
    if (*first) {
        if (has_key(&window->counts.items[*first - 1], key))
            return &window->counts.items[*first - 1];
        INDEX_EACH_MATCH (match, &window->count_index, hash)
            if (has_key(&window->counts.items[match.id], key))
                return &window->counts.items[match.id];
    }
    if (window->counts.count == MAX_COUNTS)
        return NULL;
    if (*first)
        index_insert(&window->count_index, hash, (uint32_t)window->counts.count);
    else
        *first = (uint32_t)window->counts.count + 1;
    ARRAY_PUSH(window->counts, (struct stack_count){key});
    return &window->counts.items[window->counts.count - 1];
}

static void tally_kept(struct tally *tally, enum completeness completeness, uint32_t count)
{
    tally->kept += count;
    tally->whole += completeness == STACK_WHOLE || completeness == STACK_INFERRED ? count : 0;
    tally->inferred += completeness == STACK_INFERRED ? count : 0;
    tally->outside += completeness == STACK_OUTSIDE ? count : 0;
}

static void end_second(struct window *window, const struct stack_count *sum)
{
    window->has_lost_seconds |= window->second_ends.count == MAX_SECOND_ENDS;
    if (!window->has_lost_seconds)
        ARRAY_PUSH(window->second_ends, (struct second_end){(uint32_t)(sum - window->counts.items),
                                                            sum->key.second, sum->weight});
}

void window_add(struct window *window, struct stack_key key, uint32_t count, uint64_t weight)
{
    struct tally *tally = &window->tally;
    struct stack_count *sum = find_count(window, key);
    bool is_tallied = key.completeness != STACK_MAYBE_IDLE;
    if (!sum) {
        *(is_tallied ? &tally->lost[LOSS_WINDOW_FULL] : &tally->surplus) += count;
        return;
    }
    if (sum->key.second != key.second)
        end_second(window, sum);
    sum->key.second = key.second;
    sum->count += count;
    sum->weight += weight;
    if (is_tallied)
        tally_kept(tally, key.completeness, count);
}

void window_add_between(struct window *window, struct stack_key key, uint32_t count,
                        uint64_t weight, int64_t from, int64_t until)
{
    for (key.second = (uint32_t)(from / NS_PER_SECOND);; key.second++) {
        int64_t next = ((int64_t)key.second + 1) * NS_PER_SECOND;
        if (next >= until || window->has_lost_seconds)
            break;
        uint64_t part = (uint64_t)((__int128)weight * (next - from) / (until - from));
        window_add(window, key, 0, part);
        weight -= part;
        from = next;
    }
    window_add(window, key, count, weight);
}

void window_recount(struct window *window, struct stack_count *count, struct stack_key key)
{
    assert(count->key.completeness == STACK_MAYBE_IDLE);
    if (key.node == NO_NODE) {
        window->tally.lost[LOSS_WINDOW_FULL] += count->count;
        return;
    }
    key.second = count->key.second;
    count->key = key;
    tally_kept(&window->tally, key.completeness, count->count);
}
