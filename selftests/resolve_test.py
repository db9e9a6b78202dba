#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Registered names in libhornet, the Python package and the Go package. shop.anon is a hidden service."""

import asyncio
import ctypes
import os
import re
import socket
from signal import SIGCONT, SIGSTOP

import hornet
import hornet.aio
from lab import authority
from lab.namespace import run
from lib import ktap
from lib.ktap import PATIENCE, equal

GO_PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hornet_go.test")
SPELLINGS = ("shop.anon", "SHOP.Anon", "shop.anon.")


@ktap.fixture
def net():
    with authority.founded("authority1", *authority.numbered("relay", 4), "service", "client") as lab:
        yield lab


@ktap.fixture
def shop(net):
    """Its identity."""
    identity = net["service"].cli("service", "add", "web").stdout.strip()
    for name in ("shop", "peer-to-peer"):
        net["service"].cli("name", "register", name, "service", "web")
    yield identity


def failure(function, *arguments):
    try:
        function(*arguments)
    except socket.gaierror as error:
        return error.errno, error.strerror
    raise AssertionError("the name was resolved")


def listener(net, address):
    with net["service"].enter():
        sock = ktap.use(hornet.create_server(address))
    sock.settimeout(PATIENCE)
    return sock


def c_lookup(name, flags=0):
    """The identity that hornet_getaddrinfo() gives, or its error."""

    class Info(ctypes.Structure):
        _fields_ = (("flags", ctypes.c_int), ("others", ctypes.c_int * 4), ("addr", ctypes.c_void_p),
                    ("name", ctypes.c_char_p), ("next", ctypes.c_void_p))

    library, result = ctypes.CDLL("libhornet.so.1"), ctypes.POINTER(Info)()
    hints = Info(flags | socket.AI_CANONNAME)
    if error := library.hornet_getaddrinfo(name.encode(), b"80", ctypes.byref(hints), ctypes.byref(result)):
        return error
    identity = result.contents.name.decode()
    library.hornet_freeaddrinfo(result)
    return identity


def test_libhornet(net, shop):
    equal(c_lookup("shop.anon"), socket.EAI_AGAIN)
    with net["client"].enter():
        equal([c_lookup(name) for name in SPELLINGS], [shop] * len(SPELLINGS))
        equal(c_lookup("nobody.anon"), socket.EAI_NONAME)
        equal(c_lookup("shop.anon", socket.AI_NUMERICHOST), socket.EAI_NONAME)


def test_getaddrinfo(net, shop):
    with net["client"].enter():
        for name in (*SPELLINGS, "peer-to-peer.anon", shop):
            equal(hornet.getaddrinfo(name, 80)[0][-1], (shop, 80))


def test_failures(net, shop):
    mistyped = ("b" if shop[0] == "a" else "a") + shop[1:]
    equal(failure(hornet.getaddrinfo, "shop.anon", 80),
          (socket.EAI_AGAIN, "'shop.anon' cannot be looked up: hornetd is not running"))
    with net["client"].enter():
        for name, why in {
            "nobody.anon": "is not registered",
            mistyped: "has a wrong checksum; is it mistyped?",
            shop[1:]: "is not a .anon name",
            "shop.example": "is not a .anon name",
            "shop.anon\0": "is not a .anon name",
        }.items():
            expected = socket.EAI_NONAME, f"{name!r} {why}"
            equal(failure(hornet.create_connection, (name, 80)), expected)
            equal(failure(asyncio.run, hornet.aio.open_connection(name, 80)), expected)


def test_datagrams(net, shop):
    server = ktap.use(net["service"].socket())
    server.bind((shop, 7))
    connected, loose = (ktap.use(net["client"].socket()) for _ in range(2))
    with net["client"].enter():
        connected.connect(("Shop.anon.", 7))
        connected.send(b"connected")
        equal(server.recv(100), b"connected")
        loose.sendto(b"loose", ("shop.anon", 7))
    equal(connected.getpeername(), (shop, 7))
    data, peer = server.recvfrom(100)
    server.sendto(data, peer)
    equal(loose.recvfrom(100), (b"loose", (shop, 7)))


def test_stream(net, shop):
    server = listener(net, ("shop.anon", 80))
    equal(server.getsockname(), (shop, 80))
    with net["client"].enter():
        client = ktap.use(hornet.create_connection(("SHOP.anon", 80), PATIENCE))
    ktap.use(server.accept()[0]).sendall(b"!")
    equal(client.recv(1), b"!")


def test_asyncio_goes_on_during_a_lookup(net, shop):
    server, client = listener(net, (shop, 82)), net["client"]

    async def main():
        client.signal(SIGSTOP)
        opening, abandoned = (asyncio.create_task(hornet.aio.open_connection("shop.anon", 82)) for _ in range(2))
        # A lookup on the loop would keep this from returning until it had failed.
        await asyncio.sleep(0)
        assert not opening.done() and not abandoned.done()
        abandoned.cancel()
        await asyncio.wait([abandoned])
        assert abandoned.cancelled()
        client.signal(SIGCONT)
        reader, writer = await opening
        ktap.use(server.accept()[0]).sendall(b"!")
        equal(await reader.readexactly(1), b"!")
        writer.close()
        equal((await hornet.aio.getaddrinfo("shop.anon.", 7))[0][-1], (shop, 7))

    ktap.defer(client.signal, SIGCONT)
    with client.enter():
        asyncio.run(main())


def test_go(net, shop):
    if not os.path.exists(GO_PROGRAM):
        ktap.skip("the Go tests are built when the selftests are installed, if there is a go command")
    client, service = net["client"], net["service"]
    ktap.defer(client.signal, SIGCONT)
    result = run(GO_PROGRAM, "-test.v", "-test.run=TestRegistered", "-registered=shop", f"-identity={shop}",
                 f"-client=/run/netns/{client.netns}", f"-server=/run/netns/{service.netns}",
                 f"-client-daemon={client.pid}")
    equal(re.findall(r"--- (\w+): TestRegistered/", result.stdout), ["PASS"] * 5)


ktap.main()
