# SPDX-License-Identifier: MIT
# Builds against an installed libhornet, as your own program would: make [O=DIR]

O ?= ../../build/examples
CFLAGS ?= -O2 -Wall -Wextra

all: $(addprefix $(O)/,echo_client echo_server stream_client stream_server)

$(O)/%: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $< $$(pkg-config --cflags --libs libhornet)

.PHONY: all
