liboldflame_a_SOURCES += \
	runtimes/v8/code.c runtimes/v8/code.h \
	runtimes/v8/functions.c runtimes/v8/functions.h \
	runtimes/v8/heap.c runtimes/v8/heap.h \
	runtimes/v8/layout.c runtimes/v8/layout.h \
	runtimes/v8/scripts.c runtimes/v8/scripts.h \
	runtimes/v8/v8.c runtimes/v8/v8.h
