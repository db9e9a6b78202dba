#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Dedicated connections between a bare node and the model, inside ESP with keys that the test sets."""

import errno
import fcntl
import itertools
import os
import select
import socket
import struct
import termios

from lab import dedicated, far_end
from lab.bare import Bare, flip, tcp_socket
from lab.dedicated import FIRST, NAKED, SECOND, THIRD, Peer
from lab.ipsec import CIRCUIT_PORT
from lab.sides import Side, counting, opening_to, random_bodies, through
from lib import ktap
from lib.ktap import equal, raises, wait_for
from model.ahdr import opening_step
from model.circuit import BACKWARD, FORWARD, Layer
from model.layers import BodyType
from model.shared import WINDOW

ktap.fixture(dedicated.net)


def start(net, **settings):
    node = ktap.use(Bare(net, cell_rate=1000, streams=1, circuit_port=CIRCUIT_PORT, **settings))
    return node, Peer(node, FIRST), Peer(node, SECOND)


def transports(node):
    return sorted((item["previous"]["transport"], item["next"]["transport"]) for item in node.nl.dump("circuit-get"))


def clear_tcp(capture, source):
    return [item for item in capture.packets() if item.protocol == socket.IPPROTO_TCP and item.source == source]


def test_steps_match_the_model(net):
    node, a, b = start(net)
    client = Side(node)
    with counting(node):
        for circuit in [through(a, b), through(b, a), through(a, a), through(client, b), through(a, client)]:
            circuit.carries(20)
    equal(transports(node), [("dedicated", "dedicated")] * 3 + [("dedicated", "shared"), ("shared", "dedicated")])
    equal(node.nl.counters()["connections_dedicated"], 8)
    assert not a.was_called() and not b.was_called()


def test_opening_and_bodies_in_any_pieces(net):
    _, a, b = start(net)
    other, opening, bodies = through(b, b), opening_to(b), random_bodies(3)
    leg, data = a.dial(), opening + b"".join(bodies)

    def send_pieces(*cuts):
        for begin, end in itertools.pairwise(cuts):
            leg.send(data[begin:end])
            other.carries()

    send_pieces(0, 1, 8, 343)
    assert not b.was_dialed()
    send_pieces(343, 345, 1367, 1369, len(data))
    step, following = opening_step([a.node.sv], opening), b.take()
    layer = Layer(step.key)
    equal(following.opening, step.opening)
    equal([following.receive() for _ in bodies], [layer.apply(FORWARD, body) for body in bodies])


def test_bad_openings(net):
    node, a, b = start(net)
    client, opening = Side(node), opening_to(b)
    a.refused("cell_header", flip(opening, 1, 5))
    a.refused("mac", flip(opening, 343))
    a.refused("action", opening_to(b, flags=0))
    assert not b.was_dialed()
    through(a, b, opening).carries()
    for side in a, b, client:
        side.refused("opening_replay", opening)


def test_fin_closes_in_order(net):
    node, a, b = start(net)
    for direction in FORWARD, BACKWARD:
        circuit = through(a, b)
        entry, out = circuit.legs(direction)
        expected = circuit.send(direction, 30)
        entry.close()
        equal(out.rest(), expected)
        assert not out.aborted
    wait_for(lambda: not node.nl.dump("circuit-get"), "the circuits to go")


def test_closed_before_it_was_seen(net):
    """Such a close is not stuck, however long ago the host booted."""
    node, a, _ = start(net)
    node.advance(301)
    far, leg = Side(node), a.dial()
    leg.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    leg.send(opening_to(far), *random_bodies(3))
    leg.close()
    out = far.take()
    equal((len(out.rest()), out.aborted), (3, False))


def test_part_of_a_body_is_not_passed_on(net):
    _, a, b = start(net)
    circuit = through(a, b)
    circuit.carries()
    circuit.previous.send(bytes(1023))
    circuit.previous.close()
    equal(circuit.next.rest(), [])


def test_reset_after_fin_changes_nothing(net):
    node, a, _ = start(net)
    client, other = Side(node), through(a, a)
    circuit = through(a, client)
    expected = []
    for count in WINDOW, 10:
        expected += circuit.send(FORWARD, count)
        circuit.next.wire.until(lambda: len(circuit.next.channel.inbox) == WINDOW, "the first window")
    circuit.previous.close()
    wait_for(lambda: not any(fcntl.ioctl(circuit.previous.sock, termios.TIOCOUTQ, bytes(4))), "the FIN to arrive")
    circuit.previous.abort()
    other.carries()
    circuit.next.channel.grant(WINDOW)
    equal((circuit.next.rest(), circuit.next.aborted), (expected, False))


def test_reset_aborts(net):
    node, a, b = start(net)
    for direction in FORWARD, BACKWARD:
        entry, out = through(a, b).legs(direction)
        entry.abort()
        equal(out.rest(), [])
        out.abort()
    wait_for(lambda: not node.nl.dump("circuit-get"), "the circuits to go")


def test_rule_12_bare_fin_is_a_reset(net):
    node, a, b = start(net)
    listener = far_end.listen(node)
    for make in lambda: far_end.incoming(a, listener), far_end.Dialer(b).connect:
        for tail in 0, 1023, 1024:
            sock, far = make()
            far.leg.send(far.make(BodyType.STREAM, b"sound"), far.make(BodyType.END)[:tail])
            far.leg.close()
            equal(sock.recv(100), b"sound")
            if tail == 1024:
                equal(sock.recv(100), b"")
                continue
            for _ in range(2):
                with raises(errno.ECONNRESET):
                    sock.recv(100)


