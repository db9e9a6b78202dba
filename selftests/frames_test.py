#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The shared connection: hellos, lanes, keys, numbers, windows, and the order in which circuits are served."""

import os
import socket
from contextlib import suppress

from lab import bare
from lab.bare import flip
from lab.sides import Side, counting, opening_to, random_bodies, start, through
from lib import ktap
from lib.ktap import equal
from model.circuit import BACKWARD, FORWARD
from model.frame import Content, Writer
from model.layers import FLAG_ANSWER, FRAME_SIZE, Kind, PacketType
from model.link import FRAME_LANES, LinkKeys
from model.shared import MAX_CREDIT, WINDOW

HELLO = Content(Kind.HELLO)

ktap.fixture(bare.net)


def check_fatal(a, b, offend):
    """What offend() sends must be counted, end a's connection and abort its circuits, and leave b's alone."""
    circuit, other = through(a, b), through(b, b)
    circuit.carries()
    with counting(a.node, frame=1):
        offend(a.wire, circuit.previous.number)
        a.wire.await_end()
    equal(circuit.next.rest(), [])
    other.carries()


def check_turned_away(side, reason, data):
    wire = side.connect()
    with counting(side.node, **{reason: 1}):
        wire.write(data)
        wire.until(lambda: wire.over or wire.frames, "the end of the connection")
        equal(wire.frames, [])


def test_drop_frame(net):
    _, a, b = start(net)
    # The type, the lane, the zeros, the receiver, the counter, the content and the tag.
    for at in (0, 1, 2, 4, 15, 16, 500, FRAME_SIZE - 1):
        check_fatal(a, b, lambda wire, _, at=at: wire.write(flip(wire.writer.seal(Content(Kind.DATA, 0, 1)), at)))
    for at in (2, 3, 12, 15):
        check_fatal(a, b, lambda wire, number, at=at: wire.send(flip(bytes(Content(Kind.DATA, 0, number)), at)))


def test_counters_have_no_gap(net):
    _, a, b = start(net)
    for step in (1, -1, 1 << 32):

        def offend(wire, number, step=step):
            wire.writer.counter += step
            wire.send(Content(Kind.DATA, 0, number))

        check_fatal(a, b, offend)


def test_frames_and_packets_do_not_mix(net):
    node, a, b = start(net)
    keys = a.neighbour.keys
    check_fatal(a, b, lambda wire, number: wire.write(keys.seal(
        bytes(Content(Kind.DATA, 0, number)), wire.writer.lane, wire.writer.counter, PacketType.SEALED)))
    with node.dropping("length"):
        a.neighbour.send_packet(Writer(keys).seal(HELLO))


def test_frames_in_any_pieces(net):
    _, a, b = start(net)
    circuit, bodies = through(a, b), random_bodies(8)
    data = b"".join(a.wire.writer.seal(Content(Kind.DATA, 0, circuit.previous.number, 0, body)) for body in bodies)
    cuts = [0, 1, 15, 16, FRAME_SIZE - 1, FRAME_SIZE + 1, 3 * FRAME_SIZE, 6 * FRAME_SIZE - 16, len(data)]
    for begin, end in zip(cuts, cuts[1:], strict=False):
        a.wire.write(data[begin:end])
        through(b, b).carries()
    equal([circuit.next.receive() for _ in bodies], [circuit.layer.apply(FORWARD, body) for body in bodies])


def test_what_is_unknown_is_ignored(net):
    node, a, b = start(net)
    circuit, closed = through(a, b), through(a, b)
    closed.previous.close()
    equal(closed.next.rest(), [])
    with counting(node):
        for kind in (0, 7, 255):
            a.wire.send(Content(kind, 0xFF, circuit.previous.number, 1 << 31, os.urandom(1024)))
        for number in (0, closed.previous.number, 99, 1 << 31 | 1):
            for kind in (Kind.DATA, Kind.CREDIT, Kind.CLOSE):
                a.wire.send(Content(kind, 0, number, 1 << 31))
        # What the table leaves empty is padding.
        a.wire.send(Content(Kind.CREDIT, 0, circuit.previous.number, 1, os.urandom(1024)))
        a.wire.send(Content(Kind.DATA, 0, circuit.previous.number, 12345, body := os.urandom(1024)))
        equal(circuit.next.receive(), circuit.layer.apply(FORWARD, body))
        circuit.carries()
    equal([frame for frame in a.wire.frames if frame.kind == Kind.CLOSE], [])


