liboldflame_a_SOURCES += \
	agent/options/exit_status.h \
	agent/options/items.c agent/options/items.h \
	agent/options/option.c agent/options/option.h
