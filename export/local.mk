liboldflame_a_SOURCES += \
	export/profile.c export/profile.h
