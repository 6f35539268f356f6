# See docs/architecture.md.
.PHONY: fuzz check-fuzz

fuzz_sources = \
	tests/fuzz/senders.c tests/fuzz/senders.h \
	tests/fuzz/fuzz.c tests/fuzz/fuzz.h \
	tests/fuzz/sampled_process.c tests/fuzz/sampled_process.h \
	tests/fuzz/sample_profile.c tests/fuzz/sample_profile.h \
	tests/fuzz/scratch.c tests/fuzz/scratch.h \
	tests/fuzz/stand_ins.c tests/fuzz/stand_ins.h \
	tests/fuzz/targets.c \
	tests/fuzz/targets/backend_replies.c \
	tests/fuzz/targets/cache.c \
	tests/fuzz/targets/cfi.c \
	tests/fuzz/targets/config.c \
	tests/fuzz/targets/cpython.c \
	tests/fuzz/targets/hotspot.c \
	tests/fuzz/targets/jit.c \
	tests/fuzz/targets/messages.c \
	tests/fuzz/targets/other_formats.c \
	tests/fuzz/targets/pclntab.c \
	tests/fuzz/targets/pdb.c \
	tests/fuzz/targets/perf_records.c \
	tests/fuzz/targets/pprof.c \
	tests/fuzz/targets/proc_files.c \
	tests/fuzz/targets/spans.c \
	tests/fuzz/targets/spool.c
fuzz_stand_ins = -Wl,--wrap=kill,--wrap=open_in_root,--wrap=http_perform \
	-Wl,--wrap=worker_fork,--wrap=jvm_layout_read,--wrap=runtime_find_symbols

EXTRA_PROGRAMS += tests/fuzz/replay tests/fuzz/fuzzer
tests_fuzz_replay_SOURCES = tests/fuzz/replay.c $(fuzz_sources)
tests_fuzz_replay_LDFLAGS = $(fuzz_stand_ins)
tests_fuzz_fuzzer_SOURCES = tests/fuzz/libfuzzer.c $(fuzz_sources)
tests_fuzz_fuzzer_LDFLAGS = $(fuzz_stand_ins) -fsanitize=fuzzer
EXTRA_DIST += tests/fuzz/regressions tests/fuzz/run.sh

check-fuzz: $(BUILT_SOURCES) tests/fuzz/replay
if AARCH64
	@echo "skipped: the seeds hold x86-64 code and registers"
else
	tests/fuzz/replay $(srcdir)/tests/fuzz/regressions
endif

FUZZ_SECONDS = 60
FUZZ_TARGETS = $(basename $(notdir $(filter tests/fuzz/targets/%,$(fuzz_sources))))

fuzz: source-copy
	@test -f build/fuzz/Makefile || { mkdir -p build/fuzz && cd build/fuzz && \
	    ../source/configure -q --enable-sanitizers CC=clang \
	    CFLAGS='-O1 -g -fsanitize=fuzzer-no-link'; }
	@$(MAKE) -s -C build/fuzz $(BUILT_SOURCES)
	@$(MAKE) -s -C build/fuzz tests/fuzz/fuzzer
	@cd build/fuzz && ../source/tests/fuzz/run.sh $(FUZZ_SECONDS) $(FUZZ_TARGETS)
