liboldflame_a_SOURCES += \
	agent/report/inputs.c agent/report/inputs.h \
	agent/report/inventory.c agent/report/inventory.h \
	agent/report/reader.c agent/report/reader.h \
	agent/report/settings.c agent/report/settings.h \
	agent/report/times.c agent/report/times.h \
	agent/report/days.c agent/report/days.h \
	agent/report/moment.c agent/report/moment.h \
	agent/report/source_files.c agent/report/source_files.h \
	agent/report/viewer.c agent/report/viewer.h
