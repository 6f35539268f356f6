# A unit test is one file, tests/unit/NAME_test.c, which automake finds by the program's name.
if HAVE_CMOCKA
check_PROGRAMS += \
	tests/unit/containers_test \
	tests/unit/expression_test \
	tests/unit/option_test \
	tests/unit/proc_test \
	tests/unit/rings_test \
	tests/unit/space_test \
	tests/unit/walk_test \
	tests/unit/x86_test
endif
$(check_PROGRAMS): LIBS += -lcmocka

# Tools that the longer suites drive.
EXTRA_PROGRAMS += tests/differential/compare
check-local: tests/differential/compare

PYTHON = /usr/bin/python3
SUITE = PYTHONPATH=$(abs_top_srcdir)/tests/e2e TEST_OLDFLAME=$(abs_top_builddir)/oldflame $(PYTHON) -B

.PHONY: check-differential
check-differential: tests/differential/compare
	$(SUITE) $(top_srcdir)/tests/differential/all_workloads.py tests/differential/compare

EXTRA_DIST += tests/differential/all_workloads.py tests/e2e tests/packages tests/unit/unit.h

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +
