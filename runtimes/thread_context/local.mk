liboldflame_a_SOURCES += \
	runtimes/thread_context/records.c \
	runtimes/thread_context/tls.c runtimes/thread_context/tls.h
