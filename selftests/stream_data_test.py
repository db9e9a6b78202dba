#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Reading and writing on a stream socket, with TCP as the oracle."""

import ctypes
import errno
import fcntl
import mmap
import os
import re
import select
import signal
import socket
import termios
import time
from socket import IPPROTO_TCP, MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL, SOL_SOCKET

from hornet._native import check, libc
from lib import ktap, oracle
from lib.ktap import equal, raises
from lib.oracle import (
    IN,
    OUT,
    Call,
    arrived,
    blocked,
    carry,
    fill,
    hornet_only,
    ioctl,
    like_tcp,
    mask,
    option,
    read_all,
    set_timeout,
    system_call,
)
from lib.traffic import events

CELL_DATA = 992
PAGE = mmap.PAGESIZE

ktap.fixture(oracle.net)


def send_and_end(sock, data):
    sock.sendall(data)
    sock.shutdown(socket.SHUT_WR)


def catch_signal(restart):
    ktap.defer(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, lambda *_: None))
    signal.siginterrupt(signal.SIGUSR1, not restart)


def poke(call):
    signal.pthread_kill(call.thread.ident, signal.SIGUSR1)
    return call


@like_tcp
def sizes(way):
    client, server = way.pair()
    equal((client.send(b""), system_call("read", server, None, 0)), (0, 0))
    for size in (1, CELL_DATA - 1, CELL_DATA, CELL_DATA + 1, 2 * CELL_DATA, PAGE, 20000):
        carry(client, server, size)
        carry(server, client, size)
    equal((mask(client), mask(server)), (OUT, OUT))


@like_tcp
def both_directions_at_once(way):
    ends, data = way.pair(small=True), [os.urandom(1 << 20) for _ in range(2)]
    writes = [Call(send_and_end, *each) for each in zip(ends, data, strict=True)]
    reads = [Call(read_all, sock) for sock in reversed(ends)]
    assert [call.result() for call in reads + writes] == [*data, None, None]


@like_tcp
def writes_have_no_boundaries(way):
    client, server = way.pair()
    data = os.urandom(3000)
    for at in range(0, 1000, 10):
        os.write(client.fileno(), data[at : at + 10])
    equal(os.writev(client.fileno(), [data[1000:1001], b"", data[1001:]]), 2000)
    arrived(server, len(data))
    parts = [bytearray(991), bytearray(0), bytearray(2), bytearray(1007)]
    equal((server.recv(1), os.readv(server.fileno(), parts), b"".join(parts)), (data[:1], 2000, data[1:2001]))
    equal(server.recvmsg(5000, 64), (data[2001:], [], 0, None))


@like_tcp
def address_of_a_write_is_ignored(way):
    client, server = way.pair()
    client.sendto(b"x", (way.host, 9))
    equal(server.recvfrom(10), (b"x", None))


@like_tcp
def peek_trunc_and_fionread(way):
    client, server = way.pair()
    data, buffer = os.urandom(2500), bytearray(1500)
    client.sendall(data)
    arrived(server, len(data))
    equal((server.recv(10, MSG_PEEK), ioctl(server, termios.FIONREAD)), (data[:10], 2500))
    equal((server.recv_into(buffer, 0, socket.MSG_TRUNC), buffer), (1500, bytes(1500)))
    equal((server.recv(5000, MSG_PEEK), ioctl(server, termios.FIONREAD)), (data[1500:], 1000))
    client.shutdown(socket.SHUT_WR)
    mask(server, select.POLLRDHUP)
    equal((ioctl(server, termios.FIONREAD), server.recv(5000, MSG_PEEK | MSG_WAITALL)), (1000, data[1500:]))
    equal((server.recv(5000), ioctl(server, termios.FIONREAD), server.recv(1, MSG_PEEK)), (data[1500:], 0, b""))


@like_tcp
def waitall(way):
    client, server = way.pair(small=True)
    data = os.urandom(400000)
    read = blocked(server.recv, len(data), MSG_WAITALL)
    client.sendall(data[:-1])
    read.asleep()
    client.sendall(data[-1:] + b"more")
    assert read.result() == data
    equal(server.recv(10, MSG_WAITALL | MSG_DONTWAIT | MSG_PEEK), b"more")
    read = blocked(server.recv, 10, MSG_WAITALL)
    client.close()
    equal(read.result(), b"more")


