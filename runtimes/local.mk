liboldflame_a_SOURCES += \
	runtimes/evaluator.c runtimes/evaluator.h \
	runtimes/generated.c runtimes/generated.h \
	runtimes/interpreter.c runtimes/interpreter.h \
	runtimes/language.c runtimes/language.h \
	runtimes/names.c runtimes/names.h \
	runtimes/process.h \
	runtimes/registry.c runtimes/registry.h \
	runtimes/remote.c runtimes/remote.h \
	runtimes/runtime.h \
	runtimes/runtimes.c runtimes/runtimes.h \
	runtimes/site_cache.c runtimes/site_cache.h \
	runtimes/symbols.c runtimes/symbols.h \
	runtimes/thread_labels.c runtimes/thread_labels.h

include runtimes/cpython/local.mk
include runtimes/dotnet/local.mk
include runtimes/go/local.mk
include runtimes/hotspot/local.mk
include runtimes/jit/local.mk
include runtimes/luajit/local.mk
include runtimes/perl/local.mk
include runtimes/php/local.mk
include runtimes/ruby/local.mk
include runtimes/thread_context/local.mk
include runtimes/v8/local.mk
