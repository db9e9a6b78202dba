#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Stream sockets until they are connected: bind, listen, connect and accept, with TCP as the oracle."""

import ctypes
import errno
import fcntl
import os
import resource
import select
import signal
import socket
import struct
import termios
from socket import IPPROTO_TCP, SOL_SOCKET

import hornet
from hornet import Reason
from lib import ktap
from lib.ktap import equal, raises
from lib.oracle import (
    ERR,
    HUP,
    IN,
    OUT,
    RDHUP,
    Way,
    abort,
    accepted,
    blocked,
    carry,
    hornet_only,
    ioctl,
    like_tcp,
    mask,
    network,
    option,
    over,
    set_timeout,
    system_call,
)
from lib.traffic import connected, exchange, fails, paused, serving, user

FRIEND, STRANGER = 4001, 4003
NOBODY = hornet.format_identity(bytes(range(32)))


@ktap.fixture
def net():
    with network() as lab:
        lab["server"].configure("server", users=f"0 {FRIEND}")
        lab.start()
        yield lab


def raw_address(way, address):
    if way.tcp:
        return struct.pack("H", socket.AF_INET) + struct.pack("!H4s8x", address[1], socket.inet_aton(address[0]))
    return hornet.pack_address(address, hornet.family())


def raw_connect(way, sock, listener):
    raw = raw_address(way, listener.getsockname())
    return system_call("connect", sock, raw, len(raw))


def interrupt(call):
    ktap.defer(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, lambda *_: None))
    signal.pthread_kill(call.thread.ident, signal.SIGUSR1)
    with raises(errno.EINTR):
        call.result()


@like_tcp
def new_socket(way):
    sock = way.socket()
    equal([option(sock, name) for name in (socket.SO_TYPE, socket.SO_ACCEPTCONN, socket.SO_ERROR)], [1, 0, 0])
    equal((mask(sock), ioctl(sock, termios.FIONREAD), ioctl(sock, termios.TIOCOUTQ)), (OUT | HUP, 0, 0))
    for call in (sock.getpeername, lambda: sock.recv(1), lambda: sock.shutdown(socket.SHUT_RDWR)):
        with raises(errno.ENOTCONN):
            call()
    with raises(errno.EPIPE):
        sock.send(b"x")
    with raises(errno.EINVAL):
        sock.accept()


@like_tcp
def listening_socket(way):
    listener = way.listener()
    listener.listen(5)
    equal((option(listener, socket.SO_ACCEPTCONN), mask(listener)), (1, 0))
    for code, call in (
        (errno.ENOTCONN, listener.getpeername),
        (errno.ENOTCONN, lambda: listener.recv(1)),
        (errno.EPIPE, lambda: listener.send(b"x")),
        (errno.EISCONN, lambda: listener.connect(listener.getsockname())),
        (errno.EINVAL, lambda: listener.bind((way.host, 0))),
        (errno.EINVAL, lambda: ioctl(listener, termios.FIONREAD)),
    ):
        with raises(code):
            call()
    client = way.connected(listener)
    equal(mask(listener, IN), IN)
    carry(client, accepted(listener))
    equal(mask(listener), 0)


@like_tcp
def connected_socket(way):
    listener = way.listener()
    client = way.connected(listener)
    server, peer = listener.accept()
    ktap.use(server)
    equal((client.getpeername(), server.getsockname()), (listener.getsockname(),) * 2)
    equal(server.getpeername(), peer)
    for sock in (client, server):
        equal((mask(sock), option(sock, socket.SO_ACCEPTCONN)), (OUT, 0))
        with raises(errno.EISCONN):
            sock.connect(listener.getsockname())
        for call in (sock.listen, sock.accept, lambda sock=sock: sock.bind((way.host, 0))):
            with raises(errno.EINVAL):
                call()
    listener.close()
    carry(server, client)
    carry(client, server)


