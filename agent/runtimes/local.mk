liboldflame_a_SOURCES += agent/runtimes/prompt.c agent/runtimes/prompt.h
