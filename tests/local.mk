# A unit test is one file, tests/unit/NAME_test.c, which automake finds by the program's name.
check_PROGRAMS += \
	tests/unit/aarch64_test \
	tests/unit/address_space_test \
	tests/unit/backend_test \
	tests/unit/capped_test \
	tests/unit/containers_test \
	tests/unit/expression_test \
	tests/unit/hosts_test \
	tests/unit/labels_test \
	tests/unit/option_test \
	tests/unit/pprof_test \
	tests/unit/proc_test \
	tests/unit/recorders_test \
	tests/unit/rings_test \
	tests/unit/runtimes_test \
	tests/unit/sampling_test \
	tests/unit/seconds_test \
	tests/unit/spans_test \
	tests/unit/symbols_test \
	tests/unit/times_test \
	tests/unit/tracker_test \
	tests/unit/walk_test \
	tests/unit/window_test \
	tests/unit/x86_test
$(check_PROGRAMS): LIBS += -lcmocka
tests_unit_runtimes_test_SOURCES = tests/unit/runtimes_test.c \
	tests/unit/process_image.c tests/unit/process_image.h
EVENT_STREAM = tests/unit/event_stream.c tests/unit/event_stream.h
tests_unit_recorders_test_SOURCES = tests/unit/recorders_test.c $(EVENT_STREAM)
tests_unit_tracker_test_SOURCES = tests/unit/tracker_test.c $(EVENT_STREAM)

PYTHON = /usr/bin/python3
SUITE = PYTHONPATH=$(abs_top_srcdir)/tests/e2e TEST_OLDFLAME=$(abs_top_builddir)/oldflame $(PYTHON) -B
PYTEST = $(top_srcdir)/scripts/pytest

.PHONY: check-corpus check-differential check-interop check-kills check-runtimes check-java check-languages \
	check-portable check-packages check-rhel7 check-source check-systemd check-guest check-arm64 \
	check-browsers check-long check-faults soak sanitized check-sanitized

EXTRA_PROGRAMS += tests/differential/compare tests/differential/handicaps
SAMPLED_COMMAND = tests/differential/sampled_command.c tests/differential/sampled_command.h
tests_differential_compare_SOURCES = tests/differential/compare.c $(SAMPLED_COMMAND)
tests_differential_handicaps_SOURCES = tests/differential/handicaps.c $(SAMPLED_COMMAND)
check-local: tests/bench/replay tests/differential/compare tests/differential/handicaps check-fuzz
	tests/bench/replay 2 10 40 100 1 >/dev/null

check-differential: tests/differential/compare
	$(SUITE) $(top_srcdir)/tests/differential/all_workloads.py tests/differential/compare

# make check-corpus [CORPUS='--only redis x264 --without-perf']
CORPUS_CONDA = $${XDG_CACHE_HOME:-$$HOME/.cache}/oldflame/corpus
check-corpus: all
	$(MAKE) tests/differential/handicaps
	cd $(top_srcdir) && . scripts/common.sh && install_packages tests/packages/e2e.txt \
		tests/corpus/packages.txt
	test -d $(CORPUS_CONDA) || micromamba create -q -y --override-channels -c conda-forge \
		-p $(CORPUS_CONDA) python=3.12 numpy scipy gevent openssl zstd ripgrep nodejs ruby
	PATH=$$PATH:/usr/sbin $(SUITE) $(top_srcdir)/tests/corpus/corpus.py $(CORPUS_CONDA) $(CORPUS)

check-interop: all
	@test -n "$$TEST_PYROSCOPE_URL$$TEST_PARCA_URL$$TEST_COLLECTOR" || \
		{ echo "set TEST_PYROSCOPE_URL, TEST_PARCA_URL or TEST_COLLECTOR"; exit 1; }
	$(SUITE) -m pytest -rs $(srcdir)/tests/interop

check-long: check
	TEST_OLDFLAME=oldflame $(PYTEST) -n 2 -m long $(srcdir)/tests/e2e

sanitized: source-copy
	@mkdir -p build/sanitized
	@cd build/sanitized && { test -e Makefile || ../source/configure -q --enable-werror \
	    --enable-sanitizers CC=clang CFLAGS='-O1 -g1'; }
	+@$(MAKE) -s -C build/sanitized check

# make check-sanitized [CASES='test_record.py test_run.py']
check-sanitized: sanitized
	TEST_OLDFLAME=build/sanitized/oldflame $(PYTEST) -n 3 -m 'not long' \
	    $(addprefix $(srcdir)/tests/e2e/,$(or $(CASES),.))

check-kills: all
	TEST_KILL_ROUNDS=200 $(SUITE) -m pytest -s $(srcdir)/tests/e2e/test_spool.py -k through_kills

# make check-faults [CASES=test_hangs.py]
check-faults: all
	cd $(top_srcdir) && . scripts/common.sh && install_packages tests/packages/faults.txt
	$(SUITE) -m pytest -q -rsP -p no:cacheprovider $(top_srcdir)/tests/faults/$(CASES)