@like_tcp
def client_may_bind_and_write_before_accept(way):
    listener, client = way.listener(), way.socket()
    client.bind(("", 0))
    client.connect(listener.getsockname())
    client.sendall(b"early")
    client.close()
    server = accepted(listener)
    equal((server.recv(10, socket.MSG_WAITALL), server.recv(1)), (b"early", b""))


@like_tcp
def port_in_use(way):
    listener = way.listener()
    address = listener.getsockname()
    for reuse in (0, 1):
        rival = way.socket(far=True)
        rival.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, reuse)
        with raises(errno.EADDRINUSE):
            rival.bind(("", address[1]))
    listener.close()
    rival.bind(address)


@like_tcp
def server_restarts_under_its_connections(way):
    def serve(port):
        sock = way.socket(far=True)
        sock.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind((way.host, port))
        sock.listen()
        return sock

    first = serve(0)
    port, old = first.getsockname()[1], (way.connected(first), accepted(first))
    with raises(errno.EADDRINUSE):
        serve(port)
    first.close()
    second = serve(port)
    carry(way.connected(second), accepted(second))
    carry(*old)


@like_tcp
def listen_picks_a_port(way):
    listener, client = way.socket(far=True), way.socket()
    listener.listen()
    client.connect((way.host, listener.getsockname()[1]))
    carry(client, accepted(listener))


@like_tcp
def reuseport(way):
    """With 24 streams, one listener of two gets none once in 8 million runs."""
    listeners, port, chosen = [way.socket(far=True) for _ in range(2)], 0, set()
    for listener in listeners:
        listener.setsockopt(SOL_SOCKET, socket.SO_REUSEPORT, 1)
        listener.bind((way.host, port))
        listener.listen()
        port = listener.getsockname()[1]
    for _ in range(24):
        client = way.connected(listeners[0])
        [listener] = select.select(listeners, [], [], ktap.PATIENCE)[0]
        carry(client, accepted(listener))
        chosen.add(listener)
        if len(chosen) == 2:
            break
    equal(chosen, set(listeners))
    listeners[0].close()
    carry(way.connected(listeners[1]), accepted(listeners[1]))


@like_tcp
def refused_and_tried_again(way):
    far, client = way.bound(), way.socket()
    for _ in range(2):
        with raises(errno.ECONNREFUSED):
            client.connect(far.getsockname())
        equal(option(client, socket.SO_ERROR), 0)
    far.listen()
    client.connect(far.getsockname())
    server = accepted(far)
    carry(client, server)
    carry(server, client)


@like_tcp
def non_blocking_connect(way):
    listener, client = way.listener(), way.socket()
    client.setblocking(False)
    equal(client.connect_ex(listener.getsockname()), errno.EINPROGRESS)
    equal((mask(client, OUT), option(client, socket.SO_ERROR)), (OUT, 0))
    equal([client.connect_ex(listener.getsockname()) for _ in range(2)], [0, errno.EISCONN])
    carry(client, accepted(listener))


@like_tcp
def non_blocking_refusal(way):
    far = way.bound()
    client = way.connecting(far)
    equal(mask(client, OUT), IN | OUT | RDHUP | HUP | ERR)
    equal([option(client, socket.SO_ERROR) for _ in range(2)], [errno.ECONNREFUSED, 0])
    equal(mask(client), IN | OUT | RDHUP | HUP)
    with raises(errno.ENOTCONN):
        client.getpeername()
    for call, argument in (("connect", far.getsockname()), ("recv", 1), ("send", b"x")):
        client = way.connecting(far)
        mask(client, OUT)
        with raises(errno.ECONNREFUSED):
            getattr(client, call)(argument)


@like_tcp
def connect_waits_for_room_in_the_backlog(way):
    listener = way.full_listener()
    client = way.connecting(listener)
    epoll = ktap.use(select.epoll())
    epoll.register(client, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)
    equal(epoll.poll(0.1), [])
    equal((client.connect_ex(listener.getsockname()), option(client, socket.SO_ERROR)), (errno.EALREADY, 0))
    for code, call in (
        (errno.ENOTCONN, client.getpeername),
        (errno.EAGAIN, lambda: client.recv(1)),
        (errno.EAGAIN, lambda: client.send(b"x")),
        (errno.EINVAL, client.listen),
    ):
        with raises(code):
            call()
    client.setblocking(True)
    write = blocked(client.send, b"patient")
    servers = [accepted(listener) for _ in range(3)]
    equal((write.result(), servers[2].recv(10)), (7, b"patient"))
    equal(epoll.poll(ktap.PATIENCE), [(client.fileno(), select.EPOLLOUT)])


