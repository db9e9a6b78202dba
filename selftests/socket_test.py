#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The socket calls, one by one, on a working network. flow_test.py has paths, failures and time."""

import ctypes
import errno
import os
import select
import signal
import socket
import struct
import termios
import threading
import time

import hornet
import lab
from hornet._message import Message
from hornet._native import check, libc, msghdr
from lib import ktap
from lib.ktap import equal, raises
from lib.oracle import ioctl
from lib.traffic import MAX, connected, count, events, exchange, fails, opened, pair, paused, serving, user

CELL_DATA = 992
SO_ATTACH_FILTER, SO_DETACH_FILTER, SO_TIMESTAMP = 26, 27, 29
MSG_WAITFORONE = 0x10000
FRIEND, FRIENDS, STRANGER = 4001, 4002, 4003


class mmsghdr(ctypes.Structure):
    _fields_ = (("header", msghdr), ("len", ctypes.c_uint))


@ktap.fixture
def net():
    with lab.line3(start=False) as network:
        network["server"].configure("server", users=f"0 {FRIEND}", groups=FRIENDS)
        network.start()
        yield network


def set_kernel_timeout(sock, option, seconds):
    sock.setblocking(True)
    sock.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", *divmod(int(seconds * 1e6), 1000000)))


def sharing(sock, level, option, port):
    sock.setsockopt(level, option, 1)
    sock.bind(("", port))
    return sock


def later(function, *arguments):
    """Call it from a thread, once this one has had time to block."""
    timer = threading.Timer(0.2, function, arguments)
    timer.start()
    ktap.defer(timer.join)


def test_socket_needs_a_node(net):
    with net.router.enter(), raises(errno.ENETDOWN):
        hornet.socket()


def test_types_and_protocols(net):
    with net["client"].enter():
        for protocol in (hornet.HORNET_PROTO_ONION, socket.IPPROTO_UDP):
            with hornet.socket(socket.SOCK_DGRAM, protocol) as sock:
                equal(sock.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN), hornet.family())
                equal(sock.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE), socket.SOCK_DGRAM)
        for kind in (socket.SOCK_SEQPACKET, socket.SOCK_RAW):
            with raises(errno.ESOCKTNOSUPPORT):
                hornet.socket(kind)
        for protocol in (3, socket.IPPROTO_TCP, 255):
            with raises(errno.EPROTONOSUPPORT):
                hornet.socket(socket.SOCK_DGRAM, protocol)


def test_unsupported_calls(net):
    client, server = pair(net)
    for flag in (socket.MSG_OOB, socket.MSG_MORE):
        with raises(errno.EOPNOTSUPP):
            client.send(b"x", flag)
    with raises(errno.EOPNOTSUPP):
        server.listen()
    with raises(errno.ENOPROTOOPT):
        client.setsockopt(hornet.SOL_HORNET, 999, 1)
    with raises(errno.ENOPROTOOPT):
        client.getsockopt(hornet.SOL_HORNET, 999)


def test_bind(net):
    node = net["server"]
    sock = opened(node)
    equal(sock.getsockname(), ("", 0))
    sock.bind(("", 1001))
    equal(sock.getsockname(), ("", 1001))
    exchange(connected(net["client"], (node.identity, 1001)), sock)
    with raises(errno.EINVAL):
        sock.bind(("", 1002))
    for host in ("", node.identity):
        with raises(errno.EADDRINUSE):
            opened(node).bind((host, 1001))
    with raises(errno.EADDRNOTAVAIL):
        opened(node).bind((net["relay1"].identity, 1002))
    sock.close()
    equal(serving(node, 1001).getsockname(), (node.identity, 1001))


def test_bind_picks_a_port(net):
    ports = {serving(net["server"]).getsockname()[1] for _ in range(20)}
    assert len(ports) == 20 and 0 not in ports, ports


def test_serving_needs_a_right(net):
    node = net["server"]
    identity = node.identity
    with user(node, STRANGER):
        for address in (("", 1003), (identity, 1003), (identity, 0)):
            with hornet.socket() as sock, raises(errno.EACCES):
                sock.bind(address)
        with hornet.socket() as sock:
            sock.bind(("", 0))
            equal(sock.getsockname(), ("", 0))
    for uid, groups in ((FRIEND, []), (STRANGER, [FRIENDS])):
        with user(node, uid, groups), hornet.socket() as sock:
            sock.bind(("", 1003))


