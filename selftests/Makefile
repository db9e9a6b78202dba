# SPDX-License-Identifier: GPL-2.0
# make KSRC=KERNEL_SOURCE [LONG=1] [KSFT_INSTALL_PATH=DIR] [install | run_tests]
#
# "install" makes a folder with run_kselftest.sh in it. Run that as root, in a VM where
# the module and the tools are installed. LONG=1 selects the slow proofs instead.

KSRC ?= /lib/modules/$(shell uname -r)/source
KSELFTEST := $(KSRC)/tools/testing/selftests
ifeq ($(wildcard $(KSELFTEST)/lib.mk),)
$(error Set KSRC to a kernel source tree; "selftests/vm/kernel source" fetches one)
endif

O ?= $(abspath ../build/tools)
OUTPUT ?= $(abspath ../build/selftests)
KSFT_INSTALL_PATH ?= $(abspath ../build/kselftest)
INSTALL_PATH := $(KSFT_INSTALL_PATH)/hornet

.DEFAULT_GOAL := all
include ../tools/rules.mk

C_TESTS := $(basename $(wildcard *_test.c))
LONG_TESTS := $(wildcard *_long_test.py)
# These pin the module, so they come last.
PINNING := $(filter-out $(LONG_TESTS),$(wildcard locked*_test.py))
SCRIPTS := $(filter-out $(LONG_TESTS) $(PINNING),$(sort $(wildcard *_test.py *_test.sh))) $(PINNING)

TEST_GEN_PROGS := $(if $(LONG),,$(C_TESTS))
TEST_PROGS := $(if $(LONG),$(LONG_TESTS),$(SCRIPTS))
TEST_FILES := $(wildcard lab lib model vectors)
# A slow proof runs these again, with IPsec.
TEST_FILES += $(if $(LONG),$(patsubst %,stream_%_test.py,connect data close))
TEST_GEN_FILES := examples $(if $(shell command -v go),hornet_go.test)
TEST_GEN_FILES += evidence_driver vault_driver hornet_tool
EXTRA_CLEAN := $(OUTPUT)

OVERRIDE_TARGETS := 1
include $(KSELFTEST)/lib.mk
# rules.mk defines it too, with another value.
CFLAGS := $(filter-out -D_GNU_SOURCE=,$(CFLAGS))

$(O)/obj/selftests/%.o: CPPFLAGS += -isystem $(KSELFTEST)

$(addprefix $(OUTPUT)/,$(C_TESTS) evidence_driver vault_driver): $(OUTPUT)/%: $(O)/obj/selftests/%.o $(DAEMON) $(ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $(filter %.o,$^) $(DAEMON) $(ARCHIVE) $(LDLIBS)

# crypto_test has the wide back ends a second time, with 128-bit instructions only.
LANES := $(call objects,$(if $(CRYPTO_X86),$(wildcard $(TOP)/selftests/crypto/lanes*.c)))
$(LANES): FILE_CFLAGS := $(crypto-flags-aesni) -Wno-psabi -O1 -g0
$(OUTPUT)/crypto_test: $(call objects,$(TOP)/selftests/crypto/reference.c) $(LANES)

$(OUTPUT)/wire_test: $(call objects,$(wildcard $(TOP)/selftests/wire/*.c))

# vault_test.py also runs where the tools are not installed.
$(OUTPUT)/vault_driver: | $(OUTPUT)/hornet_tool
$(OUTPUT)/hornet_tool: $(call objects,$(wildcard $(TOP)/tools/hornet/*.c)) $(ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $(filter %.o,$^) $(ARCHIVE) $(LDLIBS)

# The examples are built as a user would build them: with pkg-config, against an installed library.
$(OUTPUT)/examples: $(wildcard $(TOP)/tools/examples/* $(TOP)/tools/lib/*) | $(ARCHIVE)
	rm -rf $@
	$(MAKE) -C $(TOP)/tools install-lib O=$(O) DESTDIR= PREFIX=$(OUTPUT)/prefix
	PKG_CONFIG_PATH=$(OUTPUT)/prefix/lib/pkgconfig $(MAKE) -C $(TOP)/tools/examples O=$@ \
		CFLAGS='-O2 -Wall -Wextra $(if $(WERROR),-Werror)'
	install -t $@ $(TOP)/tools/examples/*.py

$(OUTPUT)/hornet_go.test: $(wildcard $(TOP)/tools/go/*)
	$(TOP)/selftests/vm/go test -c -ldflags=-s -o $@

# What the kernel's own top-level Makefile adds to an installed collection.
install: install_runner
install_runner:
	install -Dm 755 -t $(KSFT_INSTALL_PATH) $(KSELFTEST)/run_kselftest.sh
	install -Dm 755 -t $(KSFT_INSTALL_PATH)/kselftest \
		$(addprefix $(KSELFTEST)/kselftest/,runner.sh prefix.pl ktap_helpers.sh)
	$(MAKE) -s emit_tests COLLECTION=hornet >$(KSFT_INSTALL_PATH)/kselftest-list.txt

.PHONY: install_runner
