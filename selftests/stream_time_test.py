#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What time and failures do to a stream socket: keepalive, the renewal of keys, and a stopped node."""

import errno
import select
import socket
import time
from socket import SOL_SOCKET

from hornet import Reason
from lab.topologies import small
from lib import ktap
from lib.ageing import outlive
from lib.ktap import equal, raises
from lib.oracle import (
    ERR,
    HUP,
    KEEPALIVE,
    Call,
    Way,
    accepted,
    blocked,
    carry,
    fill,
    keep_alive,
    mask,
    option,
    read_all,
)
from lib.traffic import ask, fails


def routed_tcp(net):
    """TCP between the same two hosts."""
    way = Way(net, "tcp")
    way.near, way.host = net["client"], net["server"].ipv4
    return way


def drop_all(net, name):
    net.router.nft(f"""table inet dead {{ chain forward {{
        type filter hook forward priority 0; iifname {name} drop; oifname {name} drop
    }}; }}""")


def test_keepalive():
    """Two networks run side by side, so that the dead server's streams are the clock for the live one's."""
    live, dead = small(), small()
    survivors, checks = [], []
    for way in (routed_tcp(live), Way(live, "relays"), Way(live, "own")):
        idle, half, unread, both, slow = (way.pair(small=True) for _ in range(5))
        half[0].shutdown(socket.SHUT_WR)
        waiting = [(reader, fill(writer)) for writer, reader in (unread, both, both[::-1], slow)]
        # It has not even been accepted.
        queued = way.connected(way.listener())
        fill(queued)
        survivors += [*idle, *half, *unread, *both, *slow, queued]
        checks.append((idle, half, waiting))
    keep_alive(*survivors)

    victims, controls = [], []
    for way in (routed_tcp(dead), Way(dead, "relays")):
        victim, control = way.pair()[0], way.pair()[0]
        keep_alive(victim, control)
        control.setsockopt(SOL_SOCKET, socket.SO_KEEPALIVE, 0)
        victims.append(victim)
        controls.append(control)
    reads = [blocked(victim.recv, 1) for victim in victims]
    drop_all(dead, "server")

    # The slow readers take less in all that time than a buffer holds.
    until = time.monotonic() + sum(KEEPALIVE.values())

    def sip():
        for _, _, waiting in checks:
            reader, data = waiting.pop()
            equal(reader.recv(300, socket.MSG_WAITALL), data[:300])
            waiting.append((reader, data[300:]))
        return all(read.done() for read in reads) and time.monotonic() > until

    ktap.wait_for(sip, "keepalive to give up")
    with raises(errno.ETIMEDOUT):
        reads[0].result()
    for read in (reads[1].result, lambda: victims[1].recv(1)):
        with fails(errno.ETIMEDOUT, Reason.KEEPALIVE):
            read()
    for victim in victims:
        with raises(errno.EPIPE):
            victim.send(b"x")

    equal([mask(sock) & (ERR | HUP) for sock in controls + survivors], [0] * len(controls + survivors))
    for idle, half, waiting in checks:
        carry(*idle)
        carry(*half[::-1])
        for reader, data in waiting:
            assert reader.recv(len(data), socket.MSG_WAITALL) == data


def test_stream_outlives_its_keys():
    outlive(small(), steps=3)


def test_stopping_the_nodes():
    net = small()
    way = Way(net, "relays")
    listener, (client, server), (writer, reader) = way.listener(), way.pair(), way.pair(small=True)
    address, fresh = listener.getsockname(), way.socket()
    server.send(b"kept")
    fill(writer)
    mask(client, select.POLLIN)
    way.near.stop()
    calls = [blocked(way.socket().connect, address), blocked(writer.recv, 1), blocked(writer.sendall, bytes(1 << 24))]
    ask(way.near, "node-del")
    for call in (calls[0].result, calls[1].result, lambda: fresh.connect(address)):
        with fails(errno.ENETDOWN, Reason.NO_NODE):
            call()
    # The reader may have taken the error first.
    with raises(OSError):
        calls[2].result()
    equal(client.recv(10), b"kept")
    for _ in range(2):
        with fails(errno.ENETDOWN, Reason.NO_NODE):
            client.recv(1)
    with fails(errno.ECONNRESET, Reason.RESET):
        Call(server.recv, 1).result()
    with fails(errno.ECONNRESET, Reason.RESET):
        Call(read_all, reader).result()

    accept = blocked(listener.accept)
    way.far.stop()
    way.far.cli("stop")
    assert mask(listener) & ERR
    equal(option(listener, socket.SO_ERROR), errno.ENETDOWN)
    net.start()
    for call in (accept.result, listener.accept, listener.listen):
        with fails(errno.ENETDOWN, Reason.NO_NODE):
            call()
    way = Way(net, "own")
    successor = way.socket()
    successor.bind(address)
    successor.listen()
    carry(way.connected(successor), accepted(successor))


ktap.main()
