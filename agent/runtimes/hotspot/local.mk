liboldflame_a_SOURCES += \
	agent/runtimes/hotspot/activation.c agent/runtimes/hotspot/activation.h \
	agent/runtimes/hotspot/blobs.c agent/runtimes/hotspot/blobs.h \
	agent/runtimes/hotspot/changes.c agent/runtimes/hotspot/changes.h \
	agent/runtimes/hotspot/exit.h \
	agent/runtimes/hotspot/hotspot.c \
	agent/runtimes/hotspot/instructions.c agent/runtimes/hotspot/instructions.h \
	agent/runtimes/hotspot/interpreter.c agent/runtimes/hotspot/interpreter.h \
	agent/runtimes/hotspot/jvm.h \
	agent/runtimes/hotspot/layout.c agent/runtimes/hotspot/layout.h \
	agent/runtimes/hotspot/methods.c agent/runtimes/hotspot/methods.h \
	agent/runtimes/hotspot/scopes.c agent/runtimes/hotspot/scopes.h \
	agent/runtimes/hotspot/sites.c agent/runtimes/hotspot/sites.h \
	agent/runtimes/hotspot/target.h \
	agent/runtimes/hotspot/walk.c agent/runtimes/hotspot/walk.h

# Each version is a folder of JDKS. One that is missing is installed there from conda-forge.
JDKS = $(HOME)/.cache/oldflame/jdks
JDK_VERSIONS = 8 11 17 21
PROVIDE_JDK = { test -d $(JDKS)/$$version || \
	micromamba create -q -y -p $(JDKS)/$$version -c conda-forge openjdk=$$version; }

.PHONY: check-java bench-java
check-runtimes: check-java
check-java: oldflame$(EXEEXT)
	for version in $(JDK_VERSIONS); do $(PROVIDE_JDK) && TEST_JDK=$(JDKS)/$$version \
		$(SUITE) -m pytest -q -rsP $(top_srcdir)/tests/e2e/test_java.py || exit; done
bench-java: oldflame$(EXEEXT)
	version=21; $(PROVIDE_JDK) && TEST_JDK=$(JDKS)/$$version \
		$(SUITE) $(top_srcdir)/tests/bench/java.py $(BENCH)
