/* The tables and heaps of ECMA-335, partition II, in an assembly or a portable PDB. */
#pragma once

#include "runtimes/remote.h"

enum metadata_table {
    TABLE_TYPE_DEF = 0x02,
    TABLE_METHOD_DEF = 0x06,
    TABLE_NESTED_CLASS = 0x29,
    TABLE_DOCUMENT = 0x30,
    TABLE_METHOD_DEBUG_INFORMATION = 0x31,
    TABLE_COUNT = 64,
};

#define MAX_COLUMNS 9

struct metadata {
    /* It lies in a process, or else in these bytes of ours. */
    const struct runtime_process *process;
    struct memory bytes;

    uint64_t strings, strings_end, blobs, guids, pdb_id; /* addresses */
    uint8_t wide_heaps;
    uint32_t row_counts[TABLE_COUNT];
    uint64_t tables[TABLE_METHOD_DEBUG_INFORMATION + 1];
};

/* The first two fields are to be set. False unless a metadata root lies at the address. */
bool metadata_open(struct metadata *metadata, uint64_t root);
/* Rows count from 1. False if there is none such. */
bool metadata_row(const struct metadata *metadata, enum metadata_table table, uint32_t row,
                  uint32_t columns[MAX_COLUMNS]);
/* Of a table that is sorted by this column: the last row that has at most the value, or 0. */
uint32_t metadata_search(const struct metadata *metadata, enum metadata_table table, size_t column,
                         uint32_t value);
/* Of metadata in a process. */
void metadata_string(const struct metadata *metadata, uint32_t index, char *out, size_t size);
/* Of metadata in our bytes. */
struct cursor metadata_blob(const struct metadata *metadata, uint32_t index);
/* A compressed integer of a blob (II.23.2). */
uint32_t blob_unsigned(struct cursor *blob);
int32_t blob_signed(struct cursor *blob);
