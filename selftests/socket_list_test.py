#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The list of sockets: what "hornet socket" shows, and to whom."""

import json
import os
import resource
import socket
from pathlib import Path

import hornet
from lab import bare, far_end
from lab.bare import Bare
from lab.namespace import run
from lib import ktap
from lib.circuits import stuff
from lib.ktap import equal, wait_for
from lib.netlink import Netlink
from lib.traffic import user

ALICE, BOB = 1000, 1001
STRANGER = hornet.format_identity(bytes(range(32)))

ktap.fixture(bare.net)


def start(net):
    node = ktap.use(Bare(net, cell_rate=1000))
    node.netlink("requests")
    return node


def opened(node, kind=socket.SOCK_DGRAM, protocol=0, uid=0):
    with user(node.host, uid):
        return ktap.use(hornet.socket(type=kind, proto=protocol))


def inode(sock):
    return os.fstat(sock.fileno()).st_ino


def entry(node, sock):
    [found] = [item for item in node.host.json("socket") if item["inode"] == inode(sock)]
    return found


def shows(node, sock, **expected):
    found = entry(node, sock)
    equal({key: found[key] for key in expected}, expected)


def test_datagram_sockets(net):
    node = start(net)
    own = hornet.format_identity(node.identity)
    equal((node.host.json("socket"), node.host.cli("socket").stdout), ([], ""))
    for protocol, name in enumerate(("onion", "core", "ota")):
        shows(node, opened(node, protocol=protocol), type="datagram", protocol=name, state="unconnected", local="*:0",
              peer=None, rx_queue=0, tx_queue=0, uid=0)

    server, client, waiting = opened(node), opened(node, uid=ALICE), opened(node)
    server.bind((own, 7))
    client.connect((own, 7))
    shows(node, client, state="connected", peer=f"{own}:7", uid=ALICE)
    client.send(bytes(500))
    wait_for(lambda: entry(node, server)["rx_queue"] >= 500, "the message to show")
    server.recv(500)
    shows(node, server, state="listening", local=f"{own}:7", peer=None, rx_queue=0)
    waiting.sendto(bytes(500), (STRANGER, 7))
    assert entry(node, waiting)["tx_queue"] >= 500


def test_stream_sockets(net):
    node = start(net)
    own = hornet.format_identity(node.identity)
    listener, near, calling = (opened(node, socket.SOCK_STREAM) for _ in range(3))
    shows(node, near, type="stream", protocol="onion", state="unconnected", peer=None)
    calling.setblocking(False)
    calling.connect_ex((STRANGER, 80))
    shows(node, calling, state="connecting", peer=f"{STRANGER}:80")

    listener.bind(("", far_end.PORT))
    listener.listen(5)
    near.connect((own, far_end.PORT))
    shows(node, listener, state="listening", local=f"*:{far_end.PORT}", rx_queue=1, tx_queue=5)
    far = ktap.use(listener.accept()[0])
    shows(node, listener, rx_queue=0)
    shows(node, far, state="connected", peer=far.getpeername()[0])
    shows(node, near, state="connected", peer=f"{own}:{far_end.PORT}")

    near.settimeout(ktap.PATIENCE)
    size, = stuff([near], 0.2)
    wait_for(lambda: entry(node, near)["tx_queue"] + entry(node, far)["rx_queue"] == size, "the queues to add up")
    assert entry(node, near)["tx_queue"] and entry(node, far)["rx_queue"]
    far.close()
    wait_for(lambda: entry(node, near)["state"] == "closed", "the reset")
    equal(len(node.host.json("socket")), 3)


def test_processes(net):
    node, comm = start(net), Path("/proc/self/comm")
    sock = opened(node)
    copy = ktap.use(sock.dup())
    ktap.defer(comm.write_text, comm.read_text().strip())
    comm.write_bytes(b"a\x1b[2J\n\xffb")
    numbers = sorted(item.fileno() for item in (sock, copy))
    shows(node, sock, processes=[{"name": "a?[2J??b", "pid": os.getpid(), "fd": number} for number in numbers])
    copy.close()
    sock.connect((STRANGER, 7))
    equal(node.host.cli("-s", "socket", "list").stdout.splitlines(), [
        f"datagram onion connected recv-q 0 send-q 0 uid 0 inode {inode(sock)}",
        "    local   *:0",
        f"    peer    {STRANGER}:7",
        f"    process a?[2J??b pid {os.getpid()} fd {sock.fileno()}",
    ])


def test_sockets_that_outlive_their_node(net):
    """They pin the module, so the list must have them."""
    with Bare(net, cell_rate=1000) as node:
        old = opened(node)
    shows(node, old, state="stopped")
    node = start(net)
    shows(node, opened(node), state="unconnected")
    shows(node, old, state="stopped")
    equal(net["peers"].json("socket"), [])


def test_a_long_dump_ends_while_sockets_come_and_go(net):
    node = start(net)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    ktap.defer(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, max(limits[1], 4096)))
    with node.host.enter():
        socks = [ktap.use(hornet.socket()) for _ in range(2000)]
        lasting, passing, seen = [inode(sock) for sock in socks[::2]], socks[1::2], []
        equal(len(node.host.json("socket")), len(socks))
        for item in node.nl.replies("socket-get", {}, dump=True):
            seen.append(item["inode"])
            assert len(seen) <= len(socks), "the dump does not end"
            passing.pop(0).close()
            passing.append(ktap.use(hornet.socket()))
    equal(len(set(seen)), len(seen))
    assert set(lasting) <= set(seen)


def three_users(node):
    socks = {uid: opened(node, uid=uid) for uid in (0, ALICE, BOB)}
    for uid, sock in socks.items():
        sock.connect((STRANGER, uid + 1))
    equal(len(node.host.json("socket")), 3)
    return socks


def listed_for(node, uid, *wrapper):
    command = "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *wrapper, "hornet", "-j", "socket"
    with node.host.enter():
        return [(item["peer"], item["uid"]) for item in json.loads(run(*command).stdout)]


def test_a_user_sees_only_their_own(net):
    node = start(net)
    socks = three_users(node)
    equal(listed_for(node, ALICE), [(f"{STRANGER}:{ALICE + 1}", ALICE)])
    equal(listed_for(node, BOB + 1), [])

    # Who opened the netlink socket counts, so getting root to write to it gains nothing.
    with user(node.host, BOB):
        nl = ktap.use(Netlink())
    equal([item["inode"] for item in nl.dump("socket-get")], [inode(socks[BOB])])


def test_root_of_a_user_namespace_sees_no_more(net):
    if not os.path.exists("/proc/self/ns/user"):
        ktap.skip("this kernel has no user namespaces")
    node = start(net)
    three_users(node)
    for inside in 0, BOB:
        equal(listed_for(node, ALICE, "unshare", f"--map-user={inside}"), [(f"{STRANGER}:{ALICE + 1}", inside)])


ktap.main()
