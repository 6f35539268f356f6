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
EXTRA_PROGRAMS += tests/bench/replay tests/differential/compare
check-local: tests/bench/replay tests/differential/compare

PYTHON = /usr/bin/python3
SUITE = PYTHONPATH=$(abs_top_srcdir)/tests/e2e TEST_OLDFLAME=$(abs_top_builddir)/oldflame $(PYTHON) -B

.PHONY: check-differential bench bench-peers bench-agent bench-replay bench-stacks
check-differential: tests/differential/compare
	$(SUITE) $(top_srcdir)/tests/differential/all_workloads.py tests/differential/compare

# One after another, so that they do not disturb each other. BENCH passes options, as in
# make bench-peers BENCH='--seconds 12 --work redis'.
bench:
	$(MAKE) bench-peers
	$(MAKE) bench-agent
	$(MAKE) bench-replay
bench-peers bench-agent bench-stacks: oldflame$(EXEEXT)
	$(SUITE) $(top_srcdir)/tests/bench/$(@:bench-%=%).py $(BENCH)
bench-replay: tests/bench/replay
	@echo 'A simulation of a minute at 99 Hz with every CPU busy'; echo
	@echo '| CPUs | Processes | Samples | Distinct stacks | CPU a sample, us | Of one core, % | Peak MB |'
	@echo '|---|---|---|---|---|---|---|'
	@for cpus in 8 64 256; do for processes in 1000 10000; do \
		tests/bench/replay $$cpus $$processes $$((cpus * 4000)) 60 || exit; done; done

EXTRA_DIST += tests/bench tests/differential/all_workloads.py tests/e2e tests/packages tests/unit/unit.h

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +
