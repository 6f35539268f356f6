liboldflame_a_SOURCES += \
	runtimes/jit/jit.c \
	runtimes/jit/ranges.c runtimes/jit/ranges.h \
	runtimes/jit/source.c runtimes/jit/source.h
