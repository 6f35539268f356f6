liboldflame_a_SOURCES += \
	agent/report/command.c agent/report/command.h \
	agent/report/inputs.c agent/report/inputs.h \
	agent/report/inventory.c agent/report/inventory.h \
	agent/report/reader.c agent/report/reader.h \
	agent/report/settings.c agent/report/settings.h \
	agent/report/times.c agent/report/times.h

include export/report/local.mk

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/times_test
endif

EXTRA_DIST += tests/bench/report.py

.PHONY: bench-report
bench-report: all
	TEST_OLDFLAME=$(abs_builddir)/oldflame PYTHONPATH=$(abs_top_srcdir)/tests/e2e \
		/usr/bin/python3 $(top_srcdir)/tests/bench/report.py
