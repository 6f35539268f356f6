liboldflame_a_SOURCES += \
	agent/spans/layout.h \
	agent/spans/mappings.c agent/spans/mappings.h \
	agent/spans/process_context.c agent/spans/process_context.h \
	agent/spans/reader.c agent/spans/reader.h \
	agent/spans/sample_clock.c agent/spans/sample_clock.h \
	agent/spans/spans.c agent/spans/spans.h
