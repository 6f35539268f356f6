liboldflame_a_SOURCES += \
	agent/tracking/address_space.c agent/tracking/address_space.h \
	agent/tracking/describe.c agent/tracking/describe.h \
	agent/tracking/guard.c agent/tracking/guard.h \
	agent/tracking/go_module.c agent/tracking/go_module.h \
	agent/tracking/module.c agent/tracking/module.h \
	agent/tracking/modules.c agent/tracking/modules.h \
	agent/tracking/moved_text.c agent/tracking/moved_text.h \
	agent/tracking/named_mappings.c agent/tracking/named_mappings.h \
	agent/tracking/observer.h \
	agent/tracking/process_context.c agent/tracking/process_context.h \
	agent/tracking/tasks.c agent/tracking/tasks.h \
	agent/tracking/tracker.c agent/tracking/tracker.h
