/* Old x86-64 kernels save only some registers on entry, and report the rest wrongly without saying
 * so. Sampling ourselves while they hold known values shows which. */
#pragma once

#include "compat/perf/record.h"
#include "unwind/walk.h"

struct register_quirks {
    /* Bits by x86-64's DWARF numbers, for samples in user mode and in the kernel. */
    uint32_t lost[2];
    /* After an interrupt BP holds a kernel address, and BX what BP should. The kernel's own
     * callchains then end at their first entry. */
    bool has_bp_in_bx;
    /* The quick way into a system call does not save SP, so a sample there has the SP of some
     * earlier entry, and a stack copy that starts at it. */
    bool has_stale_sp;
    bool has_slow_syscalls; /* while quirks_slow_syscalls is in force */
};

/* Takes well under a millisecond of CPU on a sound kernel, and a few on others. `attr` is one that
 * the kernel accepts. What cannot be tried is taken to be as bad as on any known kernel. */
struct register_quirks quirks_find(const struct perf_event_attr *attr);

/* Corrects what machine_of_sample made of this sample. */
void quirks_apply(const struct register_quirks *quirks, const struct perf_sample *sample,
                  struct registers *registers);

/* Whether the sample came so early in a system call that not even the pc had been saved. */
bool quirks_doubt_pc(const struct register_quirks *quirks, const struct perf_sample *sample);
/* Whether this sample's SP may be stale. `code` is where its user-mode pc lies. */
bool quirks_doubt_sp(const struct register_quirks *quirks, const struct perf_sample *sample,
                     const struct code_range *code);
bool follows_syscall(const struct code_range *code, uint64_t pc);
/* Whether it may be on its way out of the clone that made it. The SP that the kernel has noted for
 * it is then its creator's. */
bool quirks_may_be_new_thread(const struct perf_sample *sample);

/* Sends all of the host's system calls the slow way, which saves SP, until the descriptor is
 * closed. Returns -1 if it cannot. */
int quirks_slow_syscalls(struct register_quirks *quirks);
