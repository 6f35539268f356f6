liboldflame_a_SOURCES += \
	export/frame_kind.c export/frame_kind.h \
	export/gzip.c export/gzip.h \
	export/http.c export/http.h \
	export/pprof_decode.c export/pprof_encode.c export/pprof.h \
	export/profile.c export/profile.h \
	export/protobuf.h \
	export/slicer.c export/slicer.h \
	export/store.c export/store.h \
	export/wire.h

BUILT_SOURCES += \
	export/proto/pprof.pb-c.c export/proto/pprof.pb-c.h

EXTRA_DIST += \
	export/proto/pprof.proto
