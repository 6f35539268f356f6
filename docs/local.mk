# The manual takes its options from the program, which a cross build cannot run.
man1_MANS = oldflame.1
CLEANFILES += oldflame.1
oldflame.1: docs/oldflame.1.in scripts/manual.awk oldflame$(EXEEXT)
	$(AM_V_GEN)if test -z '$(host_alias)' || test '$(host_alias)' = '$(build_alias)'; \
	then ./oldflame --help; else echo '    See oldflame --help.'; fi >$@.help && \
	$(AWK) -v version=$(VERSION) -f $(srcdir)/scripts/manual.awk $@.help \
		$(srcdir)/docs/oldflame.1.in >$@ && rm $@.help
