liboldflame_a_SOURCES += \
	runtimes/luajit/layout.c runtimes/luajit/layout.h \
	runtimes/luajit/luajit.c \
	runtimes/luajit/protos.c runtimes/luajit/protos.h \
	runtimes/luajit/snapshots.c runtimes/luajit/snapshots.h
