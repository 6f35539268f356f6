liboldflame_a_SOURCES += \
	compat/array.h \
	compat/base.h \
	compat/buffer.c compat/buffer.h \
	compat/channel.c compat/channel.h \
	compat/clock.h \
	compat/crash.c compat/crash.h \
	compat/cursor.h \
	compat/demangler.c compat/demangler.h \
	compat/error.c compat/error.h \
	compat/file.c compat/file.h \
	compat/hash.h \
	compat/index.c compat/index.h \
	compat/json.c compat/json.h \
	compat/libcurl.c compat/libcurl.h \
	compat/log.c compat/log.h \
	compat/log_file.h \
	compat/memory.c compat/memory.h \
	compat/namespaces.h \
	compat/pagemap.c compat/pagemap.h \
	compat/perf/abi.h \
	compat/perf/probe.c compat/perf/probe.h \
	compat/perf/record.c compat/perf/record.h \
	compat/perf/rings.c compat/perf/rings.h \
	compat/proc.c compat/proc.h \
	compat/proc_wait.c \
	compat/quantity.c compat/quantity.h \
	compat/quotes.c compat/quotes.h \
	compat/random.h \
	compat/secrets.c compat/secrets.h \
	compat/sha256.c compat/sha256.h \
	compat/sort.c compat/sort.h \
	compat/string_table.c compat/string_table.h \
	compat/syscalls.h \
	compat/text.c compat/text.h \
	compat/trusted_path.c compat/trusted_path.h \
	compat/uevent.c compat/uevent.h
