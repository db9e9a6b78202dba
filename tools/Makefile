# SPDX-License-Identifier: GPL-2.0
# The tools and libhornet: make [O=DIR] [PREFIX=/usr/local] [DESTDIR=] [install]

O ?= ../build/tools
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
MANDIR ?= $(PREFIX)/share/man
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
PYTHONDIR ?= $(PREFIX)/lib/python$(shell python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')/dist-packages

.DEFAULT_GOAL := all
include rules.mk

SONAME := libhornet.so.1
PROGRAMS := $(strip $(foreach name,hornet hornetd hornet-dir,$(if $(wildcard $(name)/*.c),$(O)/bin/$(name))))
# Only "make image" and image/disk use these.
IMAGE_PROGRAMS := $(O)/bin/hornet-init $(O)/bin/hornet-provision
LIB_SOURCES := $(wildcard $(TOP)/tools/lib/*.c)

# hornetd looks for them beside its own folder, whether it is installed or not.
TEMPLATES := $(patsubst $(TOP)/%,$(O)/share/hornet/%,$(wildcard $(TOP)/ipsec/*.json))

all: $(PROGRAMS) $(O)/$(SONAME) $(TEMPLATES)

image-programs: $(IMAGE_PROGRAMS)

$(TEMPLATES): $(O)/share/hornet/%: $(TOP)/%
	install -Dm 644 $< $@

$(O)/bin/hornet: $(call objects,$(wildcard $(TOP)/tools/hornet/*.c))
$(O)/bin/hornetd: $(call objects,$(wildcard $(TOP)/tools/hornetd/*.c $(TOP)/tools/forwarder/*.c))
$(O)/bin/hornet-dir: $(call objects,$(wildcard $(TOP)/tools/hornet-dir/*.c))
$(O)/bin/hornet-init: $(call objects,$(wildcard $(TOP)/tools/hornet-init/*.c))
$(O)/bin/hornet-provision: $(call objects,$(wildcard $(TOP)/tools/hornet-provision/*.c))
$(PROGRAMS) $(IMAGE_PROGRAMS): $(ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $(filter %.o,$^) $(ARCHIVE) $(LDLIBS)

$(O)/$(SONAME): $(call objects,$(LIB_SOURCES)) lib/libhornet.map
	$(CC) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--version-script,lib/libhornet.map -o $@ \
		$(filter %.o,$^) $(LDLIBS)

install: all install-lib install-manual
	$(if $(PROGRAMS),install -Dm 755 -t $(DESTDIR)$(PREFIX)/bin $(PROGRAMS))
	install -Dm 644 -t $(DESTDIR)$(PREFIX)/share/hornet/ipsec $(TEMPLATES)
	install -Dm 644 -t $(DESTDIR)$(PREFIX)/share/hornet/prometheus prometheus/alerts.yml
	install -Dm 644 -t $(DESTDIR)$(PREFIX)/share/hornet/wireshark wireshark/hornet.lua

install-manual:
	for section in 3 5 7 8; do \
		install -Dm 644 -t $(DESTDIR)$(MANDIR)/man$$section man/*.$$section || exit; \
	done
	for name in $$(sed -n 's/^\t\(hornet_.*\);/\1/p' lib/libhornet.map); do \
		ln -sf libhornet.3 $(DESTDIR)$(MANDIR)/man3/$$name.3 || exit; \
	done
	install -Dm 644 completion/hornet.bash $(DESTDIR)$(COMPLETIONDIR)/hornet
	ln -sf hornet $(DESTDIR)$(COMPLETIONDIR)/hornetd
	ln -sf hornet $(DESTDIR)$(COMPLETIONDIR)/hornet-dir

install-lib: $(O)/$(SONAME)
	install -Dm 644 -t $(DESTDIR)$(PREFIX)/include/linux $(TOP)/uapi/linux/*.h
	install -Dm 644 -t $(DESTDIR)$(PREFIX)/include lib/hornet.h
	install -Dm 644 -t $(DESTDIR)$(LIBDIR) $(O)/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libhornet.so
	mkdir -p $(DESTDIR)$(LIBDIR)/pkgconfig
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' lib/libhornet.pc.in \
		>$(DESTDIR)$(LIBDIR)/pkgconfig/libhornet.pc
	install -Dm 644 -t $(DESTDIR)$(PYTHONDIR)/hornet python/hornet/*.py python/hornet/py.typed

include $(TOP)/systemd/install.mk

cflags:
	@echo $(HORNET_CFLAGS)

clean:
	rm -rf $(O)

.PHONY: cflags all image-programs install install-lib install-manual clean
