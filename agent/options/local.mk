liboldflame_a_SOURCES += \
	agent/options/items.c agent/options/items.h \
	agent/options/option.c agent/options/option.h \
	agent/options/settings.c agent/options/settings.h \
	agent/options/sources.c agent/options/sources.h \
	agent/options/table.c agent/options/table.h
