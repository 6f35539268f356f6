liboldflame_a_SOURCES += \
	export/report/addition.c export/report/addition.h \
	export/report/assets.h \
	export/report/counters.c export/report/counters.h \
	export/report/filter.c export/report/filter.h \
	export/report/folded.c \
	export/report/formats.h \
	export/report/function.c \
	export/report/html.c \
	export/report/import.c export/report/import.h \
	export/report/jfr.c \
	export/report/json.c \
	export/report/merge.c export/report/merge.h \
	export/report/merged_pprof.c \
	export/report/overview.c export/report/overview.h \
	export/report/path_forms.c export/report/path_forms.h \
	export/report/qualifiers.c export/report/qualifiers.h \
	export/report/ranking.c export/report/ranking.h \
	export/report/rounding.h \
	export/report/sightings.c export/report/sightings.h \
	export/report/sites.c export/report/sites.h \
	export/report/speedscope.c \
	export/report/summary.c export/report/summary.h \
	export/report/table.c export/report/table.h \
	export/report/terminal.c export/report/terminal.h \
	export/report/timeline.c export/report/timeline.h \
	export/report/top.c \
	export/report/variants.c export/report/variants.h

# In the order that embed.sh takes them.
page_files = \
	$(top_srcdir)/export/report/page/page.html \
	$(top_srcdir)/export/report/page/page.css \
	$(top_srcdir)/export/report/page/dom.js \
	$(top_srcdir)/export/report/page/data.js \
	$(top_srcdir)/export/report/page/view.js \
	$(top_srcdir)/export/report/page/address.js \
	$(top_srcdir)/export/report/page/tree.js \
	$(top_srcdir)/export/report/page/colours.js \
	$(top_srcdir)/export/report/page/tooltip.js \
	$(top_srcdir)/export/report/page/flame.js \
	$(top_srcdir)/export/report/page/groups.js \
	$(top_srcdir)/export/report/page/details.js \
	$(top_srcdir)/export/report/page/timeline.js \
	$(top_srcdir)/export/report/page/table.js \
	$(top_srcdir)/export/report/page/main.js

BUILT_SOURCES += export/report/assets.c
export/report/assets.c: $(top_srcdir)/export/report/embed.sh $(page_files)
	$(AM_V_GEN)$(MKDIR_P) export/report && \
		$(SHELL) $(top_srcdir)/export/report/embed.sh $(page_files) >$@.tmp && mv $@.tmp $@

EXTRA_DIST += export/report/embed.sh export/report/page
