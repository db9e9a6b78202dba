#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""How a stream ends: shutdown, close, linger and resets, with TCP as the oracle."""

import contextlib
import errno
import os
import select
import signal
import socket
import termios
import time
from socket import MSG_WAITALL, SHUT_RD, SHUT_RDWR, SHUT_WR

from hornet import Reason
from lib import ktap, oracle
from lib.ktap import equal, raises
from lib.oracle import (
    ERR,
    HUP,
    IN,
    OUT,
    RDHUP,
    Call,
    abort,
    arrived,
    blocked,
    carry,
    fill,
    hornet_only,
    ioctl,
    like_tcp,
    mask,
    option,
    over,
    read_all,
    set_linger,
)
from lib.traffic import fails

ENDED = IN | OUT | RDHUP | HUP

ktap.fixture(oracle.net)


def raises_sigpipe(sock, flags=0):
    """Whether a write, which must give EPIPE, also raises the signal."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    try:
        with raises(errno.EPIPE):
            sock.send(b"x", flags)
        return signal.sigtimedwait([signal.SIGPIPE], 0) is not None
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPIPE])


def write_for_ever(sock):
    while True:
        sock.sendall(bytes(1 << 16))


@like_tcp
def half_close(way):
    for first, second in (way.pair(), way.pair()[::-1]):
        first.send(b"question")
        first.shutdown(SHUT_WR)
        equal((mask(first), mask(second, RDHUP)), (OUT, IN | OUT | RDHUP))
        equal((read_all(second), second.recv(1), mask(second)), (b"question", b"", IN | OUT | RDHUP))
        equal((raises_sigpipe(first), raises_sigpipe(first, socket.MSG_NOSIGNAL)), (True, False))
        first.shutdown(SHUT_WR)
        carry(second, first, 20000)
        second.send(b"answer")
        second.shutdown(SHUT_WR)
        equal((mask(first, RDHUP), mask(second)), (ENDED, ENDED))
        equal((read_all(first), option(first, socket.SO_ERROR), option(second, socket.SO_ERROR)), (b"answer", 0, 0))


@like_tcp
def shutdown_for_reading(way):
    client, server = way.pair()
    server.send(b"kept")
    arrived(client, 4)
    read = blocked(client.recv, 10, MSG_WAITALL)
    client.shutdown(SHUT_RD)
    equal((read.result(), client.recv(1), mask(client)), (b"kept", b"", IN | OUT | RDHUP))
    carry(client, server)
    equal(mask(server), OUT)


@like_tcp
def shutdown_of_both_sides(way):
    client, server = way.pair()
    with raises(errno.EINVAL):
        client.shutdown(3)
    reads = [blocked(client.recv, 1) for _ in range(2)]
    client.shutdown(SHUT_RDWR)
    equal(([read.result() for read in reads], mask(client), server.recv(1)), ([b"", b""], ENDED, b""))


@like_tcp
def shutdown_wakes_a_writer(way):
    client, server = way.pair(small=True)
    data = fill(client)
    write = blocked(write_for_ever, client)
    client.shutdown(SHUT_WR)
    with raises(errno.EPIPE):
        write.result()
    assert mask(client) & OUT and read_all(server).startswith(data)


@like_tcp
def close_delivers_what_was_written(way):
    for writer, reader in (way.pair(small=True), way.pair(small=True)[::-1]):
        data = fill(writer)
        writer.close()
        assert read_all(reader) == data
        equal((mask(reader), option(reader, socket.SO_ERROR)), (IN | OUT | RDHUP, 0))


@like_tcp
def writing_to_a_closed_peer(way):
    client, server = way.pair()
    server.send(b"bye")
    server.close()
    way.await_close(client)
    equal((read_all(client), client.send(b"x")), (b"bye", 1))
    equal(mask(client, HUP), ENDED | ERR)
    equal((raises_sigpipe(client), raises_sigpipe(client)), (True, True))
    equal((client.recv(1), mask(client)), (b"", ENDED))


@like_tcp
def close_with_unread_data_resets(way):
    client, server = way.pair()
    client.send(b"unread")
    arrived(server, 6)
    read = blocked(client.recv, 1)
    server.close()
    with raises(errno.ECONNRESET):
        read.result()
    assert raises_sigpipe(client)


@like_tcp
def linger_zero_resets(way):
    for first, second in (way.pair(), way.pair()[::-1]):
        epoll = ktap.use(select.epoll())
        epoll.register(second, select.EPOLLIN | select.EPOLLET)
        abort(first)
        equal(epoll.poll(ktap.PATIENCE), [(second.fileno(), IN | ERR | HUP)])
        equal(mask(second), ENDED | ERR)
        equal([option(second, socket.SO_ERROR) for _ in range(2)], [errno.ECONNRESET, 0])
        equal(mask(second), ENDED)
        with raises(errno.ENOTCONN):
            second.shutdown(SHUT_WR)


@like_tcp
def write_reports_a_reset_once(way):
    client, server = way.pair()
    abort(server)
    mask(client, HUP)
    with raises(errno.ECONNRESET):
        client.send(b"x")
    assert raises_sigpipe(client)


@like_tcp
def reset_wakes_a_writer(way):
    client, server = way.pair(small=True)
    fill(client)
    write = blocked(write_for_ever, client)
    server.close()
    with raises(errno.ECONNRESET):
        write.result()


@like_tcp
def data_comes_before_a_reset(way):
    client, server = way.pair()
    server.send(b"so far")
    abort(server)
    mask(client, HUP)
    equal((client.recv(2), client.recv(10, MSG_WAITALL)), (b"so", b" far"))
    with raises(errno.ECONNRESET):
        client.recv(1)


@like_tcp
def reset_does_not_overtake_the_end(way):
    for _ in range(5):
        for first, second in (way.pair(), way.pair()[::-1]):
            set_linger(first, 0)
            first.send(b"whole")
            first.shutdown(SHUT_WR)
            first.close()
            equal(read_all(second), b"whole")


@like_tcp
def an_end_that_waits_is_counted(way):
    client, server = way.pair(small=True)
    data = fill(client)

    def unsent_after(how):
        before = ioctl(client, termios.TIOCOUTQ)
        client.shutdown(how)
        return ioctl(client, termios.TIOCOUTQ) - before

    equal([unsent_after(how) for how in (SHUT_RD, SHUT_WR, SHUT_WR)], [0, 1, 0])
    equal(read_all(server), data)
    ktap.wait_for(lambda: not ioctl(client, termios.TIOCOUTQ), "the end to leave")


@like_tcp
def reset_after_the_end_takes_nothing_away(way):
    client, server = way.pair()
    server.send(b"whole")
    server.shutdown(SHUT_WR)
    mask(client, RDHUP)
    abort(server)
    # TCP hangs up at once. To a stream this is a close, which it takes a write to find.
    if not way.tcp:
        way.await_close(client)
        equal(client.send(b"x"), 1)
    mask(client, HUP)
    equal((read_all(client), raises_sigpipe(client)), (b"whole", True))


@like_tcp
def linger_waits_for_the_peer(way):
    client, server = way.pair(small=True)
    data = fill(client)
    set_linger(client, 1000)
    close = blocked(client.close)
    assert read_all(server) == data
    close.result()

    # The peer's kernel is enough.
    client, server = way.pair()
    client.send(b"unread")
    set_linger(client, 1000)
    Call(client.close).result()
    equal(server.recv(10, socket.MSG_DONTWAIT), b"unread")


@over("tcp", "relays")
def linger_runs_out(way):
    client, server = way.pair(small=True)
    data = fill(client)
    set_linger(client, 1)
    started = time.monotonic()
    client.close()
    assert time.monotonic() - started > 0.9 and read_all(server) == data


@like_tcp
def signal_ends_lingering(way):
    client, server = way.pair(small=True)
    data = fill(client)
    set_linger(client, 1000)
    ktap.defer(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, lambda *_: None))
    close = blocked(client.close)
    signal.pthread_kill(close.thread.ident, signal.SIGUSR1)
    close.result()
    assert read_all(server) == data


@like_tcp
def close_under_a_reader(way):
    """A call that is under way keeps the socket open."""
    client, server = way.pair()
    read = blocked(client.recv, 10)
    client.close()
    read.asleep()
    equal(mask(server), OUT)
    server.send(b"late")
    equal((read.result(), server.recv(1)), (b"late", b""))


@like_tcp
def fork(way):
    listener = way.listener()
    client = way.connected(listener)
    if not (child := os.fork()):
        try:
            server, _ = listener.accept()
            server.sendall(server.recv(10).upper())
            signal.pause()
        finally:
            os._exit(1)
    try:
        # The child has a copy, so this ends nothing.
        client.dup().close()
        client.send(b"child")
        equal(client.recv(10), b"CHILD")
        listener.close()
        equal(mask(client), OUT)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    equal(client.recv(1), b"")


@like_tcp
def process_ends(way):
    """It does not linger, but a linger of zero still resets."""
    (client, server), (other_client, other_server) = way.pair(small=True), way.pair()
    data = fill(client)
    if not (child := os.fork()):
        signal.pause()
    for sock, seconds in ((client, 1000), (other_client, 0)):
        set_linger(sock, seconds)
        sock.close()
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    assert read_all(server) == data
    with raises(errno.ECONNRESET):
        other_server.recv(1)


@like_tcp
def everything_at_once(way):
    """Readers, writers and closers race. Every call must return, and only with an error that TCP would give."""

    def run(function, *arguments):
        try:
            function(*arguments)
        except OSError as error:
            assert error.errno in (errno.EPIPE, errno.ECONNRESET, errno.ENOTCONN), error

    def with_copy(function, sock):
        def work(copy):
            with copy:
                run(function, copy)

        return Call(work, sock.dup())

    for number in range(8):
        ends = way.pair(small=True)
        calls = [with_copy(function, sock) for sock in ends for function in (read_all, write_for_ever)]
        if number & 1:
            set_linger(ends[0], 0)
        calls += [Call(run, sock.shutdown, SHUT_RDWR if number & 2 else SHUT_WR) for sock in ends[: 1 + (number < 4)]]
        for call in calls[4:]:
            call.result()
        ends[0].close()
        with contextlib.suppress(OSError):
            ends[1].shutdown(SHUT_WR)
        ends[1].close()
        for call in calls:
            call.result()


@like_tcp
def name_of_a_lost_peer(way):
    """TCP forgets it, and a stream does not."""
    client, server = way.pair()
    peer = server.getpeername()
    abort(client)
    mask(server, HUP)
    with raises(errno.ENOTCONN) if way.tcp else contextlib.nullcontext():
        equal(server.getpeername(), peer)


@like_tcp
def data_after_a_full_shutdown(way):
    """TCP answers it with a reset. A stream keeps it until it is closed."""
    client, server = way.pair()
    client.shutdown(SHUT_RDWR)
    equal((server.recv(1), server.send(b"late")), (b"", 4))
    if not way.tcp:
        equal(ktap.wait_for(lambda: client.recv(10), "the data"), b"late")
        equal(mask(server), IN | OUT | RDHUP)
    else:
        equal(mask(server, HUP), ENDED | ERR)


# TCP reports a reset once, and then an end of file. That is the one thing that a stream must never do.


@over("tcp")
def reset_looks_like_the_end(way):
    client, server = way.pair()
    abort(server)
    with raises(errno.ECONNRESET):
        client.recv(1)
    equal(client.recv(1), b"")


@hornet_only
def reset_never_looks_like_the_end(way):
    out, into = os.pipe()
    for descriptor in (out, into):
        ktap.defer(os.close, descriptor)
    for take_error in (
        lambda sock: sock.recv(1),
        lambda sock: sock.send(b"x"),
        lambda sock: sock.check_error(),
    ):
        client, server = way.pair()
        abort(server)
        mask(client, HUP)
        with fails(errno.ECONNRESET, Reason.RESET):
            take_error(client)
        for flags in (0, socket.MSG_PEEK, MSG_WAITALL, socket.MSG_DONTWAIT):
            with fails(errno.ECONNRESET, Reason.RESET):
                client.recv(1, flags)
        with raises(errno.ECONNRESET):
            os.splice(client.fileno(), into, 1)


ktap.main(timeout=120)
