EXTRA_DIST += compat/portable packaging packaging/oldflame.spec
CLEANFILES += oldflame-portable* oldflame-*.deb oldflame-*.rpm oldflame-*.sha256*
.PHONY: install-service source-copy portable package-tree deb rpm checksums arm64

PACKAGING = $(abs_top_srcdir)/packaging
completiondir = $(datadir)/bash-completion/completions
unitdir = $(prefix)/lib/systemd/system
monitoringdir = $(pkgdatadir)/monitoring
dist_monitoring_DATA = packaging/monitoring/alerts.yml packaging/monitoring/dashboard.json
dist_man5_MANS = packaging/oldflame.conf.5

install-data-local:
	$(MKDIR_P) $(DESTDIR)$(completiondir)
	$(INSTALL_DATA) $(PACKAGING)/completion.bash $(DESTDIR)$(completiondir)/oldflame

uninstall-local:
	rm -f $(DESTDIR)$(completiondir)/oldflame

# service_file(name, destination, mode)
service_file = sed -e 's|/usr/bin/oldflame|$(bindir)/oldflame|' -e '/^@HARDENING@$$/{' \
	-e 'r $(PACKAGING)/service/hardening' -e 'd' -e '}' $(PACKAGING)/service/$1 >$(DESTDIR)$2 && \
	chmod $3 $(DESTDIR)$2

# Apart from `make install`, since oldflame looks in /etc and /var whatever the prefix is. The config
# is private because a backend line may hold a password.
install-service: oldflame
	$(INSTALL) -d $(DESTDIR)/etc/init.d $(DESTDIR)$(unitdir) $(DESTDIR)$(docdir)
	$(INSTALL) -d -m 700 $(DESTDIR)/var/lib/oldflame
	for unit in oldflame.service oldflame-record.service oldflame-record.timer; do \
	    $(call service_file,$$unit,$(unitdir)/$$unit,644) || exit; \
	done
	$(call service_file,oldflame.init,/etc/init.d/oldflame,755)
	$(call service_file,oldflame.cron,$(docdir)/oldflame.cron,644)
	test -e $(DESTDIR)/etc/oldflame.conf || { umask 077 && \
	    $(or $(NATIVE_OLDFLAME),./oldflame) --help | $(AWK) -f $(PACKAGING)/config.awk >$(DESTDIR)/etc/oldflame.conf; }

# Builds for other hosts. Each has a folder under build/ and compiles a copy of what `make dist`
# would pack, because configure refuses a source folder that is itself configured.
source-copy:
	@mkdir -p build
	@$(MAKE) -s distdir distdir=build/source top_distdir=build/source

# build_with(toolchain, configure arguments): configures anew when the toolchain changes.
build_with = tools=$$($(PACKAGING)/toolchain.sh $1) && \
	if ! grep -qs "$$tools/bin/cc" build/$1/Makefile; then \
	    rm -rf build/$1 && mkdir build/$1 && \
	    (cd build/$1 && ../source/configure -q --prefix=/usr CC="$$tools/bin/cc" $2); \
	fi && $(MAKE) -s -C build/$1

PORTABLE_LIBS = -lcurl -lgaps -lssl -lcrypto -ldw -lelf -lz -llzma -lbz2 -lgaps -ldl -lpthread -lrt
PORTABLE_LINK = -Wl,--gc-sections,--as-needed,-z,relro,-z,now,--wrap=X509_get_default_cert_file,--wrap=SSL_new
# The Debian packages whose code is in the portable binary.
PORTABLE_PARTS = libbz2-dev libcurl4-openssl-dev libdw-dev libiberty-dev liblzma-dev \
	libprotobuf-c-dev libssl-dev zlib1g-dev

# `make portable`, `deb`, `rpm` and `checksums` take ARCH=arm64.
ARCH = amd64
FOREIGN = $(filter arm64,$(ARCH))
PORTABLE = portable$(FOREIGN:%=-%)
RPM_ARCH = $(if $(FOREIGN),aarch64,x86_64)
PORTABLE_OPTIONS = CFLAGS=-O2 LIBS='$(PORTABLE_LIBS)' LDFLAGS='$(PORTABLE_LINK)' \
	$(if $(FOREIGN),--host=aarch64-linux-gnu)

portable: source-copy
	+@$(call build_with,$(PORTABLE),$(PORTABLE_OPTIONS))
	@rm -f oldflame-$(PORTABLE)
	@eu-strip --strip-debug -o oldflame-$(PORTABLE) build/$(PORTABLE)/oldflame

arm64: source-copy
	+@$(call build_with,arm64,--host=aarch64-linux-gnu --enable-werror)

PACKAGE_TREE = $(abs_builddir)/build/package-tree
PACKAGE_NOTICES = $(PACKAGE_TREE)/usr/share/doc/oldflame/third-party

package-tree: portable oldflame
	rm -rf $(PACKAGE_TREE) build/$(PORTABLE)/oldflame.1
	umask 022 && $(MAKE) -s -C build/$(PORTABLE) install install-service DESTDIR=$(PACKAGE_TREE) \
	    NATIVE_OLDFLAME=$(abs_builddir)/oldflame
	$(INSTALL) oldflame-$(PORTABLE) $(PACKAGE_TREE)/usr/bin/oldflame
	gzip -9n $(PACKAGE_TREE)/usr/share/man/man?/*
	$(INSTALL) -d $(PACKAGE_NOTICES)
	for part in $(PORTABLE_PARTS); do \
	    $(INSTALL_DATA) /usr/share/doc/$$part/copyright $(PACKAGE_NOTICES)/$$part-$$( \
	        dpkg-query -W -f '$${Version}' $$part | sed 's/.*://') || exit; \
	done
	cd /usr/share/common-licenses && \
	    $(INSTALL_DATA) Apache-2.0 GPL-2 GPL-3 LGPL-2.1 LGPL-3 $(PACKAGE_NOTICES)

deb: package-tree packaging/deb/control
	rm -rf build/deb
	cp -a $(PACKAGE_TREE) build/deb
	$(INSTALL) -d build/deb/DEBIAN
	$(INSTALL_DATA) $(PACKAGING)/deb/conffiles build/deb/DEBIAN
	sed '$(if $(FOREIGN),s/amd64/arm64/; s/>= 2.12/>= 2.17/)' packaging/deb/control \
	    >build/deb/DEBIAN/control
	cd $(PACKAGING)/deb && $(INSTALL) postinst postrm prerm $(abs_builddir)/build/deb/DEBIAN
	dpkg-deb --root-owner-group -Zgzip --build build/deb oldflame-$(VERSION)-1.$(ARCH).deb

rpm: package-tree packaging/oldflame.spec
	rpmbuild --quiet -bb --define 'staged $(PACKAGE_TREE)' --define '_rpmdir $(abs_builddir)' \
	    --define '_topdir $(abs_builddir)/build/rpm' \
	    --define '_rpmfilename oldflame-$(VERSION)-1.$(RPM_ARCH).rpm' --target $(RPM_ARCH) \
	    packaging/oldflame.spec

CHECKSUMS = oldflame-$(VERSION)$(FOREIGN:%=.%).sha256

checksums: deb rpm
	rm -f $(CHECKSUMS).asc
	sha256sum oldflame-$(PORTABLE) oldflame-$(VERSION)-1.$(ARCH).deb \
	    oldflame-$(VERSION)-1.$(RPM_ARCH).rpm >$(CHECKSUMS)
	test -z '$(GPG_KEY)' || gpg --local-user '$(GPG_KEY)' --armor --detach-sign $(CHECKSUMS)
