liboldflame_a_SOURCES += \
	export/backends/backend.c export/backends/backend.h \
	export/backends/credentials.c export/backends/credentials.h \
	export/backends/dir.c \
	export/backends/echo.c export/backends/echo.h \
	export/backends/exchange.c export/backends/exchange.h \
	export/backends/http.c export/backends/http.h \
	export/backends/otlp.c \
	export/backends/pairs.c export/backends/pairs.h \
	export/backends/parca.c \
	export/backends/plain_http.c \
	export/backends/pyroscope.c \
	export/backends/slicer.c export/backends/slicer.h \
	export/backends/url.c export/backends/url.h
