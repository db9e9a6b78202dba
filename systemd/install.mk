# SPDX-License-Identifier: GPL-2.0
# The units and the system users, for tools/Makefile. Installing them enables nothing.

UNITDIR ?= $(PREFIX)/lib/systemd/system
UNITS := $(patsubst $(TOP)/systemd/%.in,%,$(wildcard $(TOP)/systemd/*.in))

install: install-units

install-units:
	mkdir -p $(DESTDIR)$(UNITDIR)
	set -e; for unit in $(UNITS); do \
		sed -e 's|@BINDIR@|$(PREFIX)/bin|' -e '/^@HARDENING@/{r $(TOP)/systemd/hardening' -e 'd}' \
			$(TOP)/systemd/$$unit.in | sed '2,$$s/^# SPDX.*//' | \
			install -m 644 /dev/stdin $(DESTDIR)$(UNITDIR)/$$unit; \
	done
	install -Dm 644 $(TOP)/systemd/sysusers.conf $(DESTDIR)$(PREFIX)/lib/sysusers.d/hornet.conf

.PHONY: install-units
