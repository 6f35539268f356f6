liboldflame_a_SOURCES += \
	export/backends/backend.c export/backends/backend.h \
	export/backends/credentials.c export/backends/credentials.h \
	export/backends/dir.c \
	export/backends/exchange.c export/backends/exchange.h \
	export/backends/otlp.c \
	export/backends/parca.c \
	export/backends/plain_http.c \
	export/backends/pyroscope.c \
	export/frame_kind.c export/frame_kind.h \
	export/gzip.c export/gzip.h \
	export/http.c export/http.h \
	export/metrics.c export/metrics.h \
	export/otlp_encode.c export/otlp_encode.h \
	export/pprof_decode.c export/pprof_encode.c export/pprof.h \
	export/profile.c export/profile.h \
	export/protobuf.h \
	export/slicer.c export/slicer.h \
	export/store.c export/store.h \
	export/wire.h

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
