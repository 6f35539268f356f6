liboldflame_a_SOURCES += \
	agent/runtimes/cpython/cpython.c \
	agent/runtimes/names.c agent/runtimes/names.h \
	agent/runtimes/prompt.c agent/runtimes/prompt.h \
	agent/runtimes/runtime.h \
	agent/runtimes/runtimes.c agent/runtimes/runtimes.h \
	agent/runtimes/symbols.c

include agent/runtimes/hotspot/local.mk
