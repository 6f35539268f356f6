liboldflame_a_SOURCES += \
	agent/commands/flush.c agent/commands/flush.h \
	agent/health.c agent/health_measure.c agent/health.h \
	agent/labels.c agent/labels_finish.c agent/labels.h \
	agent/shipping/dispatch.c agent/shipping/dispatch.h \
	agent/shipping/outbox.c agent/shipping/outbox.h agent/shipping/outbox_parts.h \
	agent/shipping/settings.c agent/shipping/settings.h \
	agent/shipping/shipper.c agent/shipping/shipper.h \
	agent/shipping/symbol_queue.c agent/shipping/symbol_queue.h

if HAVE_CMOCKA
check_PROGRAMS += \
	tests/unit/backend_test \
	tests/unit/labels_test \
	tests/unit/pprof_test
endif

EXTRA_DIST += tests/interop

.PHONY: check-interop check-kills
SHIPPING_PYTEST = TEST_OLDFLAME=$(abs_builddir)/oldflame /usr/bin/python3 -m pytest

check-interop: all
	@test -n "$$TEST_PYROSCOPE_URL$$TEST_PARCA_URL" || \
		{ echo "set TEST_PYROSCOPE_URL, TEST_PARCA_URL or both"; exit 1; }
	$(SHIPPING_PYTEST) -rs $(srcdir)/tests/interop

check-kills: all
	TEST_KILL_ROUNDS=200 $(SHIPPING_PYTEST) -s $(srcdir)/tests/e2e/test_spool.py -k through_kills
