liboldflame_a_SOURCES += \
	agent/labels/finish.c \
	agent/labels/labels.c agent/labels/labels.h \
	agent/labels/options.c
