liboldflame_a_SOURCES += \
	export/frame_kind.c export/frame_kind.h \
	export/gzip.c export/gzip.h \
	export/pprof_decode.c export/pprof_encode.c export/pprof.h \
	export/profile.c export/profile.h \
	export/protobuf.h \
	export/wire.h

BUILT_SOURCES += \
	export/proto/pprof.pb-c.c export/proto/pprof.pb-c.h

EXTRA_DIST += \
	export/proto/pprof.proto
