liboldflame_a_SOURCES += \
	agent/doctor/delivery.c \
	agent/doctor/doctor.c agent/doctor/doctor.h \
	agent/doctor/events.c \
	agent/doctor/examinations.h \
	agent/doctor/findings.c agent/doctor/findings.h \
	agent/doctor/runtimes.c \
	agent/doctor/sampling.c
