liboldflame_a_SOURCES += \
	agent/commands/exit_status.h \
	agent/commands/flush.c agent/commands/flush.h \
	agent/commands/output.c agent/commands/output.h \
	agent/commands/record.c agent/commands/record.h \
	agent/commands/run.c agent/commands/run.h \
	agent/commands/symbolize.c agent/commands/symbolize.h
