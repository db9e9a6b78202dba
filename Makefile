# SPDX-License-Identifier: GPL-2.0
#
#   make, make install	the module and the tools, for this machine
#   make image ROLE=relay|authority|client|service RELEASE_KEY=FILE.pub [GENERATION=1]
#			a measured, bootable image in build/image
#   make deb [DEBIAN=12]	packages for Debian 13 or 12, in build/deb
#   make demo		messages and a web page through three relays, in a VM
#   make test		the tests, on Linux 6.1 and on Debian's newest kernel
#   make test-debug	the tests, under KASAN, UBSAN, lockdep and kmemleak
#   make test-long	the slow proofs
#   make test-cross	the crypto on arm64 and on a big-endian CPU, in QEMU
#   make soak [MINUTES=30] [SEED=N] [KERNEL=native-debug]
#			mixed traffic on a debug kernel, while the network is upset
#   make lint, make fuzz [SECONDS=N] [ONLY=TARGETS], make bench [ONLY=KEY]
#
# All but the first line work in a private root, and leave this machine as it is.

KERNELRELEASE ?= $(shell uname -r)
KDIR ?= /lib/modules/$(KERNELRELEASE)/build
VM := selftests/vm

all: module tools

$(KDIR)/Makefile:
	$(error No kernel headers in $(KDIR). On Debian: apt install linux-headers-$(KERNELRELEASE))

module: | $(KDIR)/Makefile
	$(MAKE) -C $(KDIR) M=$(CURDIR) modules

tools:
	$(MAKE) -C tools

install: modules_install tools_install

modules_install: module
	$(MAKE) -C $(KDIR) M=$(CURDIR) $(if $(DESTDIR),INSTALL_MOD_PATH=$(DESTDIR)) modules_install
	$(if $(DESTDIR)$(INSTALL_MOD_PATH),,depmod $$(modinfo -F vermagic hornet.ko | cut -d ' ' -f 1))

tools_install:
	$(MAKE) -C tools install
	$(if $(DESTDIR),,ldconfig)
	$(if $(DESTDIR),,$(if $(wildcard /run/systemd/system),systemctl daemon-reload))

clean:
	rm -rf build
	$(if $(wildcard $(KDIR)/Makefile),$(MAKE) -C $(KDIR) M=$(CURDIR) clean)

GENERATION ?= 1

image:
	$(if $(RELEASE_KEY),,$(error Set RELEASE_KEY to the FILE.pub from "hornet release create FILE"))
	@image/build '$(ROLE)' '$(GENERATION)' build/image <$(RELEASE_KEY)

DEBIAN ?= 13

deb:
	@debian/build '$(DEBIAN)' 'build/deb/$(DEBIAN)'

demo:
	@$(VM)/run --lab line3 -- selftests/lab/demo

test:
	@$(VM)/suite --brief host native 6.1 newest

test-debug:
	@$(VM)/suite --brief native-debug

test-long:
	$(VM)/check
	$(VM)/suite 6.1
	$(VM)/test 6.12 socket kernel_crypto
	$(VM)/test debug socket teardown allocation circuit_teardown kernel_crypto ota_flow
	$(VM)/test native-debug service closed_network programs ota ota_apps
	$(VM)/suite native-debug -- backup completion dissector doctor metrics ota_admin resolve top
	$(VM)/test --long native
	selftests/cross/run
	selftests/image/run
	selftests/package/previous
	$(MAKE) deb DEBIAN=12 && selftests/package/run 12 build/deb/12
	$(MAKE) deb DEBIAN=13 && selftests/package/run 13 build/deb/13
	selftests/rules/run
	selftests/fuzz/run 20

test-cross:
	@selftests/cross/run

soak:
	@selftests/soak/run '$(MINUTES)' '$(SEED)' '$(KERNEL)'

fuzz:
	@selftests/fuzz/run $(SECONDS) $(ONLY)

lint:
	@selftests/lint/run

bench:
	@selftests/bench/run $(ONLY)

.PHONY: all module tools install modules_install tools_install clean image deb demo test test-debug \
	test-long test-cross soak fuzz lint bench
