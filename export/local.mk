liboldflame_a_SOURCES += \
	export/frame_kind.c export/frame_kind.h \
	export/profile.c export/profile.h \
	export/store.c export/store.h \
	export/backends/backend.c export/backends/backend.h \
	export/backends/credentials.c export/backends/credentials.h \
	export/backends/dir.c \
	export/backends/exchange.c export/backends/exchange.h \
	export/backends/http.c export/backends/http.h \
	export/backends/otlp.c \
	export/backends/parca.c \
	export/backends/plain_http.c \
	export/backends/pyroscope.c \
	export/backends/slicer.c export/backends/slicer.h \
	export/backends/url.c export/backends/url.h \
	export/formats/gzip.c export/formats/gzip.h \
	export/formats/metrics.c export/formats/metrics.h \
	export/formats/otlp_encode.c export/formats/otlp_encode.h \
	export/formats/pprof.h \
	export/formats/pprof_decode.c \
	export/formats/pprof_encode.c \
	export/formats/protobuf.h \
	export/formats/wire.h \
	export/report/assets.h \
	export/report/counters.c export/report/counters.h \
	export/report/filter.c export/report/filter.h \
	export/report/folded.c \
	export/report/formats.h \
	export/report/html.c \
	export/report/import.c export/report/import.h \
	export/report/merge.c export/report/merge.h \
	export/report/merged_pprof.c \
	export/report/overview.c export/report/overview.h \
	export/report/ranking.c export/report/ranking.h \
	export/report/rounding.h \
	export/report/sites.c export/report/sites.h \
	export/report/terminal.c export/report/terminal.h \
	export/report/timeline.c export/report/timeline.h \
	export/report/top.c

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

include export/report/local.mk
