liboldflame_a_SOURCES += \
	agent/exit_status.h \
	agent/options/option.c agent/options/option.h \
	agent/privilege/worker.c agent/privilege/worker.h \
	agent/state.c agent/state.h \
	agent/tally.c agent/tally.h

include agent/naming/local.mk
include agent/shipping/local.mk
