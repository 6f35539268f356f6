liboldflame_a_SOURCES += \
	agent/metrics/measure.c \
	agent/metrics/metrics.c agent/metrics/metrics.h \
	agent/metrics/tally.c agent/metrics/tally.h
