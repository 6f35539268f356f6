/* A libjvm.so that describes itself as JDK 99, and nothing else. */
#include <stddef.h>
#include <stdint.h>

struct entry {
    const char *type, *field;
    uint64_t offset;
    const void *address;
};

static const int64_t version = 99;
static const struct entry fields[] = {{"Abstract_VM_Version", "_vm_major_version", 0, &version},
                                      {0}};

const struct entry *gHotSpotVMStructs = fields;
uint64_t gHotSpotVMStructEntryArrayStride = sizeof(struct entry);
uint64_t gHotSpotVMStructEntryTypeNameOffset = offsetof(struct entry, type);
uint64_t gHotSpotVMStructEntryFieldNameOffset = offsetof(struct entry, field);
uint64_t gHotSpotVMStructEntryOffsetOffset = offsetof(struct entry, offset);
uint64_t gHotSpotVMStructEntryAddressOffset = offsetof(struct entry, address);
