# SPDX-License-Identifier: GPL-2.0
# The benchmark's programs for the host.

O ?= $(abspath ../../build/tools)

.DEFAULT_GOAL := all
include ../../tools/rules.mk

PROGRAMS := $(addprefix $(O)/,$(basename $(wildcard *.c)))

all: $(PROGRAMS) $(O)/evidence_driver

$(PROGRAMS): $(O)/%: $(O)/obj/selftests/bench/%.o $(ARCHIVE)
	$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(O)/evidence_driver: $(O)/obj/selftests/evidence_driver.o $(ARCHIVE)
	$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

.PHONY: all
