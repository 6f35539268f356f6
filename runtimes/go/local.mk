liboldflame_a_SOURCES += runtimes/go/go.c
