#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The end-to-end layer, from the model to a socket on a bare node."""

import os
import random
import socket

from lab import bare, ends
from lab.bare import Bare, flip
from lab.ends import ModelSource, unread
from lib import ktap
from lib.ktap import equal
from model.body import MAX_MESSAGE, WINDOW, content, cut, make_body
from model.layers import CELL_SIZE, DATA_SIZE, BodyType


@ktap.fixture
def net():
    with bare.network("node", "relay") as lab:
        yield lab


def start(net):
    node = ktap.use(Bare(net))
    sock, source = ktap.use(ends.serve(node)), ModelSource(node, node.neighbour())
    sock.setsockopt(socket.SOL_SOCKET, bare.SO_RCVBUFFORCE, 16 << 20)
    source.add_session()
    source.confirm()
    return node, sock, source


def delivered(source, sock, *bodies):
    source.flow.send_body(*bodies)
    source.entry.sync()
    return unread(sock)


def test_no_flipped_byte_delivers(net):
    node, relay = ktap.use(Bare(net)), ktap.use(Bare(net, "relay"))
    sock, source = ktap.use(ends.serve(node)), ModelSource(node, relay.neighbour(), node.neighbour())
    source.add_session([relay.mint(relay.join(node))])
    source.confirm()
    before = node.nl.counters(), relay.nl.counters()

    # A new body for each of its positions, or the replay filter would do the work.
    cell = source.cell(b"flipped")
    for at in range(CELL_SIZE):
        source.entry.send(flip(cell if at < 344 else source.cell(b"flipped"), at, 0x10 << at % 4))
        if at % 100 == 0:
            source.entry.sync()
            source.back.sync()
    source.entry.send(cell)
    source.flow.send(b"last")
    equal([sock.recv(100), sock.recv(100), *unread(sock)], [b"flipped", b"last"])
    equal(relay.drops(before[1]), {"cell_header": 8, "fs": 32, "mac": 304})
    equal(node.drops(before[0]), {"damaged": 1024})


def test_messages_are_cut_as_the_model_cuts_them(net):
    _, sock, source = start(net)
    for size in (0, 1, DATA_SIZE, DATA_SIZE + 1, 2 * DATA_SIZE, MAX_MESSAGE):
        source.flow.send(message := os.urandom(size))
        got, peer = sock.recvfrom(1 << 16)
        equal(got, message)
        sock.sendto(message, peer)
        bodies = [source.receive()[1]]
        bodies += [source.receive()[1] for _ in range(bodies[0].frag_count - 1)]
        equal(list(map(bytes, bodies)), list(map(bytes, cut(bodies[0].seq, message))))
    seqs = [body.seq for _, body in source.flow.bodies]
    equal(seqs, list(range(len(seqs))))


def test_fragments_in_any_order(net):
    _, sock, source = start(net)
    messages = [os.urandom(size) for size in (1000, 5000, 20_000)]
    bodies = [body for message in messages for body in source.flow.cut(message)]
    random.Random(1).shuffle(bodies)
    equal(sorted(delivered(source, sock, *bodies), key=len), messages)

    bodies = [body for message in messages for body in source.flow.cut(message)]
    equal(delivered(source, sock, *reversed(bodies)), messages[::-1])


def test_fragments_across_sessions(net):
    _, sock, source = start(net)
    first, second = source.flow.cut(message := os.urandom(1500))
    equal(delivered(source, sock, first), [])
    source.add_session()
    equal(delivered(source, sock, second), [message])


def test_fragments_that_disagree_make_no_message(net):
    _, sock, source = start(net)
    seq, full = source.flow.take_seq(3), bytes(DATA_SIZE)
    equal(delivered(source, sock, make_body(seq, BodyType.DATA, full, 0, 3),
                    make_body(seq + 1, BodyType.DATA, b"x", 1, 2)), [])


def test_reassembly_is_bounded(net):
    node, sock, source = start(net)
    before, count = node.nl.counters(), 100
    pairs = [source.flow.cut(bytes([number % 256]) * 1000) for number in range(count)]
    equal(delivered(source, sock, *(first for first, _ in pairs)), [])
    assert node.drops(before).get("reassembly"), f"it holds {count} incomplete messages"
    equal(delivered(source, sock, pairs[-1][1]), [bytes([(count - 1) % 256]) * 1000])


def test_window(net):
    node, sock, source = start(net)
    top = 1 << 40
    seqs = [top - age for age in (0, WINDOW - 1, 1, 64, 4000)]
    equal(delivered(source, sock, *(cut(seq, b"first")[0] for seq in seqs)), [b"first"] * len(seqs))
    # One window serves all of a flow's sessions.
    source.add_session()
    with node.dropping("window", len(seqs) + 1):
        equal(delivered(source, sock, *(cut(seq, b"again")[0] for seq in (*seqs, top - 100_000))), [])


def test_padding_bodies_are_discarded(net):
    node, sock, source = start(net)
    before = node.nl.counters()
    equal(delivered(source, sock, source.body(BodyType.PADDING, b"cover", 0, 0)), [])
    equal((node.drops(before), node.nl.counters()["rx_padding"] - before["rx_padding"]), ({}, 1))


def test_port_0_echoes(net):
    node = ktap.use(Bare(net))
    source = ModelSource(node, node.neighbour(), port=0)
    source.add_session()
    source.confirm()
    source.flow.send(bytes(DATA_SIZE + 1))
    source.flow.send(message := os.urandom(DATA_SIZE))
    equal(content(source.receive()[1]), message)


def test_close_says_what_was_received(net):
    _, sock, source = start(net)
    equal(delivered(source, sock, *cut(41, b"x")), [b"x"])
    sock.close()
    _, body = source.receive()
    equal((body.type, int.from_bytes(content(body))), (BodyType.CLOSE, 42))


def test_rule_7_session_responder_waits(net):
    _, sock, source = start(net)
    old = source.flow.session
    source.flow.send(b"hello")
    _, peer = sock.recvfrom(100)
    new = source.add_session()
    sock.sendto(b"one", peer)
    assert source.receive()[0] is old
    source.confirm()
    sock.sendto(b"two", peer)
    assert source.receive()[0] is new


def test_rule_11_damage_is_counted_without_teardown(net):
    node, sock, source = start(net)
    with node.dropping("damaged", 5):
        for _ in range(5):
            source.entry.send(flip(source.cell(b"marked"), 1000))
    equal([session["damaged"] for session in node.nl.dump("session-get")], [5])
    equal(source.confirm(), 5)
    equal(delivered(source, sock, source.body()), [b"x"])


ktap.main()
