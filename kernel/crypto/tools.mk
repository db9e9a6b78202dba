# SPDX-License-Identifier: GPL-2.0 OR MIT
# How tools/rules.mk compiles this folder for user space.

CRYPTO_FILES := aes answers hkdf polyval portable select x25519
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
CRYPTO_FILES += cpu
endif

CRYPTO_SOURCES := $(CRYPTO_FILES:%=$(TOP)/kernel/crypto/%.c)
