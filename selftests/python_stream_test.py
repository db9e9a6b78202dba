#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Streams in the Python module: its helpers, asyncio, TLS and HTTP, through three relays."""

import asyncio
import errno
import http.server
import os
import re
import signal
import socket
import ssl
import sys
import tempfile
import threading
from pathlib import Path

import hornet
import hornet.aio
import hornet.http
import hornet.tls
import lab
from hornet import Reason
from lab.namespace import run
from lab.topologies import lone
from lib import ktap
from lib.ktap import equal, raises
from lib.oracle import Call, abort, accepted, blocked, carry, option, read_all
from lib.traffic import fails, opened, paused, serving

DATA = os.urandom(300000)

lookups = []
sys.addaudithook(lambda event, what: re.match("socket.get(addr|name|hostby)", event) and lookups.append(what))


@ktap.fixture
def net():
    with lab.line3() as network:
        yield network


@ktap.fixture
def certificate(net):
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/server.pem"
        run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", path, "-out", path, "-subj",
            "/CN=test", "-addext", f"subjectAltName=DNS:{net['server'].identity}")
        yield path


def contexts(certificate):
    """A client's and a server's."""
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(certificate)
    return ssl.create_default_context(cafile=certificate), server


def listen(net, **options):
    with net["server"].enter():
        listener = ktap.use(hornet.create_server(("", 0), **options))
    return listener, (net["server"].identity, listener.getsockname()[1])


def connect(net, *arguments, **options):
    with net["client"].enter():
        return ktap.use(hornet.create_connection(*arguments, **options))


def open_files():
    return len(os.listdir("/proc/self/fd"))


def in_loop(net, coroutine):
    with net["client"].enter():
        asyncio.run(asyncio.wait_for(coroutine, ktap.PATIENCE))


async def serve(net, start, *arguments, **options):
    with net["server"].enter():
        server = await start(*arguments, **options)
    return server, (net["server"].identity, server.sockets[0].getsockname()[1])


def test_helpers(net):
    listener, address = listen(net, backlog=5)
    client = connect(net, address, 7.5, path_length=2)
    listener.settimeout(ktap.PATIENCE)
    server, peer = listener.accept()
    ktap.use(server)
    equal((type(server), server.type, server.family), (hornet.socket, socket.SOCK_STREAM, hornet.family()))
    equal((server.gettimeout(), os.get_blocking(server.fileno()), server.get_inheritable()), (None, True, False))
    equal((server.getpeername(), client.gettimeout(), client.get_path_length()), (peer, 7.5, 2))
    assert peer[0] in repr(server)
    carry(client, server)

    path = [net["relay2"].identity]
    ktap.defer(socket.setdefaulttimeout, None)
    socket.setdefaulttimeout(50)
    client = connect(net, address, path=path)
    equal((client.get_path(), client.gettimeout(), accepted(listener).gettimeout()), (path, 50, 50))
    equal(connect(net, address, None).gettimeout(), None)


def test_failures_leave_nothing_open(net):
    listener, address = listen(net)
    before = open_files()
    with net["server"].enter(), raises(errno.EADDRINUSE):
        hornet.create_server(address)
    with raises(socket.gaierror):
        connect(net, ("localhost", 80))
    with raises(ValueError):
        connect(net, address, path=["relay1"])
    listener.close()
    for timeout in (None, ktap.PATIENCE):
        with fails(errno.ECONNREFUSED, Reason.REFUSED):
            connect(net, address, timeout)
    equal(open_files(), before - 1)


def test_timeouts(net):
    listener, address = listen(net)
    listener.settimeout(0.03)
    with raises(TimeoutError):
        listener.accept()
    with paused(net["client"]):
        with raises(TimeoutError):
            connect(net, address, 0.03)
        with net["client"].enter(), hornet.socket(socket.SOCK_STREAM) as sock:
            sock.settimeout(0.03)
            equal(sock.connect_ex(address), errno.EAGAIN)


def test_signals_are_handled_and_calls_go_on(net):
    listener, address = listen(net)
    caught = []
    ktap.defer(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, lambda *_: caught.append(True)))
    with paused(net["client"]):
        calls = [blocked(listener.accept), blocked(connect, net, address)]
        for call in calls:
            caught.clear()
            signal.pthread_kill(call.thread.ident, signal.SIGUSR1)
            ktap.wait_for(lambda: caught, "the signal")
            call.asleep()
    carry(ktap.use(calls[0].result()[0]), calls[1].result())


