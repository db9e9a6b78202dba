#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The model as source, relay and destination of Core cells, among kernel nodes that run hornetd."""

import errno
import itertools
import os
import socket
from contextlib import suppress

import hornet

from lab import mixed
from lab.bare import flip
from lib import ktap
from lib.ktap import PATIENCE, equal, raises, wait_for
from lib.traffic import MAX, count, serving
from model.body import content, cut
from model.layers import FLAG_AFRESH, STREAM, BodyType, CellType
from model.names import identity_text

SIZES = 0, 1, 500, 501, 944, 945, 3000
ports = itertools.count(1000)

ktap.fixture(mixed.net)
ktap.fixture(mixed.source)


def flow_to(net, source, port, paths=(("relay1",), ("relay1", "relay2"), ("relay2",))):
    return source.core_flow(itertools.cycle(net.path(*path) for path in paths), net.descriptors["server"], port)


def to_server(net, source, **options):
    sock = serving(net.lab["server"], port := next(ports))
    return sock, flow_to(net, source, port, **options)


def echo(sock, flow, message):
    flow.send(message)
    got, peer = sock.recvfrom(MAX)
    sock.sendto(got, peer)
    equal((got, flow.messages.get(timeout=PATIENCE)), (message, message))
    return peer


def of_type(flow, kind):
    return [body for body in flow.bodies if body.type == kind]


def client(net, destination, port):
    """A real socket, whose every cell passes the model that is its guard."""
    with net.lab["client"].enter():
        sock = ktap.use(hornet.socket(socket.SOCK_DGRAM, hornet.HORNET_PROTO_CORE))
    sock.settimeout(PATIENCE)
    sock.set_path_length(2)
    sock.connect((identity_text(net.descriptors[destination].identity), port))
    return sock


def from_client(net):
    """A real client's socket, and its flow at the model, after one message."""
    net.far.ports.add(port := next(ports))
    sock = client(net, "far", port)
    sock.send(b"hello")
    while (flow := net.far.core_accepted.get(timeout=PATIENCE)).port != port:
        pass
    equal(flow.messages.get(timeout=PATIENCE), b"hello")
    return sock, flow


def test_model_as_source(net, source):
    sock, flow = to_server(net, source)
    equal(len({echo(sock, flow, os.urandom(size)) for size in SIZES}), 1)
    first = min(body.seq for body in flow.bodies)
    assert first % (1 << 32) == 0 and first < 1 << 62, first
    equal(source.drops, {})


def test_every_path_length(net, source):
    relays = ["relay1", "relay2"] * 3
    for length in range(1, 7):
        echo(*to_server(net, source, paths=[relays[:length]]), b"hello")


def test_a_real_destination_asks_for_blocks(net, source):
    sock, flow = to_server(net, source)
    flow.send(b"?")
    sock.sendto(message := os.urandom(10_000), sock.recvfrom(1)[1])
    equal(flow.messages.get(timeout=PATIENCE), message)
    assert flow.bodies[0].flags >= len(of_type(flow, BodyType.DATA)) - 1, flow.bodies[0].flags


def test_path_is_acknowledged_and_port_0_echoes(net, source):
    flow = flow_to(net, source, 0)
    for number, flags in enumerate((0, FLAG_AFRESH), 1):
        flow.send_path(flags)
        wait_for(lambda number=number: len(of_type(flow, BodyType.ACK)) == number, "an ack")
    flow.send(message := os.urandom(500))
    equal(flow.messages.get(timeout=PATIENCE), message)


def test_a_real_destination_refuses(net, source):
    _, stream = to_server(net, source)
    stream.outgoing.socket_type = STREAM
    for flow in (flow_to(net, source, 9), stream):
        flow.send(b"hello")
        assert flow.refused.wait(PATIENCE)
        equal([(body.seq, body.flags, content(body)) for body in flow.bodies], [(0, 0, bytes(8))])


def test_a_real_destination_closes(net, source):
    sock, flow = to_server(net, source)
    echo(sock, flow, b"hello")
    # Its ack comes after the blocks that the echo asked for, by another path perhaps.
    flow.send_path()
    wait_for(lambda: of_type(flow, BodyType.ACK), "an ack")
    sock.close()
    close = wait_for(lambda: [body for body in of_type(flow, BodyType.CLOSE) if body.seq], "a close")[0]
    assert 2 <= int.from_bytes(content(close)) <= flow.seq


