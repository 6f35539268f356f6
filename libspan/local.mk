SPAN_LIBRARY = liboldflame-span.so
SPAN_SONAME = $(SPAN_LIBRARY).1
spanlibdir = $(libdir)
pkgconfigdir = $(libdir)/pkgconfig
spanlib_DATA = $(SPAN_SONAME)
noinst_DATA = $(SPAN_LIBRARY)
pkgconfig_DATA = oldflame-span.pc
include_HEADERS = libspan/oldflame_span.h
EXTRA_DIST += libspan/layout.h libspan/span.c libspan/oldflame-span.pc.in
pythonpackagedir = $(pkgdatadir)/python
dist_pythonpackage_DATA = libspan/python/pyproject.toml libspan/python/oldflame_spans.py \
	libspan/python/oldflame_spans.pth
CLEANFILES += $(SPAN_SONAME) $(SPAN_LIBRARY) oldflame-span.pc

$(SPAN_SONAME): libspan/span.c libspan/layout.h compat/log_file.h $(include_HEADERS)
	$(LINK_LIBRARY) $< -pthread -lrt

$(SPAN_LIBRARY): $(SPAN_SONAME)
	$(AM_V_GEN)ln -sf $< $@

oldflame-span.pc: libspan/oldflame-span.pc.in Makefile
	$(AM_V_GEN)sed -e 's|[@]libdir@|$(libdir)|' -e 's|[@]includedir@|$(includedir)|' \
	    -e 's|[@]VERSION@|$(VERSION)|' $< >$@

# rpm lists what a library provides only if it is executable.
install-data-hook:
	chmod 755 $(DESTDIR)$(libdir)/$(SPAN_SONAME)
	ln -sf $(SPAN_SONAME) $(DESTDIR)$(libdir)/$(SPAN_LIBRARY)

uninstall-hook:
	rm -f $(DESTDIR)$(libdir)/$(SPAN_LIBRARY)