def test_any_user_may_send(net):
    server = serving(net["server"])
    with user(net["client"], STRANGER), hornet.socket() as client:
        client.settimeout(ktap.PATIENCE)
        client.connect(server.getsockname())
        exchange(client, server)


def test_malformed_addresses(net):
    sock = opened(net["server"])
    good = hornet.pack_address((net["server"].identity, 1004), sock.family)

    def sendto(fd, raw, size):
        return libc.sendto(fd, b"x", ctypes.c_size_t(1), 0, raw, size)

    for call in (libc.bind, libc.connect, sendto):
        for raw in (good[:-1], good[:8], good[:4] + b"\x03" + good[5:], good[:7] + b"\x01" + good[8:]):
            with raises(errno.EINVAL):
                check(call(sock.fileno(), raw, len(raw)))
        with raises(errno.EAFNOSUPPORT):
            check(call(sock.fileno(), struct.pack("H", socket.AF_INET) + good[2:], len(good)))
    with raises(errno.EINVAL):
        sock.connect((net["relay1"].identity, 0))
    with raises(errno.EINVAL):
        sock.sendto(b"x", (net["relay1"].identity, 0))


def test_connect_and_disconnect(net):
    first, second = serving(net["server"]), serving(net["server"])
    client = opened(net["client"])
    for server in (first, second):
        with raises(errno.ENOTCONN):
            client.getpeername()
        with raises(errno.EDESTADDRREQ):
            client.send(b"x")
        equal(client.connect_ex(server.getsockname()), 0)
        equal(client.getpeername(), server.getsockname())
        exchange(client, server)
        client.disconnect()


def test_unconnected_socket_reaches_several_servers(net):
    servers = [serving(net["server"]) for _ in range(3)]
    client = opened(net["client"])
    for server in servers:
        client.sendto(b"question", server.getsockname())
        server.sendto(b"answer", server.recvfrom(MAX)[1])
        equal(client.recvfrom(MAX), (b"answer", server.getsockname()))


def test_peer_handles(net):
    server = serving(net["server"])
    clients = [connected(net["client"], server.getsockname()) for _ in range(2)]
    peers = [exchange(client, server) for client in clients]
    assert peers[0] != peers[1] and all(host.startswith("peer-") and port == 0 for host, port in peers), peers
    equal(exchange(clients[0], server), peers[0])
    with fails(errno.EHOSTUNREACH, hornet.Reason.PEER_GONE):
        server.sendto(b"x", ("peer-" + "5a" * 32, 0))

    server.connect(peers[1])
    equal(server.getpeername(), peers[1])
    server.send(b"only for you")
    equal(clients[1].recv(MAX), b"only for you")


def test_message_sizes(net):
    client, server = pair(net)
    for size in (0, 1, CELL_DATA - 1, CELL_DATA, CELL_DATA + 1, 2 * CELL_DATA, 2 * CELL_DATA + 1, MAX - 1, MAX):
        peer = exchange(client, server, os.urandom(size))
    with raises(errno.EMSGSIZE):
        client.send(bytes(MAX + 1))
    with raises(errno.EMSGSIZE):
        server.sendto(bytes(MAX + 1), peer)
    exchange(client, server)


def test_first_message_may_be_the_largest(net):
    server = serving(net["server"])
    exchange(connected(net["client"], server.getsockname()), server, os.urandom(MAX))


def test_scatter_and_gather(net):
    client, server = pair(net)
    data = os.urandom(3000)
    equal(socket.socket.sendmsg(client, [data[:1], b"", data[1:1500], data[1500:]]), len(data))
    parts = [bytearray(991), bytearray(2), bytearray(2007)]
    size, _, flags, _ = server.recvmsg_into(parts)
    equal((size, flags, b"".join(parts)), (len(data), 0, data))


def test_bad_buffers(net):
    client, server = pair(net)
    with raises(errno.EFAULT):
        check(libc.send(client.fileno(), None, ctypes.c_size_t(2000), 0))
    exchange(client, server)
    client.send(b"x")
    equal(events(server), select.POLLIN)
    with raises(errno.EFAULT):
        check(libc.recv(server.fileno(), None, ctypes.c_size_t(1), 0))


