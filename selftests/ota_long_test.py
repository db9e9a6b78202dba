#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""One-time addresses: a large capture, restarts of every router, and flows that outlive their addresses."""

import time

from lab import ota
from lib import ktap, one_time
from lib.ktap import equal
from lib.one_time import packets, pair, published_address, repeats, watch
from lib.traffic import exchange, recover


@ktap.fixture
def net():
    with ota.ota() as network:
        yield network


def test_a_hundred_thousand_packets_of_ten_flows(net):
    for number, host in enumerate(net.hosts):
        host.sysctl("net.ipv4.ip_default_ttl", 70 + number)
    seen = one_time.ten_flows(net, 5000, pad=True)
    ktap.note(f"{len(seen)} packets; a listener's address came {sum(repeats(seen).values())} times")
    assert len(seen) >= 100_000
    one_time.check_unlinkable(net, seen)


def test_flows_survive_the_restart_of_any_router(net):
    capture, published = watch(net), {published_address(net["host2a"])}
    near, far = pair(net["host1a"], net["host2a"])
    peer = exchange(near, far)
    for router in (router for system in net.ases for router in system.routers):
        for seconds in 0, 8:
            net.power_off(router)
            for _ in range(100):
                near.send(b"into the outage")
            time.sleep(seconds)
            net.power_on(router)
            began = time.monotonic()
            equal(recover(near, far), peer)
            ktap.note(f"{router.name}, down for {seconds} s: traffic again after {time.monotonic() - began:.1f} s")
    # An error goes to the source address of the packet that caused it.
    equal(repeats(packet for packet in packets(capture) if packet.length != 76 + 8).keys() - published, set())


def test_idle_flows_keep_fresh_addresses(net):
    """For longer than an address lasts, and with no new handshake."""
    flows = [pair(net["host1a"], net["host2a"], per_flow=per_flow) for per_flow in (False, True)]
    peers, capture = [exchange(*flow) for flow in flows], watch(net)
    time.sleep(200)
    for (near, far), peer in zip(flows, peers, strict=True):
        far.sendto(b"first", peer)
        equal(near.recv(100), b"first")
        equal(exchange(near, far), peer)
    ktap.note(f"{len(packets(capture))} packets in 200 s")
    assert not capture.contains(published_address(net["host2a"]))


ktap.main(timeout=900)