def test_address_that_is_no_peer(net):
    node, a, b = start(net)
    with counting(node, caller=1):
        (leg := a.dial(THIRD)).send(opening := opening_to(b))
        equal(leg.rest(), [])
    # Had the stranger's opening been taken, this would be a replay.
    through(a, b, opening).carries()


def test_former_peer_shares(net):
    node, a, b = start(net)
    circuit, other = through(a, b), through(a, a)
    node.nl.do("peer-del", node_id=b.neighbour.node_id)
    equal((circuit.previous.rest(), circuit.next.rest()), ([], []))
    other.carries()
    a.open(opening_to(b))
    Side.take(b)
    assert not b.was_dialed()


def test_circuits_past_the_limit_share(net):
    node, _, b = start(net, dedicated_circuits=2)
    client = Side(node)
    for _ in range(2):
        through(client, b)
    client.open(opening_to(b))
    Side.take(b)
    equal(transports(node), [("shared", "dedicated")] * 2 + [("shared", "shared")])


def test_rule_12_failure_never_shares(net):
    _, a, b = start(net)
    b.circuit_listener.close()
    equal(a.open(opening_to(b)).rest(), [])
    assert not b.was_called()


def test_drop_circuit_memory(net):
    """Lowering the limit is the one way to find memory full, since evictions start well below it."""
    node, a, _ = start(net, neighbour_memory=100)
    client, circuit, before = Side(node), through(a, a), node.nl.counters()

    def overfill():
        node.nl.do("node-set", circuit_memory=64)
        while node.nl.do("node-get")["circuit_bytes"] < 4 << 20:
            through(client, client).previous.send(*[bytes(1024)] * (WINDOW * 7 // 4))
        node.nl.do("node-set", circuit_memory=4)
        circuit.carries()
        return node.drops(before)

    equal(wait_for(overfill, "a packet to come before the evictions").keys(), {"circuit_memory"})


def test_drop_clear(net):
    """With no policy at all, as when IPsec has not started."""
    node, a, _ = start(net)
    naked, capture, before = Peer(node, NAKED), ktap.use(node.host.capture()), node.nl.counters()
    leg = naked.dial()
    wait_for(lambda: node.drops(before) or select.select([], [leg.sock], [], 0)[1], "the call to arrive")
    through(a, a).carries()
    equal(node.drops(before).keys(), {"clear"})
    equal(clear_tcp(capture, node.host.ipv4), [])
    equal(node.host.run("ss", "-Htn", "state", "all", "dst", NAKED).stdout, "")
    # The control: the capture does show clear TCP.
    assert clear_tcp(capture, naked.address)


def test_drop_clear_in_fragments(net):
    """The first fragment ends among its extension headers, so it does not show what it carries."""
    node, _, _ = start(net)
    with node.peers.enter():
        raw = ktap.use(socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_FRAGMENT))

    def send_first(*headers):
        """Each of these is 8 bytes long, and names the one after it."""
        packet = struct.pack("!BxH4s", headers[0], 1, os.urandom(4))
        raw.sendto(packet + b"".join(struct.pack("B7x", kind) for kind in headers[1:]), (node.host.ipv6, 0))

    with counting(node, clear=1):
        send_first(socket.IPPROTO_DSTOPTS, socket.IPPROTO_UDP, 0)
        send_first(socket.IPPROTO_DSTOPTS, socket.IPPROTO_DSTOPTS)


def test_rule_12_nat_does_not_lead_into_the_clear(net):
    node, _, b = start(net)
    client, capture, before = Side(node), ktap.use(node.host.capture()), node.nl.counters()
    node.host.nft("table ip proxy { chain out { type nat hook output priority 0; "
                  f"ip daddr {b.address} ip protocol tcp dnat to {NAKED}:9; }}; }}")
    ktap.defer(node.host.nft, "delete table ip proxy")

    def leaked():
        return [item for item in clear_tcp(capture, node.host.ipv4) if item.destination == NAKED]

    client.open(opening_to(b))
    wait_for(lambda: "clear" in node.drops(before) or leaked(), "the node to try")
    equal(leaked(), [])
    # The control: the rule does send other TCP there.
    ktap.use(tcp_socket(node.host)).connect_ex((b.address, 80))
    assert leaked()


def test_rule_12_nothing_leaves_in_the_clear(net):
    node, _, b = start(net)
    client, naked = Side(node), Peer(node, NAKED)
    circuit, capture = through(client, b), ktap.use(node.host.capture())

    def leaked():
        return [item for item in clear_tcp(capture, node.host.ipv4) if item.destination != node.peers.ipv4]

    def check(action):
        before = node.nl.counters()
        action()
        wait_for(lambda: "clear" in node.drops(before) or leaked(), "the node to try")
        equal(leaked(), [])

    check(lambda: client.open(opening_to(naked)))
    node.nl.do("peer-del", node_id=naked.neighbour.node_id)
    ktap.defer(dedicated.protect, net)
    node.host.ip("xfrm policy flush", "xfrm state flush")
    check(lambda: circuit.send(FORWARD, 1))
    assert not naked.was_called()

    # The control: TCP that is no circuit's does show.
    ktap.use(tcp_socket(node.host)).connect_ex((naked.address, 9))
    assert leaked()


ktap.main()