@like_tcp
def connect_goes_on_after_a_timeout_or_a_signal(way):
    listener, client = way.full_listener(), way.socket()
    interrupt(blocked(raw_connect, way, client, listener))
    set_timeout(client, socket.SO_SNDTIMEO, 0.03)
    with raises(errno.EALREADY):
        raw_connect(way, client, listener)
    with way.socket() as other, raises(errno.EINPROGRESS):
        set_timeout(other, socket.SO_SNDTIMEO, 0.03)
        raw_connect(way, other, listener)
    set_timeout(client, socket.SO_SNDTIMEO, 0)
    for _ in range(2):
        accepted(listener)
    equal(raw_connect(way, client, listener), 0)


@like_tcp
def shutdown_ends_a_connect(way):
    listener, client = way.full_listener(), way.socket()
    call = blocked(client.connect, listener.getsockname())
    client.shutdown(socket.SHUT_RDWR)
    with raises(OSError):
        call.result()
    assert mask(client) & HUP


@like_tcp
def accept_waits(way):
    listener = way.listener()
    listener.setblocking(False)
    with raises(errno.EAGAIN):
        listener.accept()
    listener.setblocking(True)
    set_timeout(listener, socket.SO_RCVTIMEO, 0.03)
    with raises(errno.EAGAIN):
        listener.accept()
    set_timeout(listener, socket.SO_RCVTIMEO, 0)
    interrupt(blocked(system_call, "accept", listener, None, None))
    calls = [blocked(listener.accept) for _ in range(4)]
    for _ in calls:
        way.connected(listener)
    equal(len({ktap.use(call.result()[0]).getpeername() for call in calls}), len(calls))


@like_tcp
def accept_flags_and_addresses(way):
    listener = way.listener()
    for flags in (0, socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC):
        way.connected(listener)
        mask(listener, IN)
        listener.setblocking(bool(flags))
        short, size = ctypes.create_string_buffer(b"\xff" * 8), ctypes.c_uint32(2)
        descriptor = system_call("accept4", listener, short, ctypes.byref(size), flags)
        ktap.defer(os.close, descriptor)
        equal((os.get_blocking(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFD)), (not flags, int(bool(flags))))
        equal((short.raw[:8], size.value), (struct.pack("H", listener.family) + b"\xff" * 6, 16 if way.tcp else 40))
    way.connected(listener)
    with raises(errno.EFAULT):
        system_call("accept", listener, 8, ctypes.byref(size))
    carry(way.connected(listener), accepted(listener))


@like_tcp
def each_client_is_an_edge(way):
    listener, epoll = way.listener(), ktap.use(select.epoll())
    epoll.register(listener, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)
    for number in range(3):
        equal(epoll.poll(0), [])
        way.connected(listener).send(bytes([number]))
        equal(epoll.poll(ktap.PATIENCE), [(listener.fileno(), select.EPOLLIN)])
    equal([accepted(listener).recv(1) for _ in range(3)], [b"\0", b"\1", b"\2"])