def test_padding_is_sent_as_zeros(net):
    _, a, b = start(net)
    circuit = through(a, b)
    circuit.carries(WINDOW)
    circuit.next.channel.grant(WINDOW)
    circuit.send(FORWARD, 1)
    b.neighbour.rekey()
    b.wire.until(lambda: any(frame.kind == Kind.REKEY for frame in b.wire.frames), "a rekey")
    circuit.previous.close()
    circuit.next.rest()
    used = {Kind.HELLO: 0, Kind.REKEY: 1, Kind.OPEN: 344, Kind.DATA: 1024, Kind.CREDIT: 0, Kind.CLOSE: 0}
    frames = a.wire.frames[1:] + b.wire.frames
    equal({frame.kind for frame in frames}, used.keys())
    for frame in frames:
        assert not any(frame.payload[used[frame.kind] :]) and not frame.flags, frame
        assert frame.kind in (Kind.REKEY, Kind.CREDIT) or not frame.value, frame


def test_caller_need_not_wait_for_the_answer(net):
    _, a, b = start(net)
    writer, opening = Writer(a.neighbour.keys), opening_to(b)
    a.connect().write(writer.seal(HELLO) + writer.seal(Content(Kind.OPEN, 0, 1, 0, opening)))
    b.take()


def test_drop_caller(net):
    node, a, _ = start(net)
    keys = a.neighbour.keys
    stranger = LinkKeys(os.urandom(16), os.urandom(16), 0, keys.remote_index + 1000)
    late = Writer(keys)
    late.counter = 1
    for data in (
        os.urandom(FRAME_SIZE), Writer(stranger).seal(HELLO), flip(Writer(keys, 8).seal(HELLO), FRAME_SIZE - 1),
        Writer(keys, 7).seal(HELLO), late.seal(HELLO), Writer(keys).seal(Content(Kind.HELLO, FLAG_ANSWER)),
        Writer(keys).seal(Content(Kind.OPEN, 0, 1, 0, opening_to(a))), Writer(keys).seal(Content(99)),
    ):
        check_turned_away(a, "caller", data)
    equal(node.nl.counters()["circuits_opened"], 0)
    # A forged hello has not used its lane up.
    a.call(lane=8)


def test_hello_comes_only_first(net):
    _, a, b = start(net)
    for flags in (0, FLAG_ANSWER):
        check_fatal(a, b, lambda wire, _, flags=flags: wire.send(Content(Kind.HELLO, flags)))


def test_answer_must_fit_the_hello(net):
    node, a, b = start(net)
    keys = b.neighbour.keys
    for answer in (
        lambda hello: Writer(a.neighbour.keys).seal(Content(Kind.HELLO, FLAG_ANSWER, payload=hello[-16:])),
        lambda hello: Writer(keys).seal(Content(Kind.HELLO, FLAG_ANSWER, payload=flip(hello[-16:], 15))),
        lambda hello: Writer(keys).seal(Content(Kind.HELLO, payload=hello[-16:])),
        lambda hello: Writer(keys).seal(Content(Kind.CREDIT, FLAG_ANSWER, 1, 1, hello[-16:])),
        lambda hello: hello,
    ):
        leg, wire = a.open(opening_to(b)), b.accept()
        with counting(node, frame=1):
            wire.write(answer(wire.sock.recv(FRAME_SIZE, socket.MSG_WAITALL)))
            equal(leg.rest(), [])
        wire.hang_up()
    through(a, b).carries()


def test_rule_7_lane_once(net):
    node, a, b = start(net)
    circuit = through(a, b)
    circuit.carries()
    recording, lane = bytes(a.wire.sent), a.wire.writer.lane

    def check():
        wire = a.connect()
        with counting(node, caller=1):
            wire.write(recording)
            with suppress(ConnectionResetError):
                equal(wire.sock.recv(1), b"")
        check_turned_away(a, "caller", Writer(a.neighbour.keys, lane).seal(HELLO))

    check()
    circuit.carries()
    a.wire.hang_up()
    equal(circuit.next.rest(), [])
    check()
    a.call()