def test_sendmmsg_and_recvmmsg(net):
    server, client = serving(net["server"]), opened(net["client"])
    payloads = [os.urandom(size) for size in (10, 0, 2000, CELL_DATA)]

    def vector(name, buffers):
        messages = [Message(bytearray(name), [memoryview(buffer)], bytearray()) for buffer in buffers]
        return messages, (mmsghdr * len(messages))(*((message.header, 0) for message in messages))

    _pinned, sent = vector(hornet.pack_address(server.getsockname(), client.family), map(bytearray, payloads))
    equal(check(libc.sendmmsg(client.fileno(), sent, len(sent), 0)), len(payloads))
    equal([entry.len for entry in sent], [len(payload) for payload in payloads])

    set_kernel_timeout(server, socket.SO_RCVTIMEO, ktap.PATIENCE)
    buffers = [bytearray(4000) for _ in payloads]
    _pinned, received = vector(bytes(128), buffers)
    equal(check(libc.recvmmsg(server.fileno(), received, len(received), 0, None)), len(payloads))
    equal(sorted(buffer[: entry.len] for buffer, entry in zip(buffers, received, strict=True)), sorted(payloads))
    equal({entry.header.namelen for entry in received}, {40})

    client.sendto(b"last", server.getsockname())
    equal(check(libc.recvmmsg(server.fileno(), received, len(received), MSG_WAITFORONE, None)), 1)


def test_peek(net):
    client, server = pair(net)
    data = os.urandom(2500)
    client.send(data)
    peeked, peer = server.recvfrom(10, socket.MSG_PEEK)
    equal(peeked, data[:10])
    equal(server.recvfrom(MAX, socket.MSG_PEEK), (data, peer))
    equal(server.recvfrom(MAX), (data, peer))
    equal(events(server, timeout=0), 0)


def test_truncation(net):
    client, server = pair(net)
    data = os.urandom(2500)
    client.send(data)
    equal(server.recv_into(bytearray(1), 0, socket.MSG_PEEK | socket.MSG_TRUNC), len(data))
    equal(server.recvmsg(1000)[:3], (data[:1000], [], socket.MSG_TRUNC))
    exchange(client, server)


def test_fionread(net):
    client, server = pair(net)
    equal(ioctl(server, termios.FIONREAD), 0)
    client.send(bytes(3000))
    events(server)
    client.send(bytes(5))
    equal(ioctl(server, termios.FIONREAD), 3000)
    server.recv(1)
    events(server)
    equal(ioctl(server, termios.FIONREAD), 5)


def test_poll(net):
    client, server = pair(net)
    both = select.POLLIN | select.POLLOUT
    equal(events(server, both), select.POLLOUT)
    later(client.send, b"x")
    equal(events(server), select.POLLIN)
    equal(events(server, both), both)
    server.recv(1)
    equal(events(server, both), select.POLLOUT)


def test_edge_triggered_epoll(net):
    client, server = pair(net)
    epoll = ktap.use(select.epoll())
    epoll.register(server, select.EPOLLIN | select.EPOLLET)
    # Each message is an edge, though the ones before it are still unread.
    for _ in range(3):
        equal(epoll.poll(0), [])
        client.send(b"x")
        equal(epoll.poll(ktap.PATIENCE), [(server.fileno(), select.EPOLLIN)])


def test_non_blocking(net):
    client, server = pair(net)
    server.setblocking(True)
    with raises(errno.EAGAIN):
        server.recvfrom(MAX, socket.MSG_DONTWAIT)
    server.setblocking(False)
    with raises(errno.EAGAIN):
        server.recvfrom(MAX)
    client.send(b"x")
    events(server)
    equal(server.recv(MAX), b"x")


def test_blocking_receive_wakes(net):
    client, server = pair(net)
    server.setblocking(True)
    later(client.send, b"wake up")
    equal(server.recv(MAX), b"wake up")


def test_receive_timeouts(net):
    sock = serving(net["server"])
    started = time.monotonic()
    sock.settimeout(0.2)
    with raises(TimeoutError):
        sock.recvfrom(MAX)
    set_kernel_timeout(sock, socket.SO_RCVTIMEO, 0.2)
    with raises(errno.EAGAIN):
        sock.recvfrom(MAX)
    assert time.monotonic() - started > 0.35


