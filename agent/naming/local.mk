liboldflame_a_SOURCES += \
	agent/commands/symbolize.h \
	agent/naming/naming.h \
	agent/naming/settings.c agent/naming/settings.h
