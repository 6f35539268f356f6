liboldflame_a_SOURCES += \
	export/formats/any_format.c export/formats/any_format.h \
	export/formats/folded_decode.c \
	export/formats/gzip.c export/formats/gzip.h \
	export/formats/jfr.h \
	export/formats/jfr_chunk.c \
	export/formats/jfr_decode.c \
	export/formats/metrics.c export/formats/metrics.h \
	export/formats/otlp_encode.c export/formats/otlp_encode.h \
	export/formats/pprof.h \
	export/formats/pprof_decode.c \
	export/formats/pprof_encode.c \
	export/formats/pprof_prune.c \
	export/formats/protobuf.h \
	export/formats/wire.h \
	export/frame_kind.c export/frame_kind.h \
	export/profile.c export/profile.h \
	export/seconds.c export/seconds.h \
	export/store.c export/store.h \
	export/value_groups.c export/value_groups.h

BUILT_SOURCES += \
	export/proto/otlp.pb-c.c export/proto/otlp.pb-c.h \
	export/proto/parca.pb-c.c export/proto/parca.pb-c.h \
	export/proto/pprof.pb-c.c export/proto/pprof.pb-c.h \
	export/proto/pyroscope.pb-c.c export/proto/pyroscope.pb-c.h \
	export/proto/series.pb-c.c export/proto/series.pb-c.h

EXTRA_DIST += \
	export/proto/otlp.proto \
	export/proto/parca.proto \
	export/proto/pprof.proto \
	export/proto/pyroscope.proto \
	export/proto/series.proto

include export/backends/local.mk
include export/report/local.mk