def test_signals(net):
    client, server = pair(net)
    server.setblocking(True)
    ktap.defer(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, lambda *_: client.send(b"handled")))
    # The message is sent only once the signal has ended the wait, and then Python must try again.
    later(signal.pthread_kill, threading.get_ident(), signal.SIGUSR1)
    equal(server.recvfrom(MAX)[0], b"handled")


def test_send_buffer(net):
    server, client = serving(net["server"]), opened(net["client"])
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8192)
    client.setblocking(False)
    epoll = ktap.use(select.epoll())
    queued = []
    with paused(net["client"]):
        client.connect(server.getsockname())
        with raises(errno.EAGAIN):
            for number in range(100):
                message = bytes([number]) * 900
                client.send(message)
                queued.append(message)
        assert queued and ioctl(client, termios.TIOCOUTQ) >= 900 * len(queued)
        epoll.register(client, select.EPOLLOUT | select.EPOLLET)
        equal(epoll.poll(0), [])
        set_kernel_timeout(client, socket.SO_SNDTIMEO, 0.1)
        with raises(errno.EAGAIN):
            client.send(bytes(900))
    equal(epoll.poll(ktap.PATIENCE), [(client.fileno(), select.EPOLLOUT)])
    equal(sorted(server.recv(MAX) for _ in queued), queued)
    ktap.wait_for(lambda: ioctl(client, termios.TIOCOUTQ) == 0, "the send queue to empty")


def test_blocking_send_waits_for_the_session(net):
    server, client = serving(net["server"]), opened(net["client"])
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    client.setblocking(True)
    with paused(net["client"]):
        client.connect(server.getsockname())
        later(net["client"].signal, signal.SIGCONT)
        for number in range(20):
            client.send(bytes([number]) * 900)
    equal(sorted(server.recv(MAX)[0] for _ in range(20)), list(range(20)))


def test_receive_buffer(net):
    client, server = pair(net)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
    before = count(net["server"], "drop_socket")
    kept = []
    for _ in range(40):
        client.send(bytes(900))
    ktap.wait_for(lambda: count(net["server"], "drop_socket") > before, "a drop")

    def accounted_for():
        while events(server, timeout=0):
            kept.append(server.recv(MAX))
        return len(kept) + count(net["server"], "drop_socket") - before == 40

    ktap.wait_for(accounted_for, "each message to be read or counted")
    assert kept
    exchange(client, server)


def test_messages_outlive_close(net):
    server = serving(net["server"])
    with paused(net["client"]), net["client"].socket() as client:
        client.sendto(b"last words", server.getsockname())
    equal(server.recv(MAX), b"last words")


def test_shutdown(net):
    with raises(errno.ENOTCONN):
        opened(net["client"]).shutdown(socket.SHUT_RD)
    client, server = pair(net)
    peer = exchange(client, server)
    client.shutdown(socket.SHUT_WR)
    with raises(errno.EPIPE):
        client.send(b"x")
    server.sendto(b"still heard", peer)
    equal(client.recv(MAX), b"still heard")
    client.setblocking(True)
    later(client.shutdown, socket.SHUT_RD)
    equal(client.recvfrom(MAX), (b"", None))
    assert events(client) & select.POLLHUP


def test_timestamps(net):
    client, server = pair(net)
    server.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
    before = time.time()
    client.send(b"x")
    _, [(level, kind, value)], _, _ = server.recvmsg(MAX, 64)
    seconds, microseconds = struct.unpack("ll", value)
    equal((level, kind), (socket.SOL_SOCKET, SO_TIMESTAMP))
    assert before - 0.01 <= seconds + microseconds / 1e6 <= time.time() + 0.01


def test_socket_filter(net):
    client, server = pair(net)
    # ldb [0]; jeq #'y', 0, 1; ret #-1; ret #0
    steps = ((0x30, 0, 0, 0), (0x15, 0, 1, ord("y")), (0x06, 0, 0, 0xFFFFFFFF), (0x06, 0, 0, 0))
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    server.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))
    before = count(net["server"], "drop_socket")
    client.send(b"no")
    ktap.wait_for(lambda: count(net["server"], "drop_socket") == before + 1, "the filter's drop")
    exchange(client, server, b"yes")
    server.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)
    exchange(client, server, b"no")


