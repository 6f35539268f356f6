# A unit test is one file, tests/unit/NAME_test.c, which automake finds by the program's name.
if HAVE_CMOCKA
check_PROGRAMS += \
	tests/unit/containers_test \
	tests/unit/option_test
endif
$(check_PROGRAMS): LIBS += -lcmocka

EXTRA_DIST += tests/e2e tests/packages tests/unit/unit.h

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +
