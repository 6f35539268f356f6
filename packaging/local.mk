# Builds for other hosts. Each has a folder under build/ and compiles a copy of what `make dist`
# would pack, because configure refuses a source folder that is itself configured.
EXTRA_DIST += compat/portable packaging tests/guest
TOOLCHAIN = $(abs_top_srcdir)/packaging/toolchain.sh
CLEANFILES += oldflame-portable

.PHONY: source-copy portable
source-copy:
	@mkdir -p build
	@$(MAKE) -s distdir distdir=build/source top_distdir=build/source

# build_in(folder, toolchain, configure arguments): configures anew when the toolchain changes.
build_in = tools=$$($(TOOLCHAIN) $2) && mkdir -p build/$1 && cd build/$1 && \
	if ! grep -qs "$$tools/bin/cc" Makefile; then \
	    find . -name '*.o' -delete && ../source/configure -q CC="$$tools/bin/cc" $3; \
	fi && $(MAKE) -s oldflame

PORTABLE_LIBS = -lcurl -lssl -lcrypto -ldw -lelf -lz -llzma -lbz2 -lgaps -ldl -lpthread -lrt
PORTABLE_LINK = -Wl,--gc-sections,--as-needed,-z,relro,-z,now,--wrap=X509_get_default_cert_file

portable: source-copy
	+@$(call build_in,portable,portable,LIBS='$(PORTABLE_LIBS)' LDFLAGS='$(PORTABLE_LINK)')
	@strip --strip-debug -o oldflame-portable build/portable/oldflame

.PHONY: check-guest
PYTEST = /usr/bin/python3 -m pytest -q -p no:cacheprovider

# make check-guest [KERNEL=image] [GLIBC=2.17] [CASES=test_kernel.py]
check-guest: portable
	TEST_OLDFLAME=oldflame-portable TEST_KERNEL='$(KERNEL)' TEST_GLIBC='$(GLIBC)' \
	    $(PYTEST) $(srcdir)/tests/guest/$(CASES)
