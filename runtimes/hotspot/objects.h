/* Objects on the Java heap of JDK 21 and later. A collector may move them at any safepoint. */
#pragma once

#include "runtimes/hotspot/methods.h"

/* How a JVM stores references and classes. */
struct object_format {
    const struct jvm_machine *machine; /* NULL until this is read */
    bool has_narrow_oops, has_narrow_klasses, has_compact_headers, uses_zgc, is_zgc_generational;
    uint64_t oop_base, klass_base;
    uint8_t oop_shift, klass_shift;
};

void object_format_read(const struct jvm_changes *changes, struct object_format *format);

/* Both take a copy of an object's start. */
uint64_t object_klass(const struct object_format *format, const struct remote_object *object);
uint64_t object_reference(const struct object_format *format, const struct remote_object *object,
                          uint32_t offset);

/* Of a field that this class declares; 0 if it has none of the name. */
uint32_t klass_field_offset(const struct jvm_changes *changes, uint64_t klass, const char *name);