@like_tcp
def accepted_socket_inherits_options(way):
    listener = way.listener()
    options = {
        (SOL_SOCKET, socket.SO_KEEPALIVE): 1,
        (SOL_SOCKET, socket.SO_RCVBUF): 40000,
        (SOL_SOCKET, socket.SO_SNDBUF): 50000,
        (SOL_SOCKET, socket.SO_RCVLOWAT): 3,
        (SOL_SOCKET, socket.SO_LINGER): struct.pack("ii", 1, 7),
        (SOL_SOCKET, socket.SO_SNDTIMEO): struct.pack("ll", 9, 0),
        (IPPROTO_TCP, socket.TCP_NODELAY): 1,
        (IPPROTO_TCP, socket.TCP_KEEPIDLE): 100,
        (IPPROTO_TCP, socket.TCP_KEEPINTVL): 11,
        (IPPROTO_TCP, socket.TCP_KEEPCNT): 4,
    }
    for name, value in options.items():
        listener.setsockopt(*name, value)
    way.connected(listener)
    server = accepted(listener)
    for name in options:
        equal((name, server.getsockopt(*name, 16)), (name, listener.getsockopt(*name, 16)))


@like_tcp
def closing_the_listener_resets_its_queue(way):
    listener = way.listener()
    client = way.connected(listener)
    mask(listener, IN)
    listener.close()
    with raises(errno.ECONNRESET):
        client.recv(1)


@like_tcp
def closing_the_listener_refuses_those_who_wait(way):
    listener = way.full_listener()
    call = blocked(way.socket().connect, listener.getsockname())
    listener.close()
    with raises(errno.ECONNREFUSED):
        call.result()


@like_tcp
def shutdown_ends_listening(way):
    listener = way.listener()
    address, call = listener.getsockname(), blocked(listener.accept)
    listener.shutdown(socket.SHUT_WR)
    call.asleep()
    listener.shutdown(socket.SHUT_RD)
    with raises(errno.EINVAL):
        call.result()
    equal(option(listener, socket.SO_ACCEPTCONN), 0)
    with raises(errno.ECONNREFUSED):
        way.socket().connect(address)
    listener.listen()
    carry(way.connected(listener), accepted(listener))


@like_tcp
def client_resets_before_accept(way):
    listener = way.listener()
    client = way.connected(listener)
    mask(listener, IN)
    abort(client)
    with raises(errno.ECONNRESET):
        accepted(listener).recv(1)
    carry(way.connected(listener), accepted(listener))


# The rest has no counterpart in TCP, or differs from it on purpose.


def test_protocols(net):
    with net["client"].enter():
        for protocol in (hornet.HORNET_PROTO_ONION, IPPROTO_TCP):
            with hornet.socket(socket.SOCK_STREAM, protocol) as sock:
                equal(option(sock, socket.SO_DOMAIN), hornet.family())
        for protocol in (1, 2, socket.IPPROTO_UDP, 255):
            with raises(errno.EPROTONOSUPPORT):
                hornet.socket(socket.SOCK_STREAM, protocol)
    with net.router.enter(), raises(errno.ENETDOWN):
        hornet.socket(socket.SOCK_STREAM)


@hornet_only
def clients_are_anonymous(way):
    listener = way.listener()
    clients = [way.connected(listener) for _ in range(2)]
    peers = {accepted(listener).getpeername() for _ in clients}
    assert len(peers) == 2 and all(host.startswith("peer-") and port == 0 for host, port in peers), peers
    equal(clients[0].getsockname(), ("", 0))


@hornet_only
def no_disconnecting(way):
    client, server = way.pair()
    with raises(errno.EISCONN):
        client.disconnect()
    carry(client, server)


@hornet_only
def streams_have_ports_of_their_own(way):
    datagrams = serving(way.far)
    with fails(errno.ECONNREFUSED, Reason.REFUSED):
        way.connected(datagrams)
    listener = way.socket(far=True)
    listener.bind(datagrams.getsockname())
    listener.listen()
    carry(way.connected(listener), accepted(listener))
    exchange(connected(way.near, datagrams.getsockname()), datagrams)
    datagrams.close()
    with fails(errno.ECONNREFUSED, Reason.REFUSED):
        sock = connected(way.near, listener.getsockname())
        sock.send(b"x")
        sock.recv(1)


