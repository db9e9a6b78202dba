# SPDX-License-Identifier: GPL-2.0 OR MIT
# How tools/rules.mk compiles this folder for user space.

include $(TOP)/kernel/crypto/files.mk

CRYPTO_X86 := $(filter x86_64-%,$(shell $(CC) -dumpmachine))
CRYPTO_ARM64 := $(filter aarch64-%,$(shell $(CC) -dumpmachine))
CRYPTO_SOURCES := $(patsubst %,$(TOP)/kernel/crypto/%.c,$(crypto-common) \
	$(if $(CRYPTO_X86),$(crypto-x86)) $(if $(CRYPTO_ARM64),$(crypto-arm64)))

$(O)/obj/kernel/crypto/%.o: FILE_CFLAGS = $(crypto-flags-$(basename $(@F)))
