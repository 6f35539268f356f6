liboldflame_a_SOURCES += \
	runtimes/php/layout.c runtimes/php/layout.h \
	runtimes/php/php.c
