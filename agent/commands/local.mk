liboldflame_a_SOURCES += \
	agent/commands/flush.c agent/commands/flush.h \
	agent/commands/record.c agent/commands/record.h \
	agent/commands/report.c agent/commands/report.h \
	agent/commands/run.c agent/commands/run.h \
	agent/commands/symbolize.c agent/commands/symbolize.h \
	agent/commands/status.c agent/commands/status.h \
	agent/commands/top.c agent/commands/top.h
