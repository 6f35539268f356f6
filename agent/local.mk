bin_PROGRAMS += oldflame
oldflame_SOURCES = agent/main.c

liboldflame_a_SOURCES += \
	agent/capture/capture.c \
	agent/capture/command.c agent/capture/command.h \
	agent/capture/event_kinds.c agent/capture/event_kinds.h \
	agent/capture/events.c agent/capture/events.h \
	agent/capture/settings.c agent/capture/settings.h \
	agent/capture/sizing.c agent/capture/sizing.h \
	agent/capture/target.c agent/capture/target.h \
	agent/commands/record.c agent/commands/record.h \
	agent/commands/run.c agent/commands/run.h \
	agent/exit_status.h \
	agent/lock.c agent/lock.h \
	agent/options/option.c agent/options/option.h \
	agent/options/settings.c agent/options/settings.h \
	agent/options/sources.c agent/options/sources.h \
	agent/options/table.c agent/options/table.h \
	agent/output.c agent/output.h \
	agent/privilege/access.c agent/privilege/access.h \
	agent/privilege/mapped.c agent/privilege/mapped.h \
	agent/privilege/opener.c agent/privilege/opener.h \
	agent/privilege/paths.c agent/privilege/paths.h \
	agent/privilege/protocol.h \
	agent/privilege/worker.c agent/privilege/worker.h \
	agent/sampler/closer.c agent/sampler/closer.h \
	agent/sampler/convert.c agent/sampler/convert.h \
	agent/sampler/deep.c agent/sampler/deep.h \
	agent/sampler/intake.c agent/sampler/intake.h \
	agent/sampler/job.h \
	agent/sampler/sampler.c agent/sampler/sampler.h \
	agent/sampler/summary.c agent/sampler/summary.h \
	agent/sampler/waits.c agent/sampler/waits.h \
	agent/sampler/window.c agent/sampler/window.h \
	agent/site.c agent/site.h \
	agent/state.c agent/state.h \
	agent/supervisor.c agent/supervisor.h \
	agent/tally.c agent/tally.h \
	agent/tracking/describe.c agent/tracking/describe.h \
	agent/tracking/module.c agent/tracking/module.h \
	agent/tracking/modules.c agent/tracking/modules.h \
	agent/tracking/space.c agent/tracking/space.h \
	agent/tracking/tasks.c agent/tracking/tasks.h \
	agent/tracking/tracker.c agent/tracking/tracker.h

include agent/naming/local.mk
include agent/shipping/local.mk
include agent/hosts.mk
include agent/report/local.mk
include agent/runtimes/local.mk
include agent/spans/local.mk

# The manual takes its options from the program, which a cross build cannot run.
man1_MANS = oldflame.1
CLEANFILES += oldflame.1
oldflame.1: docs/oldflame.1.in scripts/manual.awk oldflame$(EXEEXT)
	$(AM_V_GEN)if test -z '$(host_alias)' || test '$(host_alias)' = '$(build_alias)'; \
	then ./oldflame --help; else echo '    See oldflame --help.'; fi >$@.help && \
	$(AWK) -v version=$(VERSION) -f $(srcdir)/scripts/manual.awk $@.help \
		$(srcdir)/docs/oldflame.1.in >$@ && rm $@.help