SOAK_MINUTES = 60
soak: all
	$(SUITE) $(top_srcdir)/tests/faults/soak.py $(SOAK_MINUTES)

check-runtimes: check-languages check-java

# Each version is a folder of RUNTIMES. One that is missing is installed there from conda-forge.
RUNTIMES = $${XDG_CACHE_HOME:-$$HOME/.cache}/oldflame/runtimes
PROVIDE = { home=$(RUNTIMES)/$$(echo $$version | tr = -); test -d $$home || \
	micromamba create -q -y --override-channels -c conda-forge -p $$home $$version; }
JDK_VERSIONS = $(addprefix openjdk=,8 11 17 21 22 23 24 25)
LANGUAGE_VERSIONS = $(addprefix python=,2.7 3.6 3.7 3.8 3.9 3.10 3.11 3.12 3.13 3.14 3.15) \
	$(addprefix python-freethreading=,3.13 3.14) $(addprefix php=,7.3 7.4 8.0 8.1 8.5) \
	$(addprefix ruby=,2.3 2.4 2.5 2.6 2.7 3.2 3.3 3.4 4.0) \
	$(addprefix perl=,5.20 5.22 5.26 5.30 5.32 5.44) $(addprefix nodejs=,16 18 22 24 26) \
	$(addprefix dotnet-runtime=,6 7 9 10) luajit

check-java: all
	for version in $(JDK_VERSIONS); do $(PROVIDE) && TEST_JDK=$$home \
		$(SUITE) -m pytest -q -rsP $(top_srcdir)/tests/e2e/test_java.py || exit; done

check-languages: all
	for version in $(LANGUAGE_VERSIONS); do $(PROVIDE) || exit; done
	TEST_RUNTIMES=$(RUNTIMES) TEST_OLDFLAME=oldflame $(PYTEST) -n 2 -rsP \
		$(addprefix $(srcdir)/tests/e2e/,test_languages.py test_cpython.py test_jit.py \
		test_dotnet.py test_luajit.py)

BROWSERS = $${XDG_CACHE_HOME:-$$HOME/.cache}/oldflame/browsers
check-browsers: all
	test -d $(BROWSERS) || micromamba create -q -y --override-channels -c conda-forge \
		-p $(BROWSERS) firefox geckodriver
	npm install --silent --prefix $(BROWSERS) axe-core speedscope
	TEST_BROWSERS=$(BROWSERS) TEST_OLDFLAME=oldflame $(PYTEST) -n 2 $(srcdir)/tests/e2e/test_report_page.py

PORTABLE_E2E = test_record.py test_backends.py test_tls.py test_otlp.py test_symbol_sources.py

# make check-portable PORTABLE_E2E=. runs every end-to-end test.
check-portable: portable
	TEST_OLDFLAME=oldflame-portable $(PYTEST) -n 3 -m 'not long' \
	    $(srcdir)/tests/install/test_portable.py $(PORTABLE_E2E:%=$(srcdir)/tests/e2e/%)

check-packages: checksums
	TEST_OLDFLAME=oldflame-portable $(PYTEST) $(srcdir)/tests/install/test_packages.py

# make check-systemd [KERNEL=image]
check-systemd: deb rpm
	cd $(top_srcdir) && . scripts/common.sh && install_packages tests/install/packages.txt
	TEST_OLDFLAME=oldflame-portable TEST_KERNEL='$(KERNEL)' \
	    $(PYTEST) $(srcdir)/tests/install/test_systemd.py

check-rhel7:
	$(PYTEST) $(srcdir)/tests/install/test_rhel7.py

check-source: dist
	TEST_TARBALL=$(distdir).tar.gz $(PYTEST) $(srcdir)/tests/install/test_source.py

# make check-guest [KERNEL=image] [GLIBC=2.17] [CASES=test_kernel.py]
# A guest has two CPUs. One that waits for a real CPU gets its timer late, which moves its samples.
check-guest: portable
	TEST_OLDFLAME=oldflame-portable TEST_KERNEL='$(KERNEL)' TEST_GLIBC='$(GLIBC)' \
	    $(PYTEST) -n $$(($$(nproc) / 2)) --dist loadfile -rP \
	    $(addprefix $(srcdir)/tests/guest/,$(or $(CASES),.))

check-arm64:
	$(MAKE) checksums ARCH=arm64
	TEST_OLDFLAME=oldflame-portable-arm64 TEST_KERNEL='$(KERNEL)' TEST_ARCH=arm64 $(PYTEST) \
	    $(addprefix $(srcdir)/tests/,install/test_arm64.py guest/test_kernel.py guest/test_deep.py \
	    guest/test_java.py)

include tests/bench/local.mk

EXTRA_DIST += tests/differential/all_workloads.py tests/corpus tests/e2e tests/faults tests/guest \
	tests/install tests/interop tests/packages tests/conftest.py tests/pytest.ini tests/unit/unit.h

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +
