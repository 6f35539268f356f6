liboldflame_a_SOURCES += \
	agent/supervisor/capture.c \
	agent/supervisor/lock.c agent/supervisor/lock.h \
	agent/supervisor/pacing.c agent/supervisor/pacing.h \
	agent/supervisor/site.c agent/supervisor/site.h \
	agent/supervisor/supervisor.c agent/supervisor/supervisor.h