def test_reuseaddr(net):
    node, address = net["server"], (net["server"].identity, 1005)
    first = sharing(opened(node), socket.SOL_SOCKET, socket.SO_REUSEADDR, 1005)
    old = connected(net["client"], address)
    exchange(old, first)
    with raises(errno.EADDRINUSE):
        opened(node).bind(address)
    second = sharing(opened(node), socket.SOL_SOCKET, socket.SO_REUSEADDR, 1005)
    exchange(connected(net["client"], address), second)
    exchange(old, first)
    second.close()
    exchange(connected(net["client"], address), first)


def spread_flows(net, servers, port):
    """With 24 flows, one socket of two gets none once in 8 million runs."""
    chosen = set()
    for _ in range(24):
        client = connected(net["client"], (net["server"].identity, port))
        client.send(b"x")
        [server] = select.select(servers, [], [], ktap.PATIENCE)[0]
        server.recv(1)
        exchange(client, server)
        chosen.add(server)
    equal(chosen, set(servers))


def test_hornet_reuseport(net):
    node, option = net["server"], (hornet.SOL_HORNET, hornet.HORNET_REUSEPORT)
    # The Python module turns the second into the first.
    servers = [sharing(opened(node), *name, 1006) for name in (option, (socket.SOL_SOCKET, socket.SO_REUSEPORT))]
    equal([server.getsockopt(*option) for server in servers], [1, 1])
    with raises(errno.EADDRINUSE):
        opened(node).bind(("", 1006))
    with user(node, FRIEND), hornet.socket() as sock, raises(errno.EADDRINUSE):
        sharing(sock, *option, 1006)
    spread_flows(net, servers, 1006)


def test_so_reuseport(net):
    servers = [opened(net["server"]) for _ in range(2)]
    for server in servers:
        try:
            socket.socket.setsockopt(server, socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        except OSError as error:
            equal(error.errno, errno.EOPNOTSUPP)
            ktap.skip("this kernel keeps SO_REUSEPORT for IP sockets")
        server.bind(("", 1007))
    spread_flows(net, servers, 1007)


def test_node_talks_to_itself(net):
    for name in ("server", "client", "relay2"):
        node = net[name]
        with paused(node):
            client, server = pair(net, name, name)
            exchange(client, server, os.urandom(MAX))
            equal(client.getpeername(), server.getsockname())
            with fails(errno.ECONNREFUSED, hornet.Reason.REFUSED):
                sock = connected(node, (node.identity, 1008))
                sock.send(b"x")
                sock.recv(1)


def test_ping(net):
    sock = opened(net["client"])
    equal(sock.getsockopt(hornet.SOL_HORNET, hornet.HORNET_PING), 0)
    sock.setsockopt(hornet.SOL_HORNET, hornet.HORNET_PING, 1)
    message = os.urandom(CELL_DATA)
    sock.sendto(message, (net["server"].identity, 0))
    equal(sock.recvfrom(MAX), (message, (net["server"].identity, 0)))


def test_python_methods(net):
    client, server = pair(net)
    copy = ktap.use(client.dup())
    equal((type(copy), copy.gettimeout(), copy.getpeername()), (hornet.socket, ktap.PATIENCE, server.getsockname()))
    copy.sendall(memoryview(b"abcdef"))
    buffer = bytearray(6)
    size, peer = server.recvfrom_into(buffer, 4)
    equal((size, buffer), (4, b"abcd\0\0"))
    server.sendmsg([b"gh", bytearray(b"ij")], [], 0, peer)
    equal((client.recv_into(buffer), buffer), (4, b"ghij\0\0"))
    [(family, kind, _, _, address)] = hornet.getaddrinfo(net["server"].identity.upper(), str(server.getsockname()[1]))
    equal((family, kind, address), (client.family, socket.SOCK_DGRAM, server.getsockname()))
    for bad, error in (
        (("localhost", 7), socket.gaierror),
        (("peer-00", 0), socket.gaierror),
        ((address[0] + "\0", 7), socket.gaierror),
        (("", 65536), OverflowError),
        (address[0], TypeError),
    ):
        with raises(error):
            client.connect(bad)


ktap.main()
