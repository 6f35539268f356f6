liboldflame_a_SOURCES += \
	agent/budget.c agent/budget.h \
	agent/capture/quirks.c agent/capture/quirks.h
