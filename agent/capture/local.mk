liboldflame_a_SOURCES += \
	agent/capture/budget.c agent/capture/budget.h \
	agent/capture/command.c agent/capture/command.h \
	agent/capture/cpu_time.c agent/capture/cpu_time.h \
	agent/capture/event_kinds.c agent/capture/event_kinds.h \
	agent/capture/event_set.c agent/capture/event_set.h \
	agent/capture/events.c agent/capture/events.h \
	agent/capture/heap_library.c agent/capture/heap_library.h \
	agent/capture/period.c agent/capture/period.h \
	agent/capture/quirks.c agent/capture/quirks.h \
	agent/capture/settings.c agent/capture/settings.h \
	agent/capture/shortfalls.c agent/capture/shortfalls.h \
	agent/capture/sizing.c agent/capture/sizing.h \
	agent/capture/steering.c \
	agent/capture/target.c agent/capture/target.h \
	agent/capture/threads.c agent/capture/threads.h \
	agent/capture/trigger_rules.c agent/capture/trigger_rules.h
