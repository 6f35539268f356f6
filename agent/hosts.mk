liboldflame_a_SOURCES += \
	agent/capture/quirks.c agent/capture/quirks.h
