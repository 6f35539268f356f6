#include "tests/fuzz/fuzz.h"

extern const struct fuzz_target backend_replies_target, cache_target, cfi_target, config_target,
    cpython_target, hotspot_target, jit_target, messages_target, other_formats_target,
    pclntab_target, pdb_target, perf_records_target, pprof_target, proc_files_target, spans_target,
    spool_target;

const struct fuzz_target *const fuzz_targets[] = {&backend_replies_target,
                                                  &cache_target,
                                                  &cfi_target,
                                                  &config_target,
                                                  &cpython_target,
                                                  &hotspot_target,
                                                  &jit_target,
                                                  &messages_target,
                                                  &other_formats_target,
                                                  &pclntab_target,
                                                  &pdb_target,
                                                  &perf_records_target,
                                                  &pprof_target,
                                                  &proc_files_target,
                                                  &spans_target,
                                                  &spool_target,
                                                  NULL};
