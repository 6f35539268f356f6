AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -include config.h -I$(top_srcdir) \
	-DLIBDIR='"$(libdir)"'
AM_CFLAGS = -std=gnu11 $(CHECKED_CFLAGS)
ARFLAGS = cr

bin_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
BUILT_SOURCES =
CLEANFILES = $(BUILT_SOURCES) $(EXTRA_PROGRAMS)
dist_doc_DATA = CHANGELOG.md
EXTRA_DIST = autogen.sh scripts docs .clang-format .clang-tidy
TESTS = $(check_PROGRAMS)

# All but main() is in one archive, which the unit tests link as well.
noinst_LIBRARIES = liboldflame.a
liboldflame_a_SOURCES =
nodist_liboldflame_a_SOURCES = $(BUILT_SOURCES)
LDADD = liboldflame.a

SUFFIXES = .proto .pb-c.c .pb-c.h
.proto.pb-c.c:
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(top_srcdir) --c_out=. $(top_srcdir)/$*.proto
# The header is written along with the source; automake lists the source first.
.pb-c.c.pb-c.h:
	@touch $@

# Other programs load these, so they get neither the agent's libraries nor its sanitizers. They are
# called as threads end and fork, so dlclose must leave them loaded.
LINK_LIBRARY = $(AM_V_CCLD)$(CC) -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(top_srcdir) $(CPPFLAGS) \
	$(filter-out -fsanitize=% -fno-sanitize%,$(AM_CFLAGS)) $(CFLAGS) -fPIC -shared $(LDFLAGS) \
	-Wl,-soname,$@,-z,nodelete,-z,defs -o $@

include compat/local.mk
include export/local.mk
include symbolize/local.mk
include unwind/local.mk
include runtimes/local.mk
include agent/local.mk
include libheap/local.mk
include libspan/local.mk
include docs/local.mk
include packaging/local.mk
include tests/local.mk
include tests/fuzz/local.mk