def test_a_real_relay_drops_a_replay(net, source):
    sock, flow = to_server(net, source, paths=[["relay1"]])
    before, ready = count(net.lab["relay1"], "drop_core_replay"), flow.prepare(*cut(0, b"once"))
    source.send(*ready)
    equal(sock.recv(MAX), b"once")
    source.send(*ready)
    wait_for(lambda: count(net.lab["relay1"], "drop_core_replay") > before, "the copy to be dropped")


def test_model_as_relay(net):
    server = serving(net.lab["server"], port := next(ports))
    sock, start = client(net, "server", port), len(net.guard.core_steps)
    for size in SIZES:
        sock.send(message := os.urandom(size))
        server.sendto(*server.recvfrom(MAX))
        equal(sock.recv(MAX), message)
    neighbours = {net.descriptors[name].node_id for name in ("relay1", "relay2")}
    assert neighbours < {step.slot.next_node for step in net.guard.core_steps[start:]}
    equal((net.guard.steps, net.guard.drops), ([], {}))


def test_model_as_destination(net):
    sock, flow = from_client(net)
    for size in SIZES:
        sock.send(message := os.urandom(size))
        flow.send(flow.messages.get(timeout=PATIENCE))
        equal(sock.recv(MAX), message)
    wait_for(lambda: of_type(flow, BodyType.PATH), "a path body")
    equal(min(body.seq for body in flow.bodies), 0)
    equal(net.far.drops, {})


def test_a_real_source_sends_more_blocks(net):
    sock, flow = from_client(net)
    flow.send(message := os.urandom(10_000))
    equal(sock.recv(MAX), message)
    assert of_type(flow, BodyType.BLOCKS)


def test_a_real_source_follows_a_restart(net):
    sock, flow = from_client(net)
    for upper in (7, 1 << 29, 3):
        with net.far.lock:
            flow.seq = upper << 32
            flow.send(b"%d" % upper)
        equal(sock.recv(MAX), b"%d" % upper)


def test_a_real_source_takes_a_refusal(net):
    sock = client(net, "far", 9)
    sock.send(b"hello")
    with raises(errno.ECONNREFUSED):
        sock.recv(MAX)


def test_rule_2_unused_space_is_random(net):
    from_client(net)
    step = net.far.core_steps[-1]
    for space in (step.core.beta, step.plain[48:], step.slot.next_node, step.slot.next_gamma):
        assert bytes(8) not in space, space.hex()


def test_rule_5_no_scalar_serves_twice(net):
    start = len(net.guard.received)
    sock, flow = from_client(net)
    sock.send(bytes(3000))
    flow.messages.get(timeout=PATIENCE)
    with net.far.lock:
        alphas = [block.header[:32] for _, block in flow.blocks]
    assert len(alphas) >= 2
    seen = [cell[8:40] for cell in net.guard.received[start:] if cell[1] == CellType.CORE]
    equal(len({*alphas, *seen}), len(alphas) + len(seen))


def test_a_real_source_takes_a_close(net):
    sock, flow = from_client(net)
    flow.close()

    def begun_again():
        # Until the close arrives, data goes out in the old flow, and is then reported as refused.
        with suppress(ConnectionRefusedError):
            sock.send(b"again")
        return not net.far.core_accepted.empty()

    wait_for(begun_again, "a new flow")


def test_rule_1_a_mark_destroys_the_payload(net):
    sock, flow = from_client(net)
    # For the blocks that it brings.
    sock.send(bytes(3000))
    flow.messages.get(timeout=PATIENCE)
    before = count(net.lab["client"], "drop_damaged")
    ktap.defer(setattr, net.guard, "tamper_out", bytes)
    net.guard.tamper_out = lambda cell: flip(cell, 1367)
    sock.send(b"marked")
    flow.send(b"marked")
    wait_for(lambda: net.far.drops["Damaged"] and count(net.lab["client"], "drop_damaged") > before, "the damage")
    assert flow.messages.empty()


ktap.main()
