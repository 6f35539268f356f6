liboldflame_a_SOURCES += \
	agent/naming/cache.c agent/naming/cache.h \
	agent/naming/capped.c agent/naming/capped.h \
	agent/naming/fetcher.c agent/naming/fetcher.h \
	agent/naming/lookup.c agent/naming/lookup.h \
	agent/naming/naming.c agent/naming/naming.h \
	agent/naming/offline.c agent/naming/offline.h \
	agent/naming/placeholder.c agent/naming/placeholder.h \
	agent/naming/settings.c agent/naming/settings.h \
	agent/naming/subject.c agent/naming/subject.h \
	agent/naming/table_maker.c agent/naming/table_maker.h \
	agent/naming/trust.c agent/naming/trust.h \
	agent/naming/upload.c agent/naming/upload.h
