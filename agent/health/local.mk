liboldflame_a_SOURCES += \
	agent/health/health.c agent/health/health.h \
	agent/health/measure.c \
	agent/health/tally.c agent/health/tally.h