def test_makefile_and_sendfile(net):
    listener, address = listen(net)
    client, server = connect(net, address, ktap.PATIENCE), accepted(listener)
    with client.makefile("w") as out, server.makefile("r") as into:
        print("one\ntwo", file=out, flush=True)
        equal((into.readline(), into.readline()), ("one\n", "two\n"))
    file = ktap.use(tempfile.TemporaryFile())
    file.write(DATA)
    file.flush()
    read = Call(read_all, server)
    equal((client.sendfile(file, 10), client.sendfile(file, 5, 3)), (len(DATA) - 10, 3))
    equal(client.sendmsg([b"a", memoryview(b"bc")]), 3)
    client.shutdown(socket.SHUT_WR)
    assert read.result() == DATA[10:] + DATA[5:8] + b"abc"
    abort(server)
    with client.makefile("rb") as into, fails(errno.ECONNRESET, Reason.RESET):
        into.read()


def test_getaddrinfo(net):
    name = net["server"].identity
    expected = [(hornet.family(), socket.SOCK_STREAM, 0, "", (name, 80))]
    for kind, protocol in ((socket.SOCK_STREAM, 0), (0, socket.IPPROTO_TCP), (socket.SOCK_STREAM, socket.IPPROTO_TCP)):
        equal(hornet.getaddrinfo(name, "80", kind, protocol), expected)
    for kind, protocol in ((socket.SOCK_STREAM, socket.IPPROTO_UDP), (socket.SOCK_DGRAM, socket.IPPROTO_TCP), (3, 0)):
        with raises(socket.gaierror):
            hornet.getaddrinfo(name, 80, kind, protocol)


def test_every_reason_has_a_name():
    texts = [hornet.reason_text(number) for number in range(len(Reason) + 1)]
    equal([text == hornet.reason_text(-1) for text in texts], [False] * len(Reason) + [True])


def test_tls(net, certificate):
    near, far = map(hornet.tls.adapt, contexts(certificate))
    listener, address = listen(net)
    listener = ktap.use(far.wrap_socket(listener, server_side=True))

    # Wrapped after connecting, and before.
    for first in (True, False):
        accept = Call(listener.accept)
        with net["client"].enter():
            sock = hornet.create_connection(address) if first else hornet.socket(socket.SOCK_STREAM)
        client = ktap.use(near.wrap_socket(sock, server_hostname=address[0]))
        if not first:
            client.connect(address)
        server, peer = accept.result()
        ktap.use(server)
        equal((client.getpeername(), server.getpeername(), client.version()), (address, peer, "TLSv1.3"))
        write = Call(client.sendall, DATA)
        assert server.makefile("rb").read(len(DATA)) == DATA
        write.result()

    accept = Call(listener.accept)
    with raises(ssl.SSLCertVerificationError):
        near.wrap_socket(connect(net, address), server_hostname=net["relay1"].identity)
    with raises(OSError):
        accept.result()
    equal(type(ktap.use(near.wrap_socket(socket.socket(), server_hostname="name"))), ssl.SSLSocket)


class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("Peer", self.address_string())
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def check_http(net, connection, near, far):
    lookups.clear()
    with net["server"].enter():
        server = ktap.use(hornet.http.ThreadingHTTPServer(("", 0), Echo, **far))
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    ktap.defer(server.shutdown)
    # A client that says nothing holds up nobody.
    connect(net, (net["server"].identity, server.server_port))
    client = connection(f"{net['server'].identity}:{server.server_port}", timeout=ktap.PATIENCE, path_length=2, **near)
    ktap.defer(client.close)

    def post(body):
        with net["client"].enter():
            client.request("POST", "/", body)
        response = client.getresponse()
        assert (response.status, response.read()) == (200, body)
        return response.headers["Peer"]

    peer = post(DATA)
    equal((post(b"again"), client.sock.get_path_length()), (peer, 2))
    client.close()
    assert post(b"anew") != peer
    equal(lookups, [])


def test_http(net):
    check_http(net, hornet.http.HTTPConnection, {}, {})


def test_https(net, certificate):
    check_http(net, hornet.http.HTTPSConnection, *({"context": context} for context in contexts(certificate)))


def test_lookups_would_be_seen():
    lookups.clear()
    socket.getaddrinfo("127.0.0.1", 80, flags=socket.AI_NUMERICHOST)
    equal(len(lookups), 1)


