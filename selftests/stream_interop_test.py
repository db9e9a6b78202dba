#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The model as source, relay and destination of streams, among kernel nodes that run hornetd."""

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
from model.circuit import BACKWARD, FORWARD
from model.descriptor import CIRCUITS
from model.layers import DATA_SIZE, FLAG_CIRCUIT, BodyType
from model.shared import WINDOW
from model.switch import untouched

# The last is more than a window holds.
SIZES = 1, DATA_SIZE, DATA_SIZE + 1, (WINDOW + 20) * DATA_SIZE
ports = itertools.count(1000)

ktap.fixture(mixed.source)


@ktap.fixture
def net():
    with mixed.Mixed(CIRCUITS) as network:
        yield network


def listen(net):
    with net.lab["server"].enter():
        listener = ktap.use(hornet.socket(socket.SOCK_STREAM))
    listener.settimeout(PATIENCE)
    listener.bind(("", port := next(ports)))
    listener.listen()
    return listener, port


def accept(listener):
    sock = ktap.use(listener.accept()[0])
    sock.settimeout(PATIENCE)
    return sock


def to_server(net, source, *relays):
    listener, port = listen(net)
    stream = source.open_stream(net.path(*relays), net.descriptors["server"], port, PATIENCE)
    return accept(listener), stream


def through_guard(net, *relays):
    listener, port = listen(net)
    return ktap.use(net.client("server", port, *relays, kind=socket.SOCK_STREAM)), accept(listener)


def read(reader, size):
    data = b""
    while len(data) < size and (piece := reader()):
        data += piece
    return data


def echo(sock, stream, size):
    stream.send(data := os.urandom(size))
    equal(read(lambda: sock.recv(size), size), data)
    sock.sendall(data)
    equal(read(lambda: stream.read(PATIENCE), size), data)


def finish(sock, stream):
    stream.send_body(BodyType.END)
    equal(sock.recv(1), b"")
    sock.close()
    equal(stream.read(PATIENCE), b"")
    wait_for(lambda: stream.channel.closed, "the circuit to close")
    assert not stream.channel.aborted


def test_model_as_source(net, source):
    sock, stream = to_server(net, source, "relay1", "relay2")
    for size in SIZES:
        echo(sock, stream, size)
    finish(sock, stream)
    equal(source.drops, {})


def test_every_path_length(net, source):
    for length in range(1, 7):
        echo(*to_server(net, source, *(["relay1", "relay2"] * 3)[:length]), 5)


def test_path_that_names_a_node_twice_running(net, source):
    sock, stream = to_server(net, source, "relay1", "relay1", "relay2", "relay2")
    echo(sock, stream, SIZES[-1])
    finish(sock, stream)


def test_port_that_nothing_serves(net, source):
    datagrams = ktap.use(net.lab["server"].socket())
    datagrams.bind(("", port := next(ports)))
    with raises(ConnectionRefusedError):
        source.open_stream(net.path("relay1"), net.descriptors["server"], port, PATIENCE)


def test_link_rekey_loses_nothing(net, source):
    sock, stream = to_server(net, source, "relay1")
    connection, used = stream.channel.connection, set()
    while len(used) < 3:
        with source.lock:
            if connection.reader.keys is connection.writer.keys and connection.reader.keys not in used:
                used.add(connection.reader.keys)
                source.transport.dial(connection.link)
        echo(sock, stream, 3000)
    equal(source.drops, {})


def test_model_as_relay(net):
    client, server = through_guard(net, "relay1", "relay2")
    for size in SIZES:
        for one, other in (client, server), (server, client):
            one.sendall(data := os.urandom(size))
            equal(read(lambda other=other, size=size: other.recv(size), size), data)
    client.close()
    equal(server.recv(1), b"")
    equal(net.guard.drops, {})


def test_model_as_destination(net):
    net.far.ports.add(port := next(ports))
    begin = len(net.guard.steps)
    sock = ktap.use(net.client("far", port, "relay1", "relay2", kind=socket.SOCK_STREAM))
    stream = net.far.switch.accepted.get(timeout=PATIENCE)
    for size in SIZES:
        echo(sock, stream, size)
    finish(sock, stream)
    equal(net.far.drops, {})
    # Only the way out has the flag.
    equal([step.slot.flags for step in net.guard.steps[begin:]][-2:], [FLAG_CIRCUIT, 0])


def test_relay_that_meddles_resets_both_ends(net):
    ktap.defer(setattr, net.guard.switch, "tamper", untouched)
    for direction in FORWARD, BACKWARD:
        for change in (lambda body: [flip(body, 1000)], lambda _: [], lambda body: [body, body]):
            plan = []
            net.guard.switch.tamper = lambda way, body, plan=plan: (
                plan.pop()[1](body) if plan and plan[0][0] == way else [body])
            ends = through_guard(net, "relay1")
            sender, receiver = ends if direction == FORWARD else ends[::-1]
            plan.append((direction, change))
            sender.sendall(data := os.urandom(DATA_SIZE))
            # The reset may come first.
            with suppress(OSError):
                sender.shutdown(socket.SHUT_WR)
            got = b""
            with raises(errno.ECONNRESET):
                while piece := receiver.recv(1 << 16):
                    got += piece
            equal(got, data if len(change(data + data)) == 2 else b"")
            with raises(errno.ECONNRESET):
                sender.recv(1)


ktap.main()
