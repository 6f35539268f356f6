liboldflame_a_SOURCES += \
	agent/shipping/dir_writer.c agent/shipping/dir_writer.h \
	agent/shipping/dispatch.c agent/shipping/dispatch.h \
	agent/shipping/outbox.c agent/shipping/outbox.h \
	agent/shipping/outbox_parts.h \
	agent/shipping/settings.c agent/shipping/settings.h \
	agent/shipping/shipper.c agent/shipping/shipper.h \
	agent/shipping/symbol_queue.c agent/shipping/symbol_queue.h
