# SPDX-License-Identifier: GPL-2.0
# One libFuzzer program for each .c file here. "run" builds and runs them.

O ?= $(abspath ../../build/fuzz)
CC := clang
CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
WERROR := 1

.DEFAULT_GOAL := all
include ../../tools/rules.mk

TARGETS := $(addprefix $(O)/bin/,$(basename $(wildcard *.c)))

all: $(TARGETS)

# These need parts of programs that have no archive.
$(O)/bin/request: $(call objects,$(filter-out %/main.c,$(wildcard $(TOP)/tools/hornet-dir/*.c)))
$(O)/bin/perf: $(call objects,$(addprefix $(TOP)/tools/hornet/,perf_datagram.c perf_stream.c output.c cli.c))
$(O)/bin/ruleset: $(call objects,$(TOP)/tools/hornet/ruleset.c)

$(TARGETS): $(O)/bin/%: $(O)/obj/selftests/fuzz/%.o $(DAEMON) $(ARCHIVE)
	@mkdir -p $(@D)
	$(CC) -fsanitize=fuzzer,address,undefined $(LDFLAGS) -o $@ $(filter %.o,$^) $(DAEMON) $(ARCHIVE) $(LDLIBS)

.PHONY: all
