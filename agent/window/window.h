/* The samples of one window, counted by stack and labels. Stacks share their outer parts. */
#pragma once

#include "agent/metrics/tally.h"
#include "agent/tracking/tasks.h"
#include "compat/string_table.h"

#define NO_NODE UINT32_MAX
/* The parent of outermost frames. */
#define ROOT_NODE (UINT32_MAX - 1)

/* A walk's, the kernel's and a marker. */
#define MAX_WINDOW_FRAMES (MAX_FRAMES + 1024)

/* Past this many, no label set is added for a span or a timestamp. */
#define MAX_REFINED_LABEL_SETS (1 << 18)

/* Packed, because nodes are most of a window. */
struct __attribute__((packed, aligned(4))) stack_node {
    uint64_t path_hash; /* of all frames from the root to this one */
    uint64_t address;
    uint32_t file, parent;
    uint32_t first_count; /* plus one. Most stacks have one label set, and so need no index. */
};

/* Whose sample it was. Text goes by its number in the window's strings. */
struct label_set {
    uint32_t pid, comm, thread_name, service_name, unit, container_id, attributes;
    /* Mostly set by spans_refine. The struct is compared as bytes, and so must have no padding. */
    uint32_t trace_id, span_id, tid, thread_labels, unused;
    int64_t time;
};

enum completeness {
    STACK_WHOLE,
    STACK_INFERRED,
    STACK_TRUNCATED,
    STACK_INFERRED_IN_PART, /* truncated, with inferred frames in what there is */
    STACK_OUTSIDE,
    STACK_UNSAMPLED, /* a weight without samples */
    STACK_MAYBE_IDLE /* in no tally or profile, until count_interrupts has judged it */
};

/* Of a stack that stands in for one that was not taken. */
static inline enum completeness completeness_if_borrowed(enum completeness own)
{
    return own == STACK_WHOLE || own == STACK_INFERRED ? STACK_INFERRED : STACK_INFERRED_IN_PART;
}

enum off_cpu_state {
    NOT_OFF_CPU,
    OFF_CPU_BLOCKED,
    OFF_CPU_PREEMPTED,
    ON_CPU, /* beside the others, for wall time */
    OFF_CPU_STATE_COUNT
};

/* The values of LABEL_STATE. */
extern const char *const off_cpu_state_names[OFF_CPU_STATE_COUNT];

struct stack_key {
    uint32_t node, label_set;
    uint8_t completeness, off_cpu_state;
    uint8_t event;   /* its position among those of the capture */
    uint8_t measure; /* an event_measure */
    /* Unix time, or 0 for all of the window. Keys that differ only in this share a count. */
    uint32_t second;
};

struct stack_count {
    struct stack_key key;
    uint32_t count;
    uint64_t weight; /* in the event's unit */
};

/* Written as a count goes on to another second. */
struct second_end {
    uint32_t count, second;
    uint64_t weight_so_far;
};

struct window {
    ARRAY(struct stack_node) nodes;
    ARRAY(struct label_set) label_sets;
    ARRAY(struct stack_count) counts;
    ARRAY(struct second_end) second_ends;
    bool has_lost_seconds; /* there were too many */
    bool keeps_tids;
    struct index node_index, label_set_index, count_index;
    size_t thread_label_bytes; /* among the strings */
    struct string_table strings;
    struct tally tally;
    uint64_t stray_walk_ends[WALK_END_COUNT]; /* those in no module */
};

/* For one that will only be read from now on. */
void window_free_indexes(struct window *window);
/* Leaves it empty and ready. */
void window_free(struct window *window);

/* Closing takes several times a window's memory, so an agent ends a large one early. */
static inline bool window_is_large(const struct window *window)
{
    return window->counts.count >= 1 << 16 || window->nodes.count >= 1 << 19;
}

/* The node for these frames, leaf first, called from `outer`. NO_NODE when the window is full. */
uint32_t window_extend(struct window *window, uint32_t outer, const struct frame *frames,
                       size_t count);
/* The node of a frame that stands for no code, such as FILE_TRUNCATED. */
uint32_t window_marker(struct window *window, uint32_t file);
/* Copies a node's frames, leaf first, and returns how many. */
size_t window_frames(const struct window *window, uint32_t node, struct frame *frames);

uint32_t window_add_label_set(struct window *window, struct label_set label_set);
/* `task` may be NULL. `number` is the window's, by which a task remembers the answer. */
uint32_t window_label_set_of(struct window *window, uint32_t number, struct task *task);
uint32_t window_copy_label_set(struct window *window, const struct window *from,
                               uint32_t label_set);

/* Counts samples as kept, or as lost if there is no room. */
void window_add(struct window *window, struct stack_key key, uint32_t count, uint64_t weight);
/* The same, with the weight spread evenly between two Unix times in nanoseconds. */
void window_add_between(struct window *window, struct stack_key key, uint32_t count,
                        uint64_t weight, int64_t from, int64_t until);
/* Takes in a count of STACK_MAYBE_IDLE, under another key. */
void window_recount(struct window *window, struct stack_count *count, struct stack_key key);
