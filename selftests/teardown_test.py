#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Loading starts nothing, and unloading, stopping a node or deleting its namespace never hangs or leaks."""

import errno
import os
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hornet
from hornet import Reason

import lab
from lab import module
from lab.namespace import run
from lab.visitor import descriptors, flooding, visitor
from lab.topologies import small
from lib import ktap
from lib.ktap import equal, raises
from lib.traffic import MAX, ask, connected, count, events, exchange, fails, opened, pair, paused, serving

# AF_ECONET, which Linux dropped long ago.
FREE_FAMILY = 19


def vmalloc_bytes():
    """A node's replay filters are there, and they are freed after nearly all else that it has."""
    [line] = [line for line in Path("/proc/meminfo").read_text().splitlines() if line.startswith("VmallocUsed")]
    return 1024 * int(line.split()[1])


def filters_go(before, size):
    ktap.wait_for(lambda: vmalloc_bytes() < before - size * 0.9, "the replay filters to be freed")


def devices(net):
    with net.router.enter():
        return {name for _, name in socket.if_nameindex()}


def host():
    return ktap.use(lab.Lab("host"))["host"]


def busy():
    """A network under a flood from the model, which goes on until the case ends."""
    net = small(2)
    source = net.add("model")
    known = descriptors(source)
    ktap.use(flooding(visitor(source), [known[name] for name in ("relay1", "relay2", "server")]))
    ktap.wait_for(lambda: count(net["server"], "cells_delivered") > 200, "the flood")
    return net


def test_loading_starts_nothing():
    ktap.use(module.restored())
    node = host()

    def ports():
        with node.enter():
            return [len(Path("/proc/thread-self/net", name).read_text().splitlines()) - 1 for name in ("udp", "udp6")]

    module.unload()
    before = vmalloc_bytes()
    module.load()
    growth = vmalloc_bytes() - before
    equal((set(ask(node, "node-get")), ports()), ({"family", "backend"}, [0, 0]))
    with raises(errno.ENETDOWN):
        node.socket()

    # A hook would take this packet.
    with node.enter(), socket.socket(type=socket.SOCK_DGRAM) as plain:
        plain.bind((node.ipv4, lab.PORT))
        plain.sendto(b"\4" + bytes(1399), plain.getsockname())
        assert events(plain)

    ask(node, "node-set", port=lab.PORT)
    equal(ports(), [1, 1])
    assert growth < ask(node, "node-get")["filter_bytes"] / 2 < vmalloc_bytes() - before


def test_nothing_loads_the_module_but_an_administrator():
    ktap.use(module.restored())
    equal(run("modinfo", "-F", "alias", "hornet").stdout, "")
    module.unload()
    with raises(errno.EAFNOSUPPORT):
        socket.socket(hornet.AF_HORNET, socket.SOCK_DGRAM)
    status = run("hornet", "status", check=False)
    assert status.returncode and "modprobe" in status.stderr, status
    assert not module.loaded()


def test_repeated_loading():
    ktap.use(module.restored())
    node = host()
    for _ in range(5):
        ask(node, "node-set", port=lab.PORT, identity=os.urandom(32))
        with node.socket() as server, node.socket() as client:
            server.bind(("", 7))
            client.connect(("", 7))
            exchange(client, server)
        before, size = vmalloc_bytes(), ask(node, "node-get")["filter_bytes"]
        module.unload()
        filters_go(before, size)
        module.load()


def test_failed_load_unwinds():
    ktap.use(module.restored())
    node = host()
    for parameter in (f"family={socket.AF_INET.value}", "family=0", "family=1000", "backend=abacus"):
        module.unload()
        assert run("modprobe", "hornet", parameter, check=False).returncode, parameter
        assert not module.loaded() and "HORNET" not in Path("/proc/net/protocols").read_text()
        # Whose family it was keeps it, and a new namespace calls nothing that has gone.
        socket.socket(socket.AF_INET).close()
        run("unshare", "--net", "true")
        module.load()
        assert "HORNET" in Path("/proc/net/protocols").read_text()
        ask(node, "node-set")
        node.socket().close()


