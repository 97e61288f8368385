# SPDX-License-Identifier: MIT
# make install|uninstall [PREFIX=/usr/local] [DESTDIR=], and make deb.

PREFIX ?= /usr/local
CONFDIR ?= /etc/tidemark
UNITDIR ?= $(PREFIX)/lib/systemd/system
DEBIAN_TEST_PACKAGES += systemd
DEBIAN_PACKAGES += $(if $(filter deb,$(MAKECMDGOALS)),debhelper git)

# Each is "mode:from:to".
INSTALLED := $(foreach p,$(PROGRAMS),755:$p:$(PREFIX)/bin/$(notdir $p)) \
    $(foreach m,$(wildcard man/*.[578]),644:$m:$(PREFIX)/share/man/man$(subst .,,$(suffix $m))/$(notdir $m)) \
    $(foreach e,$(wildcard conf/examples/*),644:$e:$(PREFIX)/share/doc/tidemark/examples/$(notdir $e)) \
    $(foreach p,tidemarkd tidemarkctl,644:conf/tidemark.bash:$(PREFIX)/share/bash-completion/completions/$p) \
    $(foreach u,tidemark tidemark@,644:$(BUILD)/$u.service:$(UNITDIR)/$u.service) \
    644:systemd/tidemark.sysusers:$(PREFIX)/lib/sysusers.d/tidemark.conf

unit = sed -e 's|@BINDIR@|$(PREFIX)/bin|g; s|@CONFDIR@|$(CONFDIR)|g; s|@NAME@|$1|g; s|@STATE@|$2|g' \
    -e 's|@TITLE@|$3|; s|@STATE_OPTION@|$4|' systemd/tidemark.service.in

.PHONY: units install uninstall deb
units:
	@mkdir -p $(BUILD)
	@$(call unit,tidemark,tidemark,,) >$(BUILD)/tidemark.service
	@$(call unit,%i,tidemark-%i, (%i), --state-dir %S/tidemark-%i) >$(BUILD)/tidemark@.service

install: all units
	@set -e; for file in $(INSTALLED); do \
	    rest=$${file#*:}; install -D -m $${file%%:*} $${rest%%:*} "$(DESTDIR)$${rest#*:}"; done
	@test -e "$(DESTDIR)$(CONFDIR)/tidemark.conf" || \
	    install -D -m 644 conf/tidemark.conf "$(DESTDIR)$(CONFDIR)/tidemark.conf"
	@test -n "$(DESTDIR)" || test "$$(id -u)" != 0 || ! command -v systemd-sysusers >/dev/null || \
	    systemd-sysusers "$(abspath systemd/tidemark.sysusers)"

# The configuration and the state stay.
uninstall:
	@for file in $(INSTALLED); do rm -f "$(DESTDIR)$${file##*:}"; done
	@rm -rf "$(DESTDIR)$(PREFIX)/share/doc/tidemark"

# Builds in a copy, since dpkg-buildpackage writes beside the source.
deb: | $(AFTER_DEPS)
	rm -rf $(BUILD)/deb
	mkdir -p $(BUILD)/deb/tidemark
	cp -r Makefile README COPYING conf daemon debian drivers lib man systemd test $(BUILD)/deb/tidemark
	cd $(BUILD)/deb/tidemark && env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage --build=binary --no-sign
	cp $(BUILD)/deb/tidemark_*.deb $(BUILD)/
