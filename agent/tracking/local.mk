liboldflame_a_SOURCES += \
	agent/tracking/describe.c agent/tracking/describe.h \
	agent/tracking/guard.c agent/tracking/guard.h \
	agent/tracking/module.c agent/tracking/module.h \
	agent/tracking/modules.c agent/tracking/modules.h \
	agent/tracking/observer.h \
	agent/tracking/space.c agent/tracking/space.h \
	agent/tracking/tasks.c agent/tracking/tasks.h \
	agent/tracking/tracker.c agent/tracking/tracker.h