@like_tcp
def reads_that_do_not_wait(way):
    client, server = way.pair()
    with raises(errno.EAGAIN):
        server.recv(1, MSG_DONTWAIT)
    set_timeout(server, socket.SO_RCVTIMEO, 0.03)
    with raises(errno.EAGAIN):
        server.recv(1)
    client.send(b"half")
    mask(server, IN)
    equal(server.recv(8, MSG_WAITALL), b"half")
    set_timeout(server, socket.SO_RCVTIMEO, 0)
    server.setblocking(False)
    with raises(errno.EAGAIN):
        server.recv(1)


@like_tcp
def low_water_mark(way):
    client, server = way.pair()
    server.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 10)
    client.send(b"12345")
    ktap.wait_for(lambda: ioctl(server, termios.FIONREAD) == 5, "the data")
    equal(mask(server), OUT)
    wait = blocked(events, server)
    client.send(b"67890")
    equal((wait.result(), server.recv(20)), (IN, b"1234567890"))
    read = blocked(server.recv, 20)
    client.send(b"abc")
    read.asleep()
    client.close()
    equal(read.result(), b"abc")


@like_tcp
def low_water_mark_above_the_buffer(way):
    client, server = way.pair(small=True)
    server.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 1 << 20)
    write = Call(send_and_end, client, bytes(1 << 21))
    # Once only: TCP is readable while its window is shut, and may open it again without a read.
    equal(events(server, IN), IN)
    server.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 1)
    equal((len(read_all(server)), write.result()), (1 << 21, None))


@like_tcp
def reader_holds_the_writer_back(way):
    client, server = way.pair(small=True)
    data = fill(client)
    epoll = ktap.use(select.epoll())
    epoll.register(client, select.EPOLLOUT | select.EPOLLET)
    # On a slow machine, the path may not have been quite full.
    while epoll.poll(0) or mask(client):
        data += data[: client.send(data, MSG_DONTWAIT)]
    assert 0 < ioctl(client, termios.TIOCOUTQ) <= len(data)
    # The other direction is not held up.
    carry(server, client)
    assert server.recv(len(data), MSG_WAITALL) == data
    equal(epoll.poll(ktap.PATIENCE), [(client.fileno(), select.EPOLLOUT)])
    ktap.wait_for(lambda: ioctl(client, termios.TIOCOUTQ) == 0, "the send queue to empty")


@like_tcp
def write_ends_early(way):
    """A timeout or a signal gives a short count, or an error if nothing was written."""
    client, server = way.pair(small=True)
    catch_signal(restart=False)
    data = bytes(32 << 20)
    write = blocked(system_call, "write", client, data, len(data))
    mask(server, IN)
    total = poke(write).result()
    assert 0 < total < len(data), total
    set_timeout(client, socket.SO_SNDTIMEO, 0.03)
    with raises(errno.EAGAIN):
        while total < len(data):
            total += client.send(data)
    set_timeout(client, socket.SO_SNDTIMEO, 0)
    with raises(errno.EINTR):
        while total < len(data):
            total += poke(blocked(system_call, "write", client, data, len(data))).result()
    client.shutdown(socket.SHUT_WR)
    equal(len(read_all(server)), total)


@like_tcp
def signal_ends_a_read(way):
    client, server = way.pair()
    buffer = ctypes.create_string_buffer(10)
    catch_signal(restart=False)
    with raises(errno.EINTR):
        poke(blocked(system_call, "read", server, buffer, 10)).result()
    client.send(b"half")
    mask(server, IN)
    equal(poke(blocked(system_call, "recv", server, buffer, 10, MSG_WAITALL)).result(), 4)

    catch_signal(restart=True)
    read = poke(blocked(system_call, "read", server, buffer, 10)).asleep()
    client.send(b"x")
    equal(read.result(), 1)
    # A call with a timeout is never restarted.
    set_timeout(server, socket.SO_RCVTIMEO, ktap.PATIENCE)
    with raises(errno.EINTR):
        poke(blocked(system_call, "read", server, buffer, 10)).result()


@like_tcp
def bad_buffers(way):
    client, server = way.pair()
    with raises(errno.EFAULT):
        system_call("write", client, 8, 2000)
    client.send(b"intact")
    mask(server, IN)
    with raises(errno.EFAULT):
        system_call("read", server, 8, 6)
    equal(server.recv(10), b"intact")
    for call, size in (("setsockopt", 4), ("getsockopt", ctypes.byref(ctypes.c_int(4)))):
        with raises(errno.EFAULT):
            system_call(call, client, IPPROTO_TCP, socket.TCP_NODELAY, 8, size)
    with raises(errno.EFAULT):
        system_call("ioctl", client, termios.FIONREAD, 8)


