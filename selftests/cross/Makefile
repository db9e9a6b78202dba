# SPDX-License-Identifier: GPL-2.0
# The crypto and wire tests for TRIPLET, with the libraries in SYSROOT. "run" builds and runs them.

CC := $(TRIPLET)-gcc
CPPFLAGS := $(addprefix -isystem ,$(SYSROOT)/usr/include $(SYSROOT)/usr/include/$(TRIPLET) \
	$(KSRC)/tools/testing/selftests)
LDFLAGS := -L$(SYSROOT)/usr/lib/$(TRIPLET) -Wl,-rpath-link,$(SYSROOT)/usr/lib/$(TRIPLET)
WERROR := 1

# wire_test calls parts of these. Their other parts are dropped, with the libraries that they need.
TOOLS := $(addprefix common/,descriptor endpoint handshake keys noise ota_certificate signature util) \
	lib/identity
CFLAGS := -O2 -D_FORTIFY_SOURCE=2 -ffunction-sections -fdata-sections
LDFLAGS += -Wl,--gc-sections

.DEFAULT_GOAL := all
include ../../tools/rules.mk

all: $(O)/crypto_test $(O)/wire_test

$(O)/crypto_test: $(call objects,$(TOP)/selftests/crypto/reference.c)
$(O)/wire_test: $(call objects,$(wildcard $(TOP)/selftests/wire/*.c $(TOP)/kernel/wire/*.c) \
	$(patsubst %,$(TOP)/tools/%.c,$(TOOLS)))

$(O)/crypto_test $(O)/wire_test: $(O)/%: $(O)/obj/selftests/%.o $(call objects,$(CRYPTO_SOURCES))
	$(CC) $(LDFLAGS) -o $@ $^ -lcrypto -ljansson -lsodium

.PHONY: all
