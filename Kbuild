# SPDX-License-Identifier: GPL-2.0

obj-m := hornet.o
hornet-y := kernel/main.o

ccflags-y := -I$(src)/uapi -I$(src)/kernel -I$(obj)/kernel

# Adds to hornet-y, and defines hornet_test when HORNET_TEST_MODULE=m.
-include $(src)/kernel/crypto/Kbuild
-include $(src)/selftests/module/Kbuild

# Each "#ifdef PROBE_X" section of probes.c that compiles defines HAVE_X.
quiet_cmd_probe = PROBE   $@
      cmd_probe = for name in $$(sed -n 's/^.ifdef PROBE_//p' $<); do \
	if $(CC) $(filter-out -Wp$(comma)-MMD%,$(c_flags)) -DPROBE_$$name -fsyntax-only $< 2>/dev/null; \
	then echo "$(pound)define HAVE_$$name"; fi; done >$@

$(obj)/kernel/features.h: $(src)/kernel/probes.c FORCE
	$(call if_changed,probe)

targets += kernel/features.h
$(addprefix $(obj)/,$(hornet-y) $(hornet_test-y)): $(obj)/kernel/features.h
