#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Rule 12: no shorter path, no clear text, and no peers in the logs."""

import errno
import os
import socket

import hornet
from hornet import Reason

import lab
from lib import ktap
from lib.ktap import equal
from lib.nodes import all_paths, descriptor_file, move_clocks, settle, warnings
from lib.traffic import connected, count, events, fails, opened, pair, serving

NOBODY = hornet.format_identity(bytes(range(32)))


@ktap.fixture
def net():
    with lab.line3() as network:
        yield network


def unlist(net, name):
    path = descriptor_file(net[name])
    ktap.defer(settle, net["client"])
    ktap.defer(path.rename(path.with_suffix(".away")).rename, path)
    settle(net["client"])


def leaks(net):
    """For each node that has any, the other nodes' addresses and names that are in its log."""
    words = {word for node in net for word in (node.ipv4, node.ipv6, node.identity[:8])} | {NOBODY[:8]}
    words |= {hornet.parse_identity(node.identity).hex()[:8] for node in net}
    return {node.name: found for node in net if (found := {word for word in words if word in node.log()})}


def make_history(net):
    """Handshakes, a session, and flows that fail at the source and at the destination."""
    pair(net)
    for address, code, reason in (
        ((NOBODY, 7), errno.EHOSTUNREACH, Reason.NO_DESCRIPTOR),
        ((net["server"].identity, 7), errno.ECONNREFUSED, Reason.REFUSED),
    ):
        with fails(code, reason):
            connected(net["client"], address).recv(1)
    for node in net:
        settle(node)


def test_rule_12_too_few_relays(net):
    unlist(net, "relay3")
    assert "few_relays" in warnings(net["client"])
    secret, server, client = os.urandom(16), serving(net["server"]), opened(net["client"])
    capture = ktap.use(net["client"].capture())
    before = count(net["relay1"], "setups_relayed")
    with fails(errno.ENETUNREACH, Reason.NO_RELAYS):
        client.sendto(secret, server.getsockname())
        ktap.wait_for(lambda: events(client, timeout=0) or events(server, timeout=0), "an outcome")
        assert not events(server, timeout=0), f"it went by {all_paths(net, server)}"
        client.recv(1)
    equal(count(net["relay1"], "setups_relayed"), before)
    assert not capture.contains(secret)

    with net["client"].enter(), socket.socket(type=socket.SOCK_DGRAM) as control:
        control.sendto(secret, (net["server"].ipv4, 7))
    ktap.wait_for(lambda: capture.contains(secret), "the control to leak")


def test_rule_12_renewal_takes_no_shorter_path(net):
    client, server = pair(net)
    unlist(net, "relay3")
    move_clocks(net, advance=181)
    with fails(errno.ENETUNREACH, Reason.NO_RELAYS):
        client.send(b"x")
        ktap.wait_for(lambda: events(client, timeout=0) or events(server, timeout=0), "an outcome")
        assert not events(server, timeout=0), f"it went by {all_paths(net, server)}"
        client.recv(1)


def test_rule_12_logs_name_no_peers(net):
    make_history(net)
    equal(leaks(net), {})

    for node in net:
        node.configure("log", peers="yes")
        settle(node)
    # Link keys do not outlast this, so there are new handshakes.
    move_clocks(net, advance=1300)
    make_history(net)
    found = leaks(net)
    assert {NOBODY[:8], net["server"].identity[:8], net["relay1"].identity[:8]} <= found["client"], found
    assert net["client"].ipv4 in found["relay1"], found


ktap.main()
