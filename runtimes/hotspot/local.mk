liboldflame_a_SOURCES += \
	runtimes/hotspot/aarch64/machine.c \
	runtimes/hotspot/activation.c runtimes/hotspot/activation.h \
	runtimes/hotspot/blobs.c runtimes/hotspot/blobs.h \
	runtimes/hotspot/changes.c runtimes/hotspot/changes.h \
	runtimes/hotspot/continuations.c runtimes/hotspot/continuations.h \
	runtimes/hotspot/hotspot.c \
	runtimes/hotspot/interpreter.c runtimes/hotspot/interpreter.h \
	runtimes/hotspot/jvm.h \
	runtimes/hotspot/layout.c runtimes/hotspot/layout.h \
	runtimes/hotspot/machine.h \
	runtimes/hotspot/methods.c runtimes/hotspot/methods.h \
	runtimes/hotspot/objects.c runtimes/hotspot/objects.h \
	runtimes/hotspot/scopes.c runtimes/hotspot/scopes.h \
	runtimes/hotspot/sites.c runtimes/hotspot/sites.h \
	runtimes/hotspot/walk.c runtimes/hotspot/walk.h \
	runtimes/hotspot/x86/exits.c runtimes/hotspot/x86/exits.h \
	runtimes/hotspot/x86/instructions.c runtimes/hotspot/x86/instructions.h \
	runtimes/hotspot/x86/interpreter.c \
	runtimes/hotspot/x86/machine.c