def test_lanes_run_out(net):
    """The node never seals twice on a lane, which the model checks, and asks for keys in good time."""
    node, a, _ = start(net)
    # A new link is not idle, however long ago the host booted.
    node.advance(601)
    b = Side(node)
    events, half = node.netlink("requests"), len(FRAME_LANES) // 2

    def asks_after(calls):
        for _ in range(calls):
            b.call().hang_up()
        node.nl.do("clock-set", advance=1)
        return {event[1]["node_id"] for event in iter(lambda: events.event(0), None)}

    equal(asks_after(half - 1), set())
    equal(asks_after(1), {b.neighbour.node_id})
    asks_after(half - 1)
    leg, wire = a.open(opening_to(b)), b.accept()
    equal(set(FRAME_LANES) - b.neighbour.keys.accepted_lanes, {wire.sock.recv(FRAME_SIZE, socket.MSG_WAITALL)[1]})
    wire.hang_up()
    equal(leg.rest(), [])

    # With no lane left, it can neither call nor answer.
    equal(a.open(opening_to(b)).rest(), [])
    b.listener.setblocking(False)
    with suppress(BlockingIOError, ConnectionError):
        equal(ktap.use(b.listener.accept()[0]).recv(1), b"")
    (wire := b.connect()).call(Writer(b.neighbour.keys))
    wire.await_end()
    equal(wire.frames, [])

    b.neighbour.keys = b.neighbour.rekey()
    b.neighbour.sync()
    through(a, b).carries()


def test_rekey_in_mid_stream(net):
    node, a, b = start(net)
    circuit = through(a, b)
    with counting(node):
        for node_initiates in (True, False, True):
            expected = [circuit.send(direction, 10) for direction in (FORWARD, BACKWARD)]
            for side in a, b:
                keys = side.neighbour.keys = side.neighbour.rekey(node_initiates)
                side.neighbour.sync()
            for direction in FORWARD, BACKWARD:
                expected[direction] += circuit.send(direction, 10)
            for side in a, b:
                wire, keys = side.wire, side.neighbour.keys
                wire.rekey(Writer(keys))
                wire.until(lambda wire=wire, keys=keys: wire.reader.keys is keys, "the node's rekey")
            for direction in FORWARD, BACKWARD:
                expected[direction] += circuit.send(direction, 10)
                equal([circuit.legs(direction)[1].receive() for _ in range(30)], expected[direction])


def test_bad_rekeys(net):
    _, a, b = start(net)
    keys = a.neighbour.keys

    def stays(wire, _):
        wire.send(Content(Kind.REKEY, value=keys.remote_index, payload=bytes([200])))
        wire.send(Content(99))

    def counts_on(wire, _):
        counter = wire.writer.counter
        wire.rekey(Writer(keys))
        wire.writer.counter = counter + 1
        wire.send(Content(99))

    for offend in stays, counts_on:
        check_fatal(a, b, offend)
    stranger = LinkKeys(os.urandom(16), os.urandom(16), 0, keys.remote_index + 1000)
    for writer in Writer(b.neighbour.keys), Writer(stranger), Writer(keys, 7), Writer(keys, 8):
        check_fatal(a, b, lambda wire, _, writer=writer: (wire.rekey(writer), wire.send(Content(99))))


def test_numbers_rise(net):
    _, a, b = start(net)
    for choose in (lambda last: last, lambda _: 0, lambda _: 1 << 31, lambda _: 1 << 31 | 1):
        check_fatal(a, b, lambda wire, last, choose=choose: wire.open(opening_to(b), choose(last)))

    def goes_back(wire, last):
        wire.open(opening_to(a), last + 5).abort()
        wire.open(opening_to(b), last + 4)

    check_fatal(a, b, goes_back)

    # The same holds for the end that took the call.
    b.wire.hang_up()
    circuit = through(a, b)
    equal(circuit.next.number, 1)
    equal(through(b, a).next.number, 1 << 31 | 1)
    with counting(a.node, frame=1):
        b.wire.open(opening_to(a), 2)
        b.wire.await_end()


