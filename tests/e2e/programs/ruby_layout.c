/* Prints the row of runtimes/ruby/layout.c for the Ruby whose source and installed headers this is
 * built against. */
#if __has_include(<vm_core.h>)
#include <ruby.h>
#include <ruby/version.h>

#include <vm_core.h>

#include <iseq.h>

#include "runtimes/ruby/layout.h"

#define SINCE(major, minor) (RUBY_API_VERSION_CODE >= (major)*10000 + (minor)*100)
#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
#if SINCE(2, 3)
#define BODY(field) offsetof(struct rb_iseq_constant_body, field)
#else
#define BODY(field) offsetof(rb_iseq_t, field)
#define VM_FRAME_MAGIC_DUMMY 0
#endif
SAME(RUBY_TYPE_MASK, RUBY_T_MASK);
SAME(RUBY_TYPE_STRING, RUBY_T_STRING);
SAME(RUBY_TYPE_ARRAY, RUBY_T_ARRAY);
SAME(RUBY_TYPE_DATA, RUBY_T_DATA);
SAME(RUBY_EMBED_FLAG, RARRAY_EMBED_FLAG);
SAME(RUBY_EMBED_FLAG, RSTRING_NOEMBED);
SAME(RUBY_HEAP_LENGTH, offsetof(struct RArray, as.heap.len));
SAME(RUBY_STRING_POINTER, offsetof(struct RString, as.heap.ptr));
SAME(RUBY_ARRAY_ITEMS, offsetof(struct RArray, as.ary));
SAME(RUBY_ARRAY_POINTER, offsetof(struct RArray, as.heap.ptr));
SAME(RUBY_DATA_POINTER, offsetof(struct RTypedData, data));
SAME(RUBY_FRAME_PC, offsetof(rb_control_frame_t, pc));

static struct ruby_layout from_headers(void)
{
    struct ruby_layout layout = {
        RUBY_API_VERSION_MAJOR,
        RUBY_API_VERSION_MINOR,
        .frame = {sizeof(rb_control_frame_t), offsetof(rb_control_frame_t, iseq),
                  offsetof(rb_control_frame_t, ep)},
        .magic = {VM_FRAME_MAGIC_MASK, VM_FRAME_MAGIC_CFUNC, VM_FRAME_MAGIC_DUMMY,
                  VM_FRAME_FLAG_FINISH},
        .body = {BODY(iseq_size), BODY(iseq_encoded), .label = BODY(location.label),
                 .first_line = BODY(location.first_lineno),
                 .first_line_is_fixnum =
                     sizeof(((rb_iseq_location_t *)0)->first_lineno) == sizeof(VALUE)},
        .original_id = offsetof(rb_method_definition_t, original_id),
        .method_def = offsetof(rb_method_entry_t, def),
    };
#if SINCE(2, 3)
    layout.iseq_body = offsetof(rb_iseq_t, body);
    layout.last_operator_id = tLAST_OP_ID;
#else
    layout.frame.me = offsetof(rb_control_frame_t, me);
#endif
#if SINCE(3, 1)
    layout.embedded_text = offsetof(struct RString, as.embed.ary);
#else
    layout.embedded_text = offsetof(struct RString, as.ary);
#endif
#if SINCE(2, 6)
    layout.body.lines = BODY(insns_info.body);
    layout.body.line_count = BODY(insns_info.size);
    layout.body.succ_index = BODY(insns_info.succ_index_table);
#elif SINCE(2, 5)
    layout.body.lines = BODY(insns_info);
    layout.body.line_count = BODY(insns_info_size);
#else
    layout.body.lines = BODY(line_info_table);
    layout.body.line_count = BODY(line_info_size);
#endif
#if SINCE(2, 5)
    layout.vm_stack = offsetof(rb_execution_context_t, vm_stack);
    layout.body.path = BODY(location.pathobj);
    layout.line_size = sizeof(struct iseq_insn_info_entry);
    layout.line_no = offsetof(struct iseq_insn_info_entry, line_no);
#else
    layout.vm_stack = offsetof(rb_thread_t, stack);
    layout.body.path = BODY(location.path);
    layout.line_size = sizeof(struct iseq_line_info_entry);
    layout.line_no = offsetof(struct iseq_line_info_entry, line_no);
#endif
#if !SINCE(2, 4)
    layout.frame.flag = offsetof(rb_control_frame_t, flag);
#endif
    return layout;
}

#undef printf

int main(void)
{
    const struct ruby_layout it = from_headers();
    printf("{%d, %d, %d, {%d, %d, %d, %d, %d}, {%#x, %#x, %#x, %#x}, %d,\n"
           " {%d, %d, %d, %d, %d, %d, %d, %d, %d}, %d, %d, %d, %d, %d, %d},\n",
           it.major, it.minor, it.vm_stack, it.frame.size, it.frame.iseq, it.frame.ep,
           it.frame.flag, it.frame.me, it.magic.mask, it.magic.cfunc, it.magic.dummy,
           it.magic.finish, it.iseq_body, it.body.iseq_size, it.body.encoded, it.body.path,
           it.body.label, it.body.first_line, it.body.first_line_is_fixnum, it.body.lines,
           it.body.line_count, it.body.succ_index, it.line_size, it.line_no, it.method_def,
           it.original_id, it.embedded_text, it.last_operator_id);
    return 0;
}
#endif
