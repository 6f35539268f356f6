liboldflame_a_SOURCES += \
	agent/runtimes/names.c agent/runtimes/names.h \
	agent/runtimes/prompt.c agent/runtimes/prompt.h \
	agent/runtimes/runtime.h \
	agent/runtimes/runtimes.c agent/runtimes/runtimes.h \
	agent/runtimes/survey.c \
	agent/runtimes/symbols.c \
	agent/runtimes/cpython/build.c agent/runtimes/cpython/build.h \
	agent/runtimes/cpython/code.c agent/runtimes/cpython/code.h \
	agent/runtimes/cpython/cpython.c \
	agent/runtimes/cpython/evidence.c agent/runtimes/cpython/evidence.h \
	agent/runtimes/cpython/interpreter.h \
	agent/runtimes/cpython/layout.c agent/runtimes/cpython/layout.h \
	agent/runtimes/cpython/lines.c agent/runtimes/cpython/lines.h \
	agent/runtimes/cpython/thread.c agent/runtimes/cpython/thread.h \
	agent/runtimes/cpython/weave.c agent/runtimes/cpython/weave.h \
	agent/runtimes/hotspot/activation.c agent/runtimes/hotspot/activation.h \
	agent/runtimes/hotspot/blobs.c agent/runtimes/hotspot/blobs.h \
	agent/runtimes/hotspot/changes.c agent/runtimes/hotspot/changes.h \
	agent/runtimes/hotspot/exit.h \
	agent/runtimes/hotspot/hotspot.c \
	agent/runtimes/hotspot/instructions.c agent/runtimes/hotspot/instructions.h \
	agent/runtimes/hotspot/interpreter.c agent/runtimes/hotspot/interpreter.h \
	agent/runtimes/hotspot/jvm.h \
	agent/runtimes/hotspot/layout.c agent/runtimes/hotspot/layout.h \
	agent/runtimes/hotspot/methods.c agent/runtimes/hotspot/methods.h \
	agent/runtimes/hotspot/scopes.c agent/runtimes/hotspot/scopes.h \
	agent/runtimes/hotspot/sites.c agent/runtimes/hotspot/sites.h \
	agent/runtimes/hotspot/target.h \
	agent/runtimes/hotspot/walk.c agent/runtimes/hotspot/walk.h \
	agent/runtimes/jit/jit.c \
	agent/runtimes/jit/ranges.c agent/runtimes/jit/ranges.h \
	agent/runtimes/jit/source.c agent/runtimes/jit/source.h
