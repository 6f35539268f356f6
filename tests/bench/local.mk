.PHONY: bench bench-peers bench-agent bench-stacks bench-naming bench-report bench-replay \
	bench-java bench-runtimes bench-python bench-spans bench-events

EXTRA_PROGRAMS += tests/bench/replay tests/bench/spans
# Not the whole folder, in which a build leaves objects.
EXTRA_DIST += $(srcdir)/tests/bench/*.py tests/bench/packages.txt tests/bench/meter.c \
	tests/bench/pauses.c tests/bench/switches.c
tests_bench_spans_LDADD = $(SPAN_SONAME) -lpthread
tests_bench_spans_DEPENDENCIES = $(SPAN_SONAME)

# One after another, so that they do not disturb each other. BENCH passes options, as in
# make bench-peers BENCH='--seconds 12 --work redis'.
bench:
	$(MAKE) bench-peers
	$(MAKE) bench-agent
	$(MAKE) bench-replay
bench-peers bench-agent bench-stacks bench-naming bench-report bench-runtimes: oldflame$(EXEEXT)
	$(SUITE) $(top_srcdir)/tests/bench/$(@:bench-%=%).py $(BENCH)
bench-replay: tests/bench/replay
	@echo 'A simulation of a minute at 99 Hz with every CPU busy'; echo
	@echo '| CPUs | Processes | Mappings of each | Distinct stacks | Samples | Windows | Stacks in them' \
		'| CPU a sample, us | Of one core, % | Peak MB |'
	@echo '|---|---|---|---|---|---|---|---|---|---|'
	@for cpus in 8 64 256; do for processes in 1000 10000; do \
		tests/bench/replay $$cpus $$processes 40 $$((cpus * 4000)) 60 || exit; done; done
	@for load in '1000 40 3200' '1000 400 32000' '10 6000 32000' '10 60000 32000'; do \
		tests/bench/replay 8 $$load 60 || exit; done

bench-java: oldflame$(EXEEXT)
	cd $(top_srcdir) && . scripts/common.sh && install_packages tests/bench/packages.txt
	version=openjdk=21; $(PROVIDE) && TEST_JDK=$$home \
		$(SUITE) $(top_srcdir)/tests/bench/java.py $(BENCH)

bench-python: all
	test -x $(RUNTIMES)/../django/bin/py-spy || { $(PYTHON) -m venv $(RUNTIMES)/../django && \
		$(RUNTIMES)/../django/bin/pip -q install 'django==5.2.*' 'gunicorn==27.*' 'py-spy==0.4.*' pytest; }
	PYTHONPATH=$(abs_top_srcdir)/tests/e2e TEST_OLDFLAME=$(abs_top_builddir)/oldflame \
		$(RUNTIMES)/../django/bin/python -B $(top_srcdir)/tests/bench/python.py $(BENCH)

bench-spans: tests/bench/spans
	@LD_LIBRARY_PATH=. tests/bench/spans

bench-events: all
	cd $(top_srcdir) && . scripts/common.sh && install_packages tests/bench/packages.txt
	$(SUITE) $(top_srcdir)/tests/bench/events.py $(BENCH)
