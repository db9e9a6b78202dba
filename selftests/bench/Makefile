# SPDX-License-Identifier: GPL-2.0
# The benchmark's one program for the host.

O ?= $(abspath ../../build/tools)

.DEFAULT_GOAL := $(O)/cycles
include ../../tools/rules.mk

$(O)/cycles: $(call objects,$(TOP)/selftests/bench/cycles.c) $(ARCHIVE)
	$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)
