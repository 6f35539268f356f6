liboldflame_a_SOURCES += \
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
	agent/runtimes/hotspot/walk.c agent/runtimes/hotspot/walk.h
