liboldflame_a_SOURCES += \
	agent/symbolizer/binary.c agent/symbolizer/binary.h \
	agent/symbolizer/cache.c agent/symbolizer/cache.h \
	agent/symbolizer/capped.c agent/symbolizer/capped.h \
	agent/symbolizer/fetcher.c agent/symbolizer/fetcher.h \
	agent/symbolizer/kernel.c agent/symbolizer/kernel.h \
	agent/symbolizer/lookup.c agent/symbolizer/lookup.h \
	agent/symbolizer/offline.c agent/symbolizer/offline.h \
	agent/symbolizer/placeholder.c agent/symbolizer/placeholder.h \
	agent/symbolizer/settings.c agent/symbolizer/settings.h \
	agent/symbolizer/symbolizer.c agent/symbolizer/symbolizer.h \
	agent/symbolizer/table_maker.c agent/symbolizer/table_maker.h \
	agent/symbolizer/trust.c agent/symbolizer/trust.h \
	agent/symbolizer/upload.c agent/symbolizer/upload.h
