#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""One user or one neighbour must not use up the circuits, or their memory, that the others need."""

import errno
import os
import select
import socket
import tempfile
from pathlib import Path

import hornet
from lab import bare, far_end
from lab.namespace import run
from lab.sides import Side, opening_to, random_bodies, start, through
from lib import ktap
from lib.circuits import MIB, drain, is_reset, stuff
from lib.ktap import equal, wait_for
from lib.traffic import fails
from model.shared import MAX_CREDIT, WINDOW

ktap.fixture(bare.net)


def own_stream(node, listener, uid=0):
    """From a user to the node's own identity."""
    with node.host.enter():
        os.seteuid(uid)
        try:
            near = ktap.use(hornet.socket(socket.SOCK_STREAM))
        finally:
            os.seteuid(0)
    near.settimeout(ktap.PATIENCE)
    near.connect((hornet.format_identity(node.identity), far_end.PORT))
    far = ktap.use(listener.accept()[0])
    far.settimeout(ktap.PATIENCE)
    return near, far


def test_one_user_leaves_circuits_to_others(net):
    node, a, b = start(net, neighbour_circuits=10)
    listener = far_end.listen(node)
    streams = [own_stream(node, listener, 1000) for _ in range(5)]
    # A closed socket whose data is still on its way counts too.
    size, = stuff([streams[0][0]], 0.2)
    streams[0][0].close()
    with fails(errno.ENOBUFS, hornet.Reason.LIMIT):
        own_stream(node, listener, 1000)
    own_stream(node, listener, 1001)
    equal(drain(streams[0][1]), size)
    wait_for(lambda: node.circuit_count() == 5, "the circuit to go")
    own_stream(node, listener, 1000)

    node.nl.do("node-set", neighbour_circuits=100, max_circuits=24)
    for _ in range(12):
        own_stream(node, listener, 1000)
    with fails(errno.ENOBUFS, hornet.Reason.LIMIT):
        own_stream(node, listener, 1000)
    through(a, b).carries()


def test_one_neighbour_cannot_silence_another(net):
    node, a, b = start(net, neighbour_circuits=24)
    c = Side(node)
    for _ in range(18):
        through(a, b)
    a.refused("circuit_limit", opening_to(b))
    for _ in range(6):
        through(c, b)
    c.refused("circuit_limit", opening_to(b))
    through(b, c).carries()


def test_closes_that_are_not_read_keep_their_places(net):
    node, a, b = start(net, neighbour_circuits=8)
    marker = through(b, b)
    # Fill the connection to a, which from here on reads nothing.
    node.peers.sysctl("net.ipv4.tcp_rmem", "4096 8192 8192")
    ktap.defer(node.peers.sysctl, "net.ipv4.tcp_rmem", "4096 131072 6291456")
    loud = through(a, b)
    loud.previous.channel.grant(MAX_CREDIT - WINDOW)
    while credit := loud.next.channel.credit:
        loud.next.send(*random_bodies(credit))
        marker.carries()
        marker.carries()
    # How much the node hands to TCP follows the pacing rate, which moves until the last acknowledgement.
    to_a = f"dport = {a.wire.sock.getsockname()[1]}"
    wait_for(lambda: "backoff:" in node.host.run("ss", "-Htni", to_a).stdout, "TCP to probe the closed window")

    for _ in range(7):
        through(a, b).next.abort()
        wait_for(lambda: node.circuit_count() == 2, "the circuit to go")
    before = node.nl.counters()
    late = a.open(opening_to(b))
    wait_for(lambda: node.drops(before) or node.circuit_count() > 2, "the opening to arrive")
    equal(node.drops(before), {"circuit_limit": 1})
    equal(late.rest(), [])
    through(a, b).carries()


def test_closed_sockets_evict_their_own_user(net):
    node, _, _ = start(net, circuit_memory=64, neighbour_memory=2)
    listener = far_end.listen(node)
    # The oldest queue of all, but not this user's.
    near, far = own_stream(node, listener, 1001)
    size, = stuff([near], 0.2)
    near.close()

    streams = [own_stream(node, listener, 1000) for _ in range(32)]
    assert sum(stuff([near for near, _ in streams])) > 2 * MIB
    for near, _ in streams:
        near.close()
    wait_for(lambda: any(is_reset(far) for _, far in streams), "an eviction")
    wait_for(lambda: node.nl.do("node-get")["circuit_bytes"] < 1.5 * MIB, "the memory to be freed")
    equal(drain(far), size)


def test_received_data_is_charged_to_the_cgroup(net):
    node, _, _ = start(net)
    root = Path(ktap.use(tempfile.TemporaryDirectory()))
    run("mount", "-t", "cgroup2", "none", root)
    ktap.defer(run, "umount", root)
    if "memory" not in (root / "cgroup.controllers").read_text():
        ktap.skip("this kernel has no memory cgroups")
    (root / "cgroup.subtree_control").write_text("+memory")
    (group := root / f"hornet{os.getpid()}").mkdir()
    ktap.defer(group.rmdir)
    home = root / Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()

    (group / "cgroup.procs").write_text("0")
    try:
        listener = far_end.listen(node)
    finally:
        (home / "cgroup.procs").write_text("0")
    near, far = own_stream(node, listener)
    far.setsockopt(socket.SOL_SOCKET, bare.SO_RCVBUFFORCE, 16 * MIB)
    near.sendall(bytes(8 * MIB))
    wait_for(lambda: int((group / "memory.current").read_text()) >= 8 * MIB, "the charge")


def test_reader_that_wants_more_than_was_full(net):
    """Between two sockets of one node, no packet comes to wake the circuit."""
    node, _, _ = start(net)
    listener = far_end.listen(node)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 40_000)

    near, far = own_stream(node, listener)
    stuff([near], 0.5)
    drain(far, 10_000)
    far.setblocking(True)
    equal(len(far.recv(40_000, socket.MSG_PEEK | socket.MSG_WAITALL)), 40_000)

    stuff([near], 0.5)
    far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 80_000)
    far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 70_000)
    assert select.select([far], [], [], ktap.PATIENCE)[0], "the larger buffer was never filled"


ktap.main()