async def echo(reader, writer):
    writer.write(await reader.readexactly(len(DATA)))
    await writer.drain()
    writer.write(writer.get_extra_info("peername")[0].encode())
    writer.close()


def check_asyncio_streams(net, near, far):
    async def visit(address):
        reader, writer = await hornet.aio.open_connection(*address, **near)
        equal(writer.get_extra_info("peername"), address)
        equal(option(writer.get_extra_info("socket"), socket.TCP_NODELAY, socket.IPPROTO_TCP), 1)
        writer.writelines([DATA[:1000], DATA[1000:]])
        answer = await reader.read()
        writer.close()
        await writer.wait_closed()
        assert answer.startswith(DATA + b"peer-")
        return answer

    async def main():
        server, address = await serve(net, hornet.aio.start_server, echo, **far)
        async with server:
            equal(len(set(await asyncio.gather(*(visit(address) for _ in range(4))))), 4)

    lookups.clear()
    in_loop(net, main())
    equal(lookups, [])


def test_asyncio_streams(net):
    check_asyncio_streams(net, {"path_length": 1}, {"backlog": 2})


def test_asyncio_tls(net, certificate):
    check_asyncio_streams(net, *({"ssl": context} for context in contexts(certificate)))


def test_asyncio_protocols(net):
    class Collector(asyncio.Protocol):
        def __init__(self):
            self.data, self.lost = b"", asyncio.get_running_loop().create_future()

        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, data):
            self.data += data

        def connection_lost(self, error):
            self.lost.set_result(error)

    class Reverser(Collector):
        def eof_received(self):
            self.transport.write(self.data[::-1])

    async def main():
        server, address = await serve(net, hornet.aio.create_server, Reverser)
        async with server:
            transport, protocol = await hornet.aio.create_connection(Collector, *address)
            with path.open("rb") as file:
                await asyncio.get_running_loop().sendfile(transport, file, fallback=False)
            transport.write_eof()
            assert await protocol.lost is None and protocol.data == DATA[::-1]

    path = Path(ktap.use(tempfile.TemporaryDirectory()), "data")
    path.write_bytes(DATA)
    in_loop(net, main())


def test_asyncio_failures(net):
    listener, address = listen(net)

    async def main():
        before = open_files()
        with paused(net["client"]), raises(TimeoutError):
            await asyncio.wait_for(hornet.aio.open_connection(*address), 0.03)
        with fails(errno.EHOSTUNREACH, Reason.NO_DESCRIPTOR):
            await hornet.aio.open_connection(hornet.format_identity(bytes(range(32))), 7)
        with raises(ValueError):
            await hornet.aio.start_server(echo, ssl_handshake_timeout=1)
        with hornet.socket(socket.SOCK_STREAM) as sock, raises(ValueError):
            await hornet.aio.sock_connect(sock, address)
        equal(open_files(), before)

        reader, writer = await hornet.aio.open_connection(*address)
        abort(accepted(listener))
        with fails(errno.ECONNRESET, Reason.RESET):
            await reader.read()
        writer.close()

    in_loop(net, main())


def test_servers_end_with_their_node():
    net = {"server": lone("server")}
    with net["server"].enter():
        web = ktap.use(hornet.http.HTTPServer(("", 0), Echo))

    async def main():
        errors = []
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context["exception"].errno))
        server, _ = await serve(net, hornet.aio.start_server, echo)
        net["server"].cli("stop")
        await asyncio.wait_for(server.wait_closed(), ktap.PATIENCE)
        equal((server.is_serving(), errors), (False, [errno.ENETDOWN]))

    asyncio.run(main())
    for serve_web in (web.handle_request, web.serve_forever):
        with fails(errno.ENETDOWN, Reason.NO_NODE):
            serve_web()


def test_asyncio_datagrams(net):
    class Echoer(asyncio.DatagramProtocol):
        def connection_made(self, transport):
            self.datagram_received = transport.sendto

    async def main():
        loop, server, client = asyncio.get_running_loop(), serving(net["server"]), opened(net["client"])
        transport, _ = await loop.create_datagram_endpoint(Echoer, sock=server)
        client.setblocking(False)
        await hornet.aio.sock_connect(client, server.getsockname())
        await loop.sock_sendall(client, b"hello")
        equal(await loop.sock_recv(client, 10), b"hello")
        transport.close()

    in_loop(net, main())


ktap.main(timeout=120)
