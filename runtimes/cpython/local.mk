liboldflame_a_SOURCES += \
	runtimes/cpython/build.c runtimes/cpython/build.h \
	runtimes/cpython/calls.c runtimes/cpython/calls.h \
	runtimes/cpython/code.c runtimes/cpython/code.h \
	runtimes/cpython/cpython.c runtimes/cpython/cpython.h \
	runtimes/cpython/layout.c runtimes/cpython/layout.h \
	runtimes/cpython/lines.c runtimes/cpython/lines.h \
	runtimes/cpython/thread.c runtimes/cpython/thread.h
