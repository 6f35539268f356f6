/* From a window's tables to a profile that has addresses but no names yet. */
#pragma once

#include "agent/closer/columns.h"
#include "agent/closer/module_files.h"
#include "agent/window/window.h"
#include "export/profile.h"
#include "runtimes/names.h"

/* `profile` has its times and types, and nothing else. `files` gets each mapping's file number. */
void convert_window(const struct window *window, const struct modules *modules,
                    const struct frame_names *names, const struct columns *columns,
                    struct profile *profile, file_list *files);

/* Gives an empty profile a sample for each STACK_MAYBE_IDLE, in the window's order. */
void convert_maybe_idle(const struct window *window, struct profile *profile);

/* Gives an empty profile the locations in the modules that are slow to name, and no samples. */
void convert_slow_addresses(const struct window *window, const struct modules *modules,
                            const struct frame_names *names, struct profile *profile,
                            file_list *files);

/* Once the profile is named: counts its named frames into the tally, and writes the tally into its
 * comments. */
void note_tally(struct profile *profile, struct tally *tally);
