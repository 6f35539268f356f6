/* Old x86-64 kernels save only some registers on entry, and report the rest wrongly without saying
 * so. Sampling ourselves while they hold known values shows which. */
#pragma once

#include "compat/perf/record.h"
#include "unwind/machine.h"

struct register_quirks {
    /* Bits by x86-64's DWARF numbers, for samples in user mode and in the kernel. */
    uint32_t lost[2];
    /* After an interrupt BP holds a kernel address, and BX what BP should. The kernel's own
     * callchains then end at their first entry. */
    bool has_bp_in_bx;
};

/* Takes well under a millisecond of CPU on a sound kernel, and a few on others. `attr` is one that
 * the kernel accepts. What cannot be tried is taken to be as bad as on any known kernel. */
struct register_quirks quirks_find(const struct perf_attr *attr);

/* Corrects what machine_of_sample made of this sample. */
void quirks_apply(const struct register_quirks *quirks, const struct perf_sample *sample,
                  struct registers *registers);