@hornet_only
def malformed_addresses(way):
    sock, good = way.socket(), raw_address(way, (way.near.identity, 1004))
    for call in ("bind", "connect"):
        for raw in (good[:-1], good[:4] + b"\x03" + good[5:], good[:7] + b"\x01" + good[8:]):
            with raises(errno.EINVAL):
                system_call(call, sock, raw, len(raw))
        with raises(errno.EAFNOSUPPORT):
            system_call(call, sock, struct.pack("H", socket.AF_INET) + good[2:], len(good))
    for address in ((way.host, 0), ("peer-" + "5a" * 32, 0)):
        with raises(errno.EINVAL):
            sock.connect(address)
    with raises(errno.EADDRNOTAVAIL):
        sock.bind((NOBODY, 1004))
    listener = way.listener()
    sock.connect(listener.getsockname())
    carry(sock, accepted(listener))


def test_serving_needs_a_right(net):
    node, listener = net["server"], Way(net, "own").listener()
    with user(node, STRANGER):
        for address in (("", 1003), (node.identity, 1003), (node.identity, 0)):
            with hornet.socket(socket.SOCK_STREAM) as sock, raises(errno.EACCES):
                sock.bind(address)
        with hornet.socket(socket.SOCK_STREAM) as sock:
            sock.bind(("", 0))
            equal(sock.getsockname(), ("", 0))
            with raises(errno.EACCES):
                sock.listen()
    with user(net["client"], STRANGER), hornet.create_connection(listener.getsockname()) as client:
        carry(client, accepted(listener))
    with user(node, FRIEND), hornet.create_server(("", 0), reuse_port=True) as friends:
        address = friends.getsockname()
        carry(ktap.use(hornet.create_connection(address)), accepted(friends))
        os.seteuid(0)
        with raises(errno.EADDRINUSE):
            hornet.create_server(address, reuse_port=True)


def test_path_options(net):
    way = Way(net, "relays")
    listener, client = way.listener(), way.socket()
    names = [net[name].identity for name in ("relay3", "relay2")]
    with raises(errno.EINVAL):
        client.set_path_length(hornet.HORNET_MAX_RELAYS + 1)
    client.set_path_length(4)
    with fails(errno.ENETUNREACH, Reason.NO_RELAYS):
        client.connect(listener.getsockname())
    client.set_path_length(0)
    client.set_path([names[0], NOBODY])
    with fails(errno.ENETUNREACH, Reason.BAD_PATH):
        client.connect(listener.getsockname())

    client.set_path(names)
    client.connect(listener.getsockname())
    server = accepted(listener)
    with net.router.capture("relay1") as unused, net.router.capture("relay2") as used:
        carry(client, server, 50000)
        sizes = [sum(len(packet.raw) for packet in capture.packets()) for capture in (unused, used)]
    assert sizes[0] < 50000 < sizes[1], sizes
    equal(client.get_path(), names)
    for call in (lambda: client.set_path_length(2), lambda: client.set_path([])):
        with raises(errno.EISCONN):
            call()


def test_unknown_destination(net):
    with fails(errno.EHOSTUNREACH, Reason.NO_DESCRIPTOR):
        Way(net, "relays").socket().connect((NOBODY, 7))


def test_abandoned_connect_reaches_nobody(net):
    way = Way(net, "relays")
    listener = way.listener()
    with paused(way.near):
        way.connecting(listener).close()
    carry(way.connected(listener), accepted(listener))
    equal(mask(listener), 0)


@over("own")
def too_many_wait_for_the_backlog(way):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, max(4096, limits[1])))
    ktap.defer(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    listener = way.full_listener()
    address = listener.getsockname()
    with way.near.enter():
        waiting = [ktap.use(hornet.socket(socket.SOCK_STREAM | socket.SOCK_NONBLOCK)) for _ in range(1024)]
    equal({sock.connect_ex(address) for sock in waiting}, {errno.EINPROGRESS})
    with fails(errno.ECONNREFUSED, Reason.BUSY):
        way.connected(listener)
    equal({mask(sock) for sock in waiting}, {0})
    accepted(listener)
    equal((mask(waiting[0], OUT), mask(waiting[1])), (OUT, 0))


ktap.main(timeout=120)
