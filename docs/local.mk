# The manual and the config take their options from the program. A cross build cannot run its own,
# and may be given another.
NATIVE_OLDFLAME = $(if $(filter-out $(build_alias),$(host_alias)),,./oldflame)
man1_MANS = oldflame.1
CLEANFILES += oldflame.1
oldflame.1: docs/oldflame.1.in scripts/manual.awk oldflame$(EXEEXT)
	$(AM_V_GEN)$(or $(NATIVE_OLDFLAME),echo '    See oldflame') --help >$@.help && \
	$(AWK) -v version=$(VERSION) -f $(srcdir)/scripts/manual.awk $@.help \
		$(srcdir)/docs/oldflame.1.in >$@ && rm $@.help