@like_tcp
def buffers_that_end_too_soon(way):
    """A call may fail or fall short, but what it reports is what it did."""
    client, server = way.pair()
    memory, data = mmap.mmap(-1, 3 * PAGE), os.urandom(3 * PAGE)
    memory.write(data)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    check(libc.mprotect(ctypes.c_void_p(start + 2 * PAGE), ctypes.c_size_t(PAGE), 0))

    def attempt(call, sock):
        try:
            return system_call(call, sock, start, 3 * PAGE)
        except OSError as error:
            equal(error.errno, errno.EFAULT)
            return 0

    expected = data[: attempt("write", client)] + data[::-1]
    send_and_end(client, data[::-1])
    arrived(server, len(expected))
    size = attempt("read", server)
    assert size <= 2 * PAGE and memory[:size] + read_all(server) == expected


@like_tcp
def sendfile(way):
    client, server = way.pair(small=True)
    data, file = os.urandom(300000), os.memfd_create("data")
    ktap.defer(os.close, file)
    os.write(file, data)
    read, at = Call(read_all, server), 1234
    client.send(b"head")
    while size := os.sendfile(client.fileno(), file, at, 1 << 20):
        at += size
    client.shutdown(socket.SHUT_WR)
    assert read.result() == b"head" + data[1234:]
    equal(os.sendfile(server.fileno(), file, len(data) - 10, 1 << 20), 10)
    equal(client.recv(10, MSG_WAITALL), data[-10:])
    with raises(errno.EPIPE):
        os.sendfile(client.fileno(), file, 0, 10)


@like_tcp
def sendfile_past_the_end(way):
    """The call has promised more data, but what it sent is not held back for that."""
    if [int(part) for part in re.findall(r"\d+", os.uname().release)] < [6, 5]:
        ktap.skip("before Linux 6.5, a socket is not told that the file has ended")
    client, server = way.pair()
    client.setsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 1)
    file = os.memfd_create("data")
    ktap.defer(os.close, file)
    os.write(file, b"tail")

    def was_not_held():
        started = time.monotonic()
        equal(os.sendfile(client.fileno(), file, 0, 1 << 20), 4)
        equal(server.recv(4, MSG_WAITALL), b"tail")
        return time.monotonic() - started < 0.15

    ktap.wait_for(was_not_held, "a tail that is not corked")


@like_tcp
def splice(way):
    client, server = way.pair()
    data, (out, into) = os.urandom(20000), os.pipe()
    for descriptor in (out, into):
        ktap.defer(os.close, descriptor)
    os.write(into, data)
    equal(os.splice(out, client.fileno(), len(data)), len(data))
    client.shutdown(socket.SHUT_WR)
    received = b""
    while size := os.splice(server.fileno(), into, 8192):
        received += os.read(out, size)
    assert received == data
    client.setblocking(False)
    with raises(errno.EAGAIN):
        os.splice(client.fileno(), into, 10)


@like_tcp
def cork_and_more(way):
    client, server = way.pair()
    client.setsockopt(IPPROTO_TCP, socket.TCP_CORK, 1)
    client.send(b"held")
    client.setsockopt(IPPROTO_TCP, socket.TCP_CORK, 0)
    equal(server.recv(10), b"held")
    client.send(b"one ", socket.MSG_MORE)
    client.send(b"two")
    equal(server.recv(7, MSG_WAITALL), b"one two")
    # Each holds data for 200 ms, and not past the end.
    started = time.monotonic()
    client.setsockopt(IPPROTO_TCP, socket.TCP_CORK, 1)
    client.send(b"late")
    server.send(b"also", socket.MSG_MORE)
    assert select.select([client, server], [], [])[0] and time.monotonic() - started > 0.15
    equal((server.recv(10), client.recv(10)), (b"late", b"also"))
    client.send(b"last")
    client.close()
    equal(read_all(server), b"last")


@like_tcp
def tcp_options(way):
    for sock in (way.socket(), way.pair()[0]):
        for name, default, good, bad in (
            (socket.TCP_NODELAY, 0, (1, 0), ()),
            (socket.TCP_CORK, 0, (1, 0), ()),
            (socket.TCP_KEEPIDLE, 7200, (1, 32767), (-1, 0, 32768)),
            (socket.TCP_KEEPINTVL, 75, (1, 32767), (-1, 0, 32768)),
            (socket.TCP_KEEPCNT, 9, (1, 127), (-1, 0, 128)),
        ):
            equal(option(sock, name, IPPROTO_TCP), default)
            for value in good:
                sock.setsockopt(IPPROTO_TCP, name, value)
                equal(option(sock, name, IPPROTO_TCP), value)
            for value in (*bad, b"\1"):
                with raises(errno.EINVAL):
                    sock.setsockopt(IPPROTO_TCP, name, value)
        sock.setsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 77)
        equal(option(sock, socket.TCP_NODELAY, IPPROTO_TCP), 1)
        equal(len(sock.getsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 1)), 1)
        with raises(errno.ENOPROTOOPT):
            sock.setsockopt(IPPROTO_TCP, 999, 1)
        with raises(errno.ENOPROTOOPT):
            sock.getsockopt(IPPROTO_TCP, 999)


