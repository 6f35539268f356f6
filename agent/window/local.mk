liboldflame_a_SOURCES += \
	agent/window/window.c agent/window/window.h
