liboldflame_a_SOURCES += \
	agent/runtimes/cpython/build.c agent/runtimes/cpython/build.h \
	agent/runtimes/cpython/code.c agent/runtimes/cpython/code.h \
	agent/runtimes/cpython/cpython.c \
	agent/runtimes/cpython/evidence.c agent/runtimes/cpython/evidence.h \
	agent/runtimes/cpython/interpreter.h \
	agent/runtimes/cpython/layout.c agent/runtimes/cpython/layout.h \
	agent/runtimes/cpython/lines.c agent/runtimes/cpython/lines.h \
	agent/runtimes/cpython/thread.c agent/runtimes/cpython/thread.h \
	agent/runtimes/cpython/weave.c agent/runtimes/cpython/weave.h \
	agent/runtimes/names.c agent/runtimes/names.h \
	agent/runtimes/prompt.c agent/runtimes/prompt.h \
	agent/runtimes/runtime.h \
	agent/runtimes/runtimes.c agent/runtimes/runtimes.h \
	agent/runtimes/symbols.c

include agent/runtimes/hotspot/local.mk
