/* Lets the symbolizer at the files of the tracker's modules. */
#pragma once

#include "agent/symbolizer/symbolizer.h"
#include "agent/tracking/modules.h"

typedef ARRAY(uint32_t) file_list;

struct module_files {
    const struct modules *modules;
    struct access *access;
    file_list numbers; /* of the module for each of a profile's mappings */
};

/* With this module as mapping 0. It needs no freeing. */
struct module_files module_files_of_one(const struct module *module);
struct symbolizer_files module_files_for_symbolizer(struct module_files *files);

/* For tracker_init. */
struct debug_file_source debug_files_of(const struct symbolizer *symbolizer);