def test_family_parameter():
    ktap.use(module.restored())
    module.unload()
    module.load(f"family={FREE_FAMILY}")
    net = small()
    equal((hornet.family(), net["client"].json("status")["family"]), (FREE_FAMILY, FREE_FAMILY))
    client, _ = pair(net)
    equal(client.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN), FREE_FAMILY)
    net["client"].cli("ping", "server", "count", 1, "timeout", 60)
    with net["client"].enter(), raises(errno.EAFNOSUPPORT):
        socket.socket(hornet.AF_HORNET, socket.SOCK_DGRAM)


def test_rmmod_under_traffic():
    ktap.use(module.restored())
    net = busy()
    with net["relay1"].socket():
        refusal = run("rmmod", "hornet", check=False)
        assert refusal.returncode and "in use" in refusal.stderr, refusal
    relayed = count(net["relay2"], "cells_relayed")
    ktap.wait_for(lambda: count(net["relay2"], "cells_relayed") > relayed + 100, "more traffic")

    before, size = vmalloc_bytes(), ask(net["relay1"], "node-get")["filter_bytes"]
    module.unload()
    filters_go(before, 4 * size)
    ktap.wait_for(lambda: not any(node.pid for node in net), "the daemons to exit")

    # The flood goes on while the nodes start again.
    module.load()
    net.start()
    ktap.wait_for(lambda: count(net["relay1"], "drop_floor"), "the flood to reach the new node")


def test_deleting_namespaces_under_traffic():
    net = busy()
    client, server = pair(net)
    for _ in range(10):
        client.send(bytes(MAX))
    assert events(server)

    # A socket keeps its namespace, and the node in it goes on working.
    size = ask(net["server"], "node-get")["filter_bytes"]
    assert {"client", "server"} <= devices(net)
    before = vmalloc_bytes()
    for name in ("client", "server"):
        net[name].stop()
        run("ip", "netns", "delete", net[name].netns)
    message, peer = server.recvfrom(MAX)
    ktap.wait_for(lambda: server.sendto(message[:1], peer) and events(client, timeout=1), "an answer")

    for name, sock in (("server", server), ("relay1", None), ("relay2", None), ("client", client)):
        if sock:
            sock.close()
        else:
            net[name].stop()
            run("ip", "netns", "delete", net[name].netns)
        ktap.wait_for(lambda name=name: name not in devices(net), f"{name}'s device to go")
    filters_go(before, 4 * size)
    ktap.wait_for(lambda: not module.references(), "the last reference to the module to go")


def test_deleting_a_namespace_with_unsent_messages():
    net = small()
    node = net["client"]
    before, size = vmalloc_bytes(), ask(node, "node-get")["filter_bytes"]
    node.stop()
    with node.socket() as sock:
        sock.sendto(bytes(MAX), (net["server"].identity, 7))
        run("ip", "netns", "delete", node.netns)
    ktap.wait_for(lambda: "client" not in devices(net), "the device to go")
    filters_go(before, size)


def test_stopping_a_node_wakes_its_sockets():
    net = small()
    node = net["client"]
    reader, server = pair(net)
    unread = connected(node, server.getsockname())
    server.sendto(b"queued", exchange(unread, server))
    assert events(unread)
    idle, writer = serving(node), opened(node)
    pool = ThreadPoolExecutor()
    ktap.defer(pool.shutdown, wait=False)
    threads = []

    def block(sock, call):
        threads.append(Path("/proc/thread-self").resolve())
        sock.setblocking(True)
        with fails(errno.ENETDOWN, Reason.NO_NODE):
            while True:
                call()

    def asleep():
        return len(threads) == 3 and all("State:\tS" in (thread / "status").read_text() for thread in threads)

    with paused(node):
        writer.connect(server.getsockname())
        blocked = [
            pool.submit(block, reader, lambda: reader.recv(1)),
            pool.submit(block, idle, lambda: idle.recv(1)),
            pool.submit(block, writer, lambda: writer.send(bytes(MAX))),
        ]
        ktap.wait_for(lambda: not events(writer, select.POLLOUT, 0) and asleep(), "the calls to block")
        before, size = vmalloc_bytes(), ask(node, "node-get")["filter_bytes"]
        ask(node, "node-del")
    for call in blocked:
        call.result(ktap.PATIENCE)
    with fails(errno.ENETDOWN, Reason.NO_NODE):
        while True:
            equal(unread.recv(16), b"queued")
    filters_go(before, size)
    ktap.wait_for(lambda: not node.pid, "hornetd to exit")


ktap.main()
