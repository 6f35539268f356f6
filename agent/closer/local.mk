liboldflame_a_SOURCES += \
	agent/closer/closer.c agent/closer/closer.h \
	agent/closer/columns.c agent/closer/columns.h \
	agent/closer/convert.c agent/closer/convert.h \
	agent/closer/early.c agent/closer/early.h \
	agent/closer/interrupts.c agent/closer/interrupts.h \
	agent/closer/messages.h \
	agent/closer/module_files.c agent/closer/module_files.h \
	agent/closer/seconds.c agent/closer/seconds.h \
	agent/closer/storage.h \
	agent/closer/summary.c agent/closer/summary.h
