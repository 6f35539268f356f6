HEAP_LIBRARY = liboldflame-heap.so
heap_sources = libheap/interpose.c libheap/log.c
heap_headers = libheap/layout.h libheap/log.h
heaplibdir = $(libdir)
heaplib_DATA = $(HEAP_LIBRARY)
EXTRA_DIST += $(heap_sources) $(heap_headers)
CLEANFILES += $(HEAP_LIBRARY)

# Binding at load keeps the loader, which may allocate, out of the allocator's calls.
$(HEAP_LIBRARY): $(heap_sources) $(heap_headers) compat/log_file.h
	$(LINK_LIBRARY) -O2 -fvisibility=hidden -fno-builtin -fasynchronous-unwind-tables -Wl,-z,now \
	    $(filter %.c,$^) -pthread -ldl -lrt
