liboldflame_a_SOURCES += \
	agent/privilege/access.c agent/privilege/access.h \
	agent/privilege/capabilities.c agent/privilege/capabilities.h \
	agent/privilege/file_origin.c agent/privilege/file_origin.h \
	agent/privilege/hangs.c agent/privilege/hangs.h \
	agent/privilege/jit_file.c agent/privilege/jit_file.h \
	agent/privilege/mapped.c agent/privilege/mapped.h \
	agent/privilege/opener.c agent/privilege/opener.h \
	agent/privilege/output.c agent/privilege/output.h \
	agent/privilege/paths.c agent/privilege/paths.h \
	agent/privilege/places.c agent/privilege/places.h \
	agent/privilege/priority.c agent/privilege/priority.h \
	agent/privilege/protocol.h \
	agent/privilege/sandbox.c agent/privilege/sandbox.h \
	agent/privilege/state.c agent/privilege/state.h \
	agent/privilege/worker.c agent/privilege/worker.h
