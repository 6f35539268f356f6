liboldflame_a_SOURCES += \
	runtimes/ruby/layout.c runtimes/ruby/layout.h \
	runtimes/ruby/objects.c runtimes/ruby/objects.h \
	runtimes/ruby/ruby.c
