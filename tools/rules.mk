# SPDX-License-Identifier: GPL-2.0
# How user-space code is compiled into $(O). The tools, tests and fuzzers share it.

TOP := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))/..)
VERSION := $(shell sed -n 's/^.define HORNET_VERSION\s*"\(.*\)"/\1/p' $(TOP)/kernel/version.h)
PACKAGES := inih jansson libcrypto libevent_core libevent_extra libmnl libnftables libseccomp \
	libsodium libsystemd sqlite3 tss2-esys tss2-mu tss2-rc tss2-tctildr

ifneq ($(shell pkg-config --exists $(PACKAGES) && echo found),found)
ifeq ($(filter clean,$(MAKECMDGOALS)),)
$(error Libraries are missing. On Debian: apt install pkgconf libevent-dev libinih-dev \
	libjansson-dev libmnl-dev libnftables-dev libseccomp-dev libsodium-dev libsqlite3-dev \
	libssl-dev libsystemd-dev libtss2-dev)
endif
endif

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
HORNET_CFLAGS := -std=gnu11 -Wall -Wextra $(if $(WERROR),-Werror) -fPIC -fstack-protector-strong \
	-D_GNU_SOURCE -iquote $(TOP) -I$(TOP)/uapi -I$(TOP)/kernel -I$(TOP)/tools -I$(TOP)/tools/lib \
	$(shell pkg-config --cflags $(PACKAGES))
LDFLAGS += -Wl,--as-needed,-z,relro,-z,now
LDLIBS += $(shell pkg-config --libs $(PACKAGES)) -lm -lresolv

objects = $(patsubst $(TOP)/%.c,$(O)/obj/%.o,$(1))

$(O)/obj/%.o: $(TOP)/%.c
	@mkdir -p $(@D)
	$(CC) $(HORNET_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(FILE_CFLAGS) -MMD -MP -c -o $@ $<

# Sets CRYPTO_SOURCES, and FILE_CFLAGS for the objects of the vector back ends.
-include $(TOP)/kernel/crypto/tools.mk

# Everything that more than one program uses.
ARCHIVE := $(O)/libshared.a
$(ARCHIVE): $(call objects,$(CRYPTO_SOURCES) $(wildcard $(addprefix $(TOP)/,ipsec/*.c kernel/wire/*.c tools/attest/*.c tools/common/*.c tools/image/*.c tools/lib/*.c)))
	rm -f $@
	$(AR) qcs $@ $^

# An archive, so that a test or a fuzzer takes only the parts of hornetd that it calls.
DAEMON := $(O)/libhornetd.a
$(DAEMON): $(call objects,$(filter-out %/main.c,$(wildcard $(TOP)/tools/hornetd/*.c $(TOP)/tools/forwarder/*.c)))
	rm -f $@
	$(AR) qcs $@ $^

-include $(shell find $(O)/obj -name '*.d' 2>/dev/null)
