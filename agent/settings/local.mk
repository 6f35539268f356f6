liboldflame_a_SOURCES += \
	agent/settings/settings.c agent/settings/settings.h \
	agent/settings/sources.c agent/settings/sources.h \
	agent/settings/table.c agent/settings/table.h