def stall(circuit, other):
    """Send forward until the node, which gets no credit, gives none. Returns what should come out in the end."""
    expected = []
    while credit := circuit.previous.channel.credit:
        expected += circuit.send(FORWARD, credit)
        assert len(expected) <= 2 * MAX_CREDIT, "the node gives credit without end"
        # Two round trips on the same connections, by which any credit has come.
        other.carries()
        other.carries()
    return expected


def test_data_beyond_the_window(net):
    node, a, b = start(net)
    circuit = through(a, b)
    stall(circuit, through(a, b))
    with counting(node, frame=1):
        a.wire.send(Content(Kind.DATA, 0, circuit.previous.number))
        a.wire.await_end()
    equal(len(circuit.next.rest()), WINDOW)


def test_too_much_credit(net):
    _, a, b = start(net)
    circuit = through(a, b)
    circuit.previous.channel.grant(MAX_CREDIT - WINDOW)
    circuit.carries()
    # One body has come since check_fatal() opened its circuit.
    for values in ([MAX_CREDIT - WINDOW + 2], [MAX_CREDIT - WINDOW + 1, 1], [(1 << 32) - 1]):
        check_fatal(a, b, lambda wire, number, values=values: [wire.channels[number].grant(item) for item in values])


def test_circuit_without_credit_holds_up_no_other(net):
    _, a, b = start(net)
    stalled, other = through(a, b), through(a, b)
    expected = stall(stalled, other)
    for _ in range(4):
        for leg in other.previous, other.next:
            leg.channel.grant(WINDOW // 2)
        other.carries(WINDOW // 2)
    equal((len(stalled.next.channel.inbox), stalled.previous.channel.credit), (WINDOW, 0))

    stalled.next.channel.grant(len(expected))
    equal([stalled.next.receive() for _ in expected], expected)
    stalled.carries()


def test_quiet_circuits_go_first(net):
    node, a, b = start(net)
    b.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
    # The quiet one is neither the first nor the last, so that no fixed order would pass.
    circuits, marker = [through(a, b) for _ in range(7)], through(a, a)
    quiet = circuits.pop(3)
    for circuit in circuits:
        circuit.next.channel.grant(MAX_CREDIT - WINDOW)
    for _ in range(3):
        for circuit in circuits:
            circuit.previous.send(*random_bodies(WINDOW // 2))
        for circuit in circuits:
            for _ in range(WINDOW // 2):
                circuit.next.receive()

    # b stops reading, so what TCP has no room for waits in the node.
    begin = len(b.wire.frames)
    sent = 0
    while busy := [circuit.previous for circuit in circuits if circuit.previous.channel.credit]:
        for leg in busy:
            sent += leg.channel.credit
            leg.send(*random_bodies(leg.channel.credit))
        marker.carries()
    quiet.previous.send(*random_bodies(16))
    marker.carries()
    b.wire.until(lambda: sum(frame.kind == Kind.DATA for frame in b.wire.frames[begin:]) == sent + 16, "the bodies")

    order = [frame.circuit == quiet.next.number for frame in b.wire.frames[begin:] if frame.kind == Kind.DATA]
    first = order.index(True)
    ktap.note(f"{first} loud bodies came before the quiet ones, and {sent - first} after")
    equal(order[first : first + 16], [True] * 16)
    assert first < sent / 2, "the quiet circuit waited for the loud ones"


def test_lost_connection_spares_closed_circuits(net):
    node, a, b = start(net)
    closed, cut = through(a, b), through(a, b)
    expected = closed.send(FORWARD, WINDOW + 10)
    cut.send(FORWARD, WINDOW + 10)
    closed.previous.close()
    with counting(node, frame=1):
        a.wire.write(bytes(FRAME_SIZE))
        assert len(cut.next.rest()) <= WINDOW
    closed.next.channel.grant(WINDOW)
    equal((closed.next.rest(), closed.next.aborted), (expected, False))


def test_no_streams_no_listener(net):
    node, a, _ = start(net, streams=0)
    with ktap.raises(ConnectionRefusedError):
        a.connect()
    node.nl.do("node-set", streams=1)
    through(a, a).carries()


ktap.main()
