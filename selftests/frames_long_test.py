#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The deadlines of connections and openings. They give the other end real time, so moving the clock does not help."""

import socket

from lab import dedicated, far_end
from lab.dedicated import Peer
from lab.ipsec import CIRCUIT_PORT
from lab.sides import counting, has_input, opening_to, start, through
from lib import ktap
from lib.ktap import equal
from model.frame import Content, Writer
from model.layers import FRAME_SIZE, BodyType, Kind

ktap.fixture(dedicated.net)


def stays_silent(node, sock, seconds):
    assert not has_input(node, sock, seconds), "the node gave up too soon"


def test_caller_that_says_too_little(net):
    node, a, b = start(net, circuit_port=CIRCUIT_PORT)
    peer, circuit = Peer(node, dedicated.FIRST), through(b, b)
    with counting(node, caller=4):
        wires, late = [a.connect(), a.connect()], a.connect()
        wires[1].write(Writer(a.neighbour.keys).seal(Content(Kind.HELLO))[:-1])
        legs = peer.dial(), peer.open(opening_to(b)[:-1])
        stays_silent(node, late.sock, 5)
        late.call(Writer(a.neighbour.keys))
        late.until(lambda: late.frames, "the answer")
        for wire, leg in zip(wires, legs, strict=True):
            wire.await_end()
            equal((wire.frames, leg.rest()), ([], []))
    circuit.carries()


def test_neighbour_that_does_not_answer(net):
    node, a, b = start(net)
    leg = a.open(opening_to(b))
    equal(len(b.accept().sock.recv(FRAME_SIZE, socket.MSG_WAITALL)), FRAME_SIZE)
    stays_silent(node, a.wire.sock, 5)
    equal(leg.rest(), [])


def test_connection_does_not_outlive_its_key(net):
    """The node moves on to new keys, and the neighbour does not."""
    node, a, b = start(net)
    a.neighbour.keys = a.neighbour.rekey(lifetime=100)
    circuit = through(a, b)
    node.advance(110)
    a.wire.until(lambda: a.wire.reader.keys is a.neighbour.keys, "the node's rekey")
    stays_silent(node, a.wire.sock, 20)
    circuit.carries()
    a.wire.await_end()
    equal(circuit.next.rest(), [])


def test_destination_waits_30_s(net):
    node, a, _ = start(net)
    far_end.listen(node)
    (early, end), (late, _) = far_end.set_up(a), far_end.set_up(a)
    stays_silent(node, a.call().sock, 20)
    equal(far_end.FarEnd(a.open(early), end).receive(), (BodyType.ACCEPT, b""))
    stays_silent(node, a.wire.sock, 12)
    a.refused("no_session", late)


ktap.main()
