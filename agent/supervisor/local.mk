liboldflame_a_SOURCES += \
	agent/supervisor/capture.c agent/supervisor/capture.h \
	agent/supervisor/closings.c agent/supervisor/closings.h \
	agent/supervisor/delivery.c agent/supervisor/delivery.h \
	agent/supervisor/destinations.c agent/supervisor/destinations.h \
	agent/supervisor/lock.c agent/supervisor/lock.h \
	agent/supervisor/loop.c agent/supervisor/loop.h \
	agent/supervisor/pacing.c agent/supervisor/pacing.h \
	agent/supervisor/request.h \
	agent/supervisor/schedule.c agent/supervisor/schedule.h \
	agent/supervisor/shared.c agent/supervisor/shared.h \
	agent/supervisor/signals.c agent/supervisor/signals.h \
	agent/supervisor/supervisor.c agent/supervisor/supervisor.h \
	agent/supervisor/triggers.c agent/supervisor/triggers.h \
	agent/supervisor/watcher.c agent/supervisor/watcher.h \
	agent/supervisor/control.c agent/supervisor/control.h \
	agent/supervisor/upkeep.c agent/supervisor/upkeep.h \
	agent/supervisor/witness.c agent/supervisor/witness.h
