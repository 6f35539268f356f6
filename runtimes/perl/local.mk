liboldflame_a_SOURCES += \
	runtimes/perl/layout.c runtimes/perl/layout.h \
	runtimes/perl/perl.c