@like_tcp
def each_write_is_an_edge(way):
    client, server = way.pair()
    epoll = ktap.use(select.epoll())
    epoll.register(server, select.EPOLLIN | select.EPOLLRDHUP | select.EPOLLET)
    for _ in range(3):
        equal(epoll.poll(0), [])
        client.send(b"x")
        equal(epoll.poll(ktap.PATIENCE), [(server.fileno(), select.EPOLLIN)])
    client.shutdown(socket.SHUT_WR)
    equal(epoll.poll(ktap.PATIENCE), [(server.fileno(), select.EPOLLIN | select.EPOLLRDHUP)])


@like_tcp
def edge_triggered_transfer(way):
    """Each end works until EAGAIN and then waits for an edge, so one that is lost stops it."""
    client, server = way.pair(small=True)
    data, sent, received = os.urandom(1 << 20), 0, bytearray()
    epoll = ktap.use(select.epoll())
    epoll.register(client, select.EPOLLOUT | select.EPOLLET)
    epoll.register(server, select.EPOLLIN | select.EPOLLET)
    while len(received) < len(data):
        [(descriptor, _)] = epoll.poll(ktap.PATIENCE, 1)
        try:
            while descriptor == server.fileno():
                received += server.recv(7001, MSG_DONTWAIT)
            while sent < len(data):
                sent += client.send(data[sent : sent + 9001], MSG_DONTWAIT)
        except BlockingIOError:
            pass
    assert received == data


@like_tcp
def sigio(way):
    client, server = way.pair(small=True)
    caught = []
    ktap.defer(signal.signal, signal.SIGIO, signal.signal(signal.SIGIO, lambda *_: caught.append(True)))
    ktap.defer(server.close)
    fcntl.fcntl(server, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(server, fcntl.F_SETFL, os.O_ASYNC)

    def expect(what, cause, *arguments):
        caught.clear()
        cause(*arguments)
        ktap.wait_for(lambda: caught, f"SIGIO for {what}")

    def drain(written):
        """The signal follows only a write that failed, and room may have come since the last."""
        try:
            while True:
                written += server.send(bytes(1000), socket.MSG_DONTWAIT)
        except BlockingIOError:
            client.recv(written, MSG_WAITALL)

    expect("data", client.send, b"x")
    expect("room", drain, len(fill(server)))
    expect("the end", client.shutdown, socket.SHUT_WR)


@like_tcp
def many_writers_and_readers(way):
    client, server = way.pair(small=True)
    share = 150000

    def write(value):
        for _ in range(share // 3000):
            client.sendall(bytes([value]) * 3000)

    reads = [Call(read_all, server) for _ in range(3)]
    for call in [Call(write, value) for value in range(4)]:
        call.result()
    client.shutdown(socket.SHUT_WR)
    received = b"".join(call.result() for call in reads)
    equal((len(received), [received.count(value) for value in range(4)]), (4 * share, [share] * 4))


@hornet_only
def no_options_of_tcp_itself(way):
    sock = way.pair()[0]
    for name in ("TCP_INFO", "TCP_MAXSEG", "TCP_QUICKACK", "TCP_USER_TIMEOUT", "TCP_DEFER_ACCEPT", "IP_TOS"):
        level = IPPROTO_TCP if name.startswith("TCP") else socket.IPPROTO_IP
        with raises(errno.ENOPROTOOPT):
            sock.setsockopt(level, getattr(socket, name), 1)
        with raises(errno.ENOPROTOOPT):
            sock.getsockopt(level, getattr(socket, name))


@hornet_only
def no_urgent_data(way):
    client, server = way.pair()
    with raises(errno.EOPNOTSUPP):
        client.send(b"x", socket.MSG_OOB)
    client.send(b"y")
    mask(server, IN)
    with raises(errno.EINVAL):
        server.recv(1, socket.MSG_OOB)
    equal(server.recv(10), b"y")


ktap.main(timeout=120)
