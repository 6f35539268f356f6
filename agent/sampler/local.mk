liboldflame_a_SOURCES += \
	agent/sampler/backoff.c agent/sampler/backoff.h \
	agent/sampler/blocked.c agent/sampler/blocked.h \
	agent/sampler/deep.c agent/sampler/deep.h \
	agent/sampler/depths.c agent/sampler/depths.h \
	agent/sampler/growth.c agent/sampler/growth.h \
	agent/sampler/heap_reader.c agent/sampler/heap_reader.h \
	agent/sampler/intake.c agent/sampler/intake.h \
	agent/sampler/job.h \
	agent/sampler/members.c agent/sampler/members.h \
	agent/sampler/outer_stack.c agent/sampler/outer_stack.h \
	agent/sampler/readers.c agent/sampler/readers.h \
	agent/sampler/record_cpu.c \
	agent/sampler/record_heap.c \
	agent/sampler/record_memory.c \
	agent/sampler/record_off_cpu.c \
	agent/sampler/record_page_faults.c \
	agent/sampler/record_pmu.c \
	agent/sampler/recorder.c agent/sampler/recorder.h \
	agent/sampler/runtime_host.c agent/sampler/runtime_host.h \
	agent/sampler/sampler.c agent/sampler/sampler.h \
	agent/sampler/stack_gaps.c agent/sampler/stack_gaps.h \
	agent/sampler/stillness.c agent/sampler/stillness.h \
	agent/sampler/syscall_stack.c agent/sampler/syscall_stack.h \
	agent/sampler/thinner.h \
	agent/sampler/user_side.c agent/sampler/user_side.h \
	agent/sampler/wait_classes.c agent/sampler/wait_classes.h \
	agent/sampler/wait_labels.c agent/sampler/wait_labels.h \
	agent/sampler/wakeup.c agent/sampler/wakeup.h
