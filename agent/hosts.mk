liboldflame_a_SOURCES += \
	agent/budget.c agent/budget.h \
	agent/capture/pacing.c agent/capture/pacing.h \
	agent/capture/quirks.c agent/capture/quirks.h \
	agent/capture/shortfalls.c agent/capture/shortfalls.h \
	agent/capture/threads.c agent/capture/threads.h \
	agent/doctor/delivery.c \
	agent/doctor/doctor.c agent/doctor/doctor.h \
	agent/doctor/examinations.h \
	agent/doctor/findings.c agent/doctor/findings.h \
	agent/doctor/sampling.c \
	agent/privilege/capabilities.c agent/privilege/capabilities.h \
	agent/privilege/jit_file.c agent/privilege/jit_file.h \
	agent/privilege/places.c agent/privilege/places.h \
	agent/privilege/sandbox.c agent/privilege/sandbox.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/hosts_test
endif
