liboldflame_a_SOURCES += \
	agent/spans/reader.c agent/spans/reader.h \
	agent/spans/sample_clock.c agent/spans/sample_clock.h \
	agent/spans/spans.c agent/spans/spans.h
