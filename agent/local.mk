bin_PROGRAMS += oldflame
oldflame_SOURCES = agent/main.c

liboldflame_a_SOURCES += \
	agent/capture/budget.c agent/capture/budget.h \
	agent/capture/command.c agent/capture/command.h \
	agent/capture/event_kinds.c agent/capture/event_kinds.h \
	agent/capture/events.c agent/capture/events.h \
	agent/capture/quirks.c agent/capture/quirks.h \
	agent/capture/settings.c agent/capture/settings.h \
	agent/capture/shortfalls.c agent/capture/shortfalls.h \
	agent/capture/sizing.c agent/capture/sizing.h \
	agent/capture/target.c agent/capture/target.h \
	agent/capture/threads.c agent/capture/threads.h \
	agent/commands/exit_status.h \
	agent/commands/flush.c agent/commands/flush.h \
	agent/commands/output.c agent/commands/output.h \
	agent/commands/record.c agent/commands/record.h \
	agent/commands/run.c agent/commands/run.h \
	agent/commands/symbolize.c agent/commands/symbolize.h \
	agent/doctor/delivery.c \
	agent/doctor/doctor.c agent/doctor/doctor.h \
	agent/doctor/examinations.h \
	agent/doctor/findings.c agent/doctor/findings.h \
	agent/doctor/sampling.c \
	agent/health/health.c agent/health/health.h \
	agent/health/measure.c \
	agent/health/tally.c agent/health/tally.h \
	agent/labels/finish.c \
	agent/labels/labels.c agent/labels/labels.h \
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
	agent/naming/upload.c agent/naming/upload.h \
	agent/options/option.c agent/options/option.h \
	agent/options/settings.c agent/options/settings.h \
	agent/options/sources.c agent/options/sources.h \
	agent/options/table.c agent/options/table.h \
	agent/privilege/access.c agent/privilege/access.h \
	agent/privilege/capabilities.c agent/privilege/capabilities.h \
	agent/privilege/hangs.c agent/privilege/hangs.h \
	agent/privilege/jit_file.c agent/privilege/jit_file.h \
	agent/privilege/mapped.c agent/privilege/mapped.h \
	agent/privilege/opener.c agent/privilege/opener.h \
	agent/privilege/paths.c agent/privilege/paths.h \
	agent/privilege/places.c agent/privilege/places.h \
	agent/privilege/protocol.h \
	agent/privilege/sandbox.c agent/privilege/sandbox.h \
	agent/privilege/state.c agent/privilege/state.h \
	agent/privilege/worker.c agent/privilege/worker.h \
	agent/report/command.c agent/report/command.h \
	agent/report/inputs.c agent/report/inputs.h \
	agent/report/inventory.c agent/report/inventory.h \
	agent/report/reader.c agent/report/reader.h \
	agent/report/settings.c agent/report/settings.h \
	agent/report/times.c agent/report/times.h \
	agent/runtimes/names.c agent/runtimes/names.h \
	agent/runtimes/prompt.c agent/runtimes/prompt.h \
	agent/runtimes/runtime.h \
	agent/runtimes/runtimes.c agent/runtimes/runtimes.h \
	agent/runtimes/survey.c \
	agent/runtimes/symbols.c \
	agent/runtimes/cpython/build.c agent/runtimes/cpython/build.h \
	agent/runtimes/cpython/code.c agent/runtimes/cpython/code.h \
	agent/runtimes/cpython/cpython.c \
	agent/runtimes/cpython/evidence.c agent/runtimes/cpython/evidence.h \
	agent/runtimes/cpython/interpreter.h \
	agent/runtimes/cpython/layout.c agent/runtimes/cpython/layout.h \
	agent/runtimes/cpython/lines.c agent/runtimes/cpython/lines.h \
	agent/runtimes/cpython/thread.c agent/runtimes/cpython/thread.h \
	agent/runtimes/cpython/weave.c agent/runtimes/cpython/weave.h \
	agent/runtimes/hotspot/activation.c agent/runtimes/hotspot/activation.h \
	agent/runtimes/hotspot/blobs.c agent/runtimes/hotspot/blobs.h \
	agent/runtimes/hotspot/changes.c agent/runtimes/hotspot/changes.h \
	agent/runtimes/hotspot/exit.h \
	agent/runtimes/hotspot/hotspot.c \
	agent/runtimes/hotspot/instructions.c agent/runtimes/hotspot/instructions.h \
	agent/runtimes/hotspot/interpreter.c agent/runtimes/hotspot/interpreter.h \
	agent/runtimes/hotspot/jvm.h \
	agent/runtimes/hotspot/layout.c agent/runtimes/hotspot/layout.h \
	agent/runtimes/hotspot/methods.c agent/runtimes/hotspot/methods.h \
	agent/runtimes/hotspot/scopes.c agent/runtimes/hotspot/scopes.h \
	agent/runtimes/hotspot/sites.c agent/runtimes/hotspot/sites.h \
	agent/runtimes/hotspot/target.h \
	agent/runtimes/hotspot/walk.c agent/runtimes/hotspot/walk.h \
	agent/runtimes/jit/jit.c \
	agent/runtimes/jit/ranges.c agent/runtimes/jit/ranges.h \
	agent/runtimes/jit/source.c agent/runtimes/jit/source.h \
	agent/sampler/closer.c agent/sampler/closer.h \
	agent/sampler/convert.c agent/sampler/convert.h \
	agent/sampler/deep.c agent/sampler/deep.h \
	agent/sampler/intake.c agent/sampler/intake.h \
	agent/sampler/job.h \
	agent/sampler/sampler.c agent/sampler/sampler.h \
	agent/sampler/summary.c agent/sampler/summary.h \
	agent/sampler/waits.c agent/sampler/waits.h \
	agent/sampler/window.c agent/sampler/window.h \
	agent/shipping/dispatch.c agent/shipping/dispatch.h \
	agent/shipping/outbox.c agent/shipping/outbox.h \
	agent/shipping/outbox_parts.h \
	agent/shipping/settings.c agent/shipping/settings.h \
	agent/shipping/shipper.c agent/shipping/shipper.h \
	agent/shipping/symbol_queue.c agent/shipping/symbol_queue.h \
	agent/spans/layout.h \
	agent/spans/mappings.c agent/spans/mappings.h \
	agent/spans/process_context.c agent/spans/process_context.h \
	agent/spans/reader.c agent/spans/reader.h \
	agent/spans/sample_clock.c agent/spans/sample_clock.h \
	agent/spans/spans.c agent/spans/spans.h \
	agent/supervisor/capture.c \
	agent/supervisor/lock.c agent/supervisor/lock.h \
	agent/supervisor/pacing.c agent/supervisor/pacing.h \
	agent/supervisor/site.c agent/supervisor/site.h \
	agent/supervisor/supervisor.c agent/supervisor/supervisor.h \
	agent/tracking/describe.c agent/tracking/describe.h \
	agent/tracking/module.c agent/tracking/module.h \
	agent/tracking/modules.c agent/tracking/modules.h \
	agent/tracking/space.c agent/tracking/space.h \
	agent/tracking/tasks.c agent/tracking/tasks.h \
	agent/tracking/tracker.c agent/tracking/tracker.h

include agent/spans/library/local.mk
