# SPDX-License-Identifier: GPL-2.0

obj-m := hornet.o
hornet-y := $(addprefix kernel/, \
	main.o node.o keys.o bandwidth.o budget.o stats.o \
	$(addprefix wire/, ahdr.o body.o core.o fs.o onion.o ota.o packet.o policy.o \
		rendezvous.o sphinx.o stream.o) \
	$(addprefix link/, hook.o inbox.o input.o output.o receive.o send.o table.o train.o udp.o \
		upkeep.o) \
	$(addprefix relay/, core.o data.o filter.o relay.o seen.o setup.o sphinx.o) \
	$(addprefix socket/, census.o core.o core_destination.o core_source.o datagram.o family.o \
		flow.o layers.o order.o port.o reassembly.o receive.o reply.o service.o session.o \
		sockopt.o spray.o stock.o transmit.o tunnel.o upkeep.o user.o) \
	$(addprefix circuit/, accept.o bodies.o channel.o connect.o dedicated.o engine.o fifo.o \
		guard.o io.o joint.o lane.o listener.o memory.o neighbour.o open.o pace.o peer.o \
		shared.o sock.o stream.o table.o tcp.o ticket.o) \
	$(addprefix netdev/, device.o exit.o ip.o pack.o peer.o receive.o transmit.o) \
	$(addprefix ota/, access.o address.o cover.o end.o error.o host.o keys.o output.o pool.o \
		router.o send.o setup.o supply.o) \
	$(addprefix netlink/, circuit.o core.o device.o event.o family.o key.o link.o lock.o \
		node.o ota.o service.o session.o session_report.o socket.o))

ccflags-y := -I$(src)/uapi -I$(src)/kernel -I$(obj)/kernel

# Adds to hornet-y, and defines hornet_test when HORNET_TEST_MODULE=m.
-include $(src)/kernel/crypto/Kbuild
-include $(src)/selftests/module/Kbuild
-include $(src)/selftests/module/bench/Kbuild

# Each "#ifdef PROBE_X" section of probes.c that compiles defines HAVE_X.
quiet_cmd_probe = PROBE   $@
      cmd_probe = for name in $$(sed -n 's/^.ifdef PROBE_//p' $<); do \
	if $(CC) $(filter-out -Wp$(comma)-MMD%,$(c_flags)) -DPROBE_$$name -fsyntax-only $< 2>/dev/null; \
	then echo "$(pound)define HAVE_$$name"; fi; done >$@

$(obj)/kernel/probed.h: $(src)/kernel/probes.c FORCE
	$(call if_changed,probe)

targets += kernel/probed.h
$(addprefix $(obj)/,$(hornet-y) $(hornet_test-y) $(hornet_bench-y)): $(obj)/kernel/probed.h
