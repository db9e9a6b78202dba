#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What each end of a stream makes of the bodies that reach it. A stream cut short never looks like one that ended."""

import errno
import os
import select
import socket

import hornet
from lab import bare, far_end
from lab.bare import flip
from lab.sides import counting, start
from lib import ktap
from lib.ktap import equal, raises
from model.layers import DATA_SIZE
from model.layers import BodyType as Type

ktap.fixture(bare.net)


def both_ends(net):
    """The node, and two makers of streams: one with the node as their destination, and one as their source."""
    node, a, b = start(net)
    listener = far_end.listen(node)
    return node, (lambda: far_end.incoming(a, listener), far_end.Dialer(b).connect)


def check_reset(sock, reason, before=b"sound"):
    got = b""
    with raises(errno.ECONNRESET):
        while piece := sock.recv(1 << 16):
            got += piece
    equal(got, before)
    for _ in range(2):
        with raises(errno.ECONNRESET):
            sock.recv(1)
    equal(sock.getsockopt(hornet.SOL_HORNET, hornet.HORNET_REASON), reason)


def check_refused(net, counter, *spoilers):
    """Each spoiler makes bodies, which follow a sound one. They must reset the stream, though a proper end follows."""
    node, makers = both_ends(net)
    for make in makers:
        for spoil in spoilers:
            sock, far = make()
            with counting(node, **{counter: 1}):
                far.leg.send(far.make(Type.STREAM, b"sound"), *spoil(far), far.make(Type.END))
                check_reset(sock, hornet.Reason.DAMAGED)
            equal(far.leg.rest(), [])


def altered(kind=Type.STREAM, data=b"x", **fields):
    def spoil(far):
        body = far.end.body(kind, data)
        for name, value in fields.items():
            setattr(body, name, value)
        return [far.seal(body)]

    return spoil


def test_streams_match_the_model(net):
    node, makers = both_ends(net)
    for make in makers:
        sock, far = make()
        with counting(node):
            for size in (1, DATA_SIZE - 1, DATA_SIZE):
                far.send(Type.PADDING, os.urandom(size))
                far.send(Type.STREAM, data := os.urandom(size))
                equal(sock.recv(1 << 16), data)
            far.send(Type.END)
            equal(sock.recv(1), b"")

            sock.sendall(data := os.urandom(20 * DATA_SIZE + 1))
            sock.shutdown(socket.SHUT_WR)
            equal(b"".join(piece for kind, piece in iter(far.receive, (Type.END, b"")) if kind != Type.PONG), data)
            far.leg.close()
            equal(sock.recv(1), b"")


def test_close_sends_the_end_and_then_closes_in_order(net):
    for make in both_ends(net)[1]:
        sock, far = make()
        sock.sendall(b"last")
        sock.close()
        equal(list(map(far.open, far.leg.rest())), [(Type.STREAM, b"last"), (Type.END, b"")])
        assert not far.leg.aborted


def test_ping_is_answered(net):
    for make in both_ends(net)[1]:
        _, far = make()
        for kind in Type.BUSY, Type.END:
            far.send(kind)
            far.send(Type.PONG, far.end.received.to_bytes(8))
            far.send(Type.PING)
            equal(far.receive(), (Type.PONG, far.end.sent.to_bytes(8)))


def test_data_is_answered_without_a_ping(net):
    """However little comes, and though nothing follows it: a ping could be stuck behind it."""
    ends = [make() for make in both_ends(net)[1]]
    for _ in range(2):
        for _, far in ends:
            far.send(Type.STREAM, b"x")
        for _, far in ends:
            equal(far.receive(), (Type.PONG, far.end.sent.to_bytes(8)))


def test_damaged_bodies(net):
    check_refused(net, "damaged", *(lambda far, at=at: [flip(far.make(Type.STREAM, b"x"), at)] for at in (0, 40, 1023)))


def test_bodies_dropped_repeated_or_reordered(net):
    """By a relay: the layers' counts no longer agree."""
    check_refused(
        net, "damaged", lambda far: [far.make(Type.STREAM, b"x"), far.make(Type.STREAM, b"y")][1:],
        lambda far: [far.make(Type.PADDING)] * 2,
        lambda far: [far.make(Type.STREAM, b"x"), far.make(Type.STREAM, b"y")][::-1],
    )


def test_rule_7_seq_is_consecutive(net):
    """By whoever could put the layers right again."""

    def shifted(step):
        def spoil(far):
            far.end.sent += step
            return [far.make(Type.STREAM, b"x")]

        return spoil

    check_refused(net, "body", shifted(1), shifted(-1), shifted(1 << 32))


def test_bad_heads(net):
    check_refused(
        net, "body", altered(flags=1), altered(frag_index=1), altered(frag_count=1), altered(len=0), altered(len=993),
        altered(Type.PADDING, len=993), altered(Type.ACCEPT, b""), altered(Type.END), altered(Type.PING),
        altered(Type.BUSY), altered(Type.PONG, bytes(7)), altered(0), altered(12), altered(Type.DATA),
        altered(Type.PATH, bytes(336)), altered(Type.ACK, bytes(4)), altered(Type.CLOSE, bytes(8)),
    )


def test_nothing_follows_the_end(net):
    """What was read is whole, so its end stands. The rest of the stream is reset."""
    node, makers = both_ends(net)
    for make in makers:
        for kind, data in (Type.STREAM, b"more"), (Type.END, b""):
            sock, far = make()
            with counting(node, body=1):
                far.leg.send(far.make(Type.STREAM, b"sound"), far.make(Type.END), far.make(kind, data))
                equal(far.leg.rest(), [])
            equal((sock.recv(100), sock.recv(100)), (b"sound", b""))
            with raises(errno.EPIPE):
                sock.send(b"x", socket.MSG_NOSIGNAL)


def test_rule_12_close_is_not_the_end(net):
    for make in both_ends(net)[1]:
        for cut in (lambda leg: leg.close(), lambda leg: leg.abort(), lambda leg: leg.wire.hang_up()):
            sock, far = make()
            far.send(Type.STREAM, b"sound")
            assert select.select([sock], [], [], ktap.PATIENCE)[0]
            cut(far.leg)
            check_reset(sock, hornet.Reason.RESET)


def test_source_waits_for_accept(net):
    node, a, _ = start(net)
    dialer = far_end.Dialer(a)
    for kind, data in (Type.STREAM, b"x"), (Type.PADDING, b""), (Type.END, b""), (Type.ACCEPT, b"x"):
        sock, far = dialer.start()
        with counting(node, body=1):
            far.send(kind, data)
            equal(far.leg.rest(), [])
        with raises(errno.ENOTCONN):
            sock.getpeername()
        sock.close()


ktap.main()
