/* Follows the side-band records, and tells the unwinder what code lies at an address. */
#pragma once

#include "agent/tracking/tasks.h"
#include "compat/perf/rings.h"

struct tracker {
    struct access *access;
    const struct rings *rings;
    struct modules modules;
    struct tasks tasks;
    struct unwinder unwinder;
    struct task *walked; /* whose mappings the unwinder sees */

    uint32_t epoch;  /* mappings look up their module again when it changes */
    uint32_t losses; /* times that records were lost */
    int64_t now, unix_now, last_drain;
    bool sees_bystanders; /* records come for processes that are not the target's too */
    bool opens_eagerly;   /* each file as it is mapped, rather than when it is first sampled */
};

void tracker_init(struct tracker *tracker, struct access *access,
                  struct debug_file_source debug_files, const struct rings *rings);
void tracker_free(struct tracker *tracker);
/* Its context must outlive the tracker. */
void tracker_add_observer(struct tracker *tracker, struct process_observer observer);

void tracker_read_clocks(struct tracker *tracker);
/* Takes any record but a sample. */
void tracker_follow(struct tracker *tracker, const struct perf_record *record);
/* Reads a running process's mappings now, while it is still there. */
void tracker_preload(struct tracker *tracker, struct task *task);
/* Adds from /proc the mappings that no record has told of, at most once a second. */
void tracker_read_maps(struct tracker *tracker, const struct task *task);
/* Makes the unwinder see this task's mappings. Returns whether `pc` is in one. */
bool tracker_select(struct tracker *tracker, struct task *task, uint64_t pc);

/* Lets go of the files that no process maps and no frame of this window is in. */
void tracker_sweep(struct tracker *tracker);
