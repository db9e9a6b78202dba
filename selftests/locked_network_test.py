#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A whole network in which every node is locked. Like locked_test.py, this pins the module."""

from contextlib import suppress

from lab import authority, internet, zone
from lib import ktap
from lib.ktap import equal
from lib.networks import add_service, hidden_pair, service_state
from lib.programs import Inside, address_of, dial, get, host_at, socks
from lib.traffic import MAX, events


@ktap.fixture
def net():
    with authority.founded("authority1", *authority.numbered("relay", 5), "service", "client", locked=True) as lab:
        yield lab


def test_every_node_is_locked(net):
    equal({node.name for node in net if node.json("status")["locked"]}, set(net.nodes))


def test_hidden_service(net):
    client, host = net["client"], net["service"]
    net.serve(host, ["127.0.0.1"], [8080])
    name = add_service(host, "web", "--port", 80, "--to", "127.0.0.1:8080")
    equal(service_state(host, "web")["points"], [])
    hidden_pair(client, host, name)
    equal(get(socks(client, name)), b"127.0.0.1")
    inside = Inside(client)
    assert get(dial(inside, address_of(inside, name), 80), "/bytes/100000") == zone.content(100000)


def test_exit(net):
    client = net["client"]
    internet.add_outside(net)
    node = net.add("exit1")
    internet.use_resolver(node, zone.RESOLVER)
    node.cli("network", "join", "nickname", node.name, stdin=authority.invite(net["authority1"], "relay"))
    node.configure("node", locked="yes")
    internet.make_exit(node)
    node.start()
    internet.wait_for_exits(client, [node.name])
    equal(host_at(net, get(socks(client, zone.WEB))), node.name)
    inside = Inside(client)
    equal(host_at(net, get(dial(inside, address_of(inside, zone.WEB), 80))), node.name)


def test_a_closed_network_ends_a_revoked_members_flows():
    names = "authority1", *authority.numbered("relay", 3), "client1", "client2"
    net = ktap.use(authority.founded(*names, closed=True, locked=True))
    host, revoked = net["client2"], net["client1"]
    near, far = hidden_pair(revoked, host, add_service(host, "inside"))
    net["authority1"].cli("revoke", revoked.identity)
    near.setblocking(False)

    def is_cut_off():
        with suppress(OSError):
            near.send(b"still here")
        return not events(far, timeout=3) or not far.recv(MAX)

    ktap.wait_for(is_cut_off, "its messages to stop", pause=0.5)


ktap.main(timeout=900)
