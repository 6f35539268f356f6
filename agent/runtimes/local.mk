liboldflame_a_SOURCES += \
	agent/runtimes/cpython/build.c agent/runtimes/cpython/build.h \
	agent/runtimes/cpython/code.c agent/runtimes/cpython/code.h \
	agent/runtimes/cpython/cpython.c \
	agent/runtimes/cpython/evidence.c agent/runtimes/cpython/evidence.h \
	agent/runtimes/cpython/interpreter.h \
	agent/runtimes/cpython/layout.c agent/runtimes/cpython/layout.h \
	agent/runtimes/cpython/lines.c agent/runtimes/cpython/lines.h \
	agent/runtimes/cpython/thread.c agent/runtimes/cpython/thread.h \
	agent/runtimes/cpython/weave.c agent/runtimes/cpython/weave.h \
	agent/runtimes/jit/jit.c \
	agent/runtimes/jit/ranges.c agent/runtimes/jit/ranges.h \
	agent/runtimes/jit/source.c agent/runtimes/jit/source.h \
	agent/runtimes/names.c agent/runtimes/names.h \
	agent/runtimes/prompt.c agent/runtimes/prompt.h \
	agent/runtimes/runtime.h \
	agent/runtimes/runtimes.c agent/runtimes/runtimes.h \
	agent/runtimes/survey.c \
	agent/runtimes/symbols.c

include agent/runtimes/hotspot/local.mk

# What these two install is kept here, and nowhere else on the host.
PYTHON_CACHE = $${XDG_CACHE_HOME:-$$HOME/.cache}/oldflame/python
PYTHON_VERSIONS = 2.7 3.6 3.7 3.8 3.9 3.10 3.11 3.12 3.13

.PHONY: check-runtimes check-python bench-python
check-runtimes: check-python
check-python: all
	set -e; pythons=$(PYTHON); for version in $(PYTHON_VERSIONS); do \
		home=$(PYTHON_CACHE)/$$version; \
		test -x $$home/bin/python || \
			micromamba create -q -y --override-channels -c conda-forge -p $$home python=$$version; \
		pythons="$$pythons $$home/bin/python"; done; \
	TEST_PYTHONS="$$pythons $$TEST_PYTHONS" $(SUITE) -m pytest -q -p no:cacheprovider -n auto \
		$(top_srcdir)/tests/e2e/test_cpython.py $(top_srcdir)/tests/e2e/test_jit.py

bench-python: all
	test -x $(PYTHON_CACHE)/bench/bin/py-spy || { $(PYTHON) -m venv $(PYTHON_CACHE)/bench && \
		$(PYTHON_CACHE)/bench/bin/pip -q install 'django==5.2.*' 'gunicorn==27.*' 'py-spy==0.4.*' pytest; }
	PYTHONPATH=$(abs_top_srcdir)/tests/e2e TEST_OLDFLAME=$(abs_top_builddir)/oldflame \
		$(PYTHON_CACHE)/bench/bin/python -B $(top_srcdir)/tests/bench/python.py $(BENCH)
