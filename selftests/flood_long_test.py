#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Floods that only the native kernel or a real machine takes in fast enough."""

import os
import socket

from lab import bare, ends
from lab.bare import Bare, udp_socket
from lab.ends import ModelSource, unread
from lib import ktap
from lib.ktap import equal
from model.body import make_body
from model.layers import BodyType


@ktap.fixture
def net():
    with bare.network("node", "elsewhere") as lab:
        yield lab


def test_hoarded_fragments_give_way(net):
    """Over 32 MiB of incomplete messages come in, and a whole one still gets through."""
    # High enough that the rate limit plays no part.
    node = ktap.use(Bare(net, cell_rate=50_000))
    server, peer = ktap.use(ends.serve(node)), node.neighbour()
    hoards = []
    for _ in range(32):
        source = ModelSource(node, peer)
        session = source.add_session()
        firsts = [source.flow.take_seq(66) for _ in range(8)]
        hoards.append([session.cell(make_body(first + index, BodyType.DATA, bytes(992), index, 66))
                       for first in firsts for index in range(65)])
    honest = ModelSource(node, peer)
    session = honest.add_session()
    message = os.urandom(3000)
    hoards.append([session.cell(body) for body in honest.flow.cut(message)])

    peer.keys = peer.rekey()
    before = node.nl.counters()
    for hoard in hoards:
        peer.send_burst([peer.keys.seal(cell) for cell in hoard])
        peer.sync()
    equal(list(node.drops(before)), ["reassembly"])
    equal(unread(server), [message])


def test_handshake_flood_leaves_other_networks(net):
    node = ktap.use(Bare(net))
    handshakes, flooder = node.netlink("handshakes"), node.neighbour()
    handshakes.sock.setsockopt(socket.SOL_SOCKET, bare.SO_RCVBUFFORCE, 256 << 20)
    honest = ktap.use(udp_socket(net["elsewhere"]))
    flood = [b"\1" + bytes(1399)] * 400

    def flooded():
        flooder.send_burst(flood * 25)
        return node.nl.counters()["drop_handshake_rate"]

    ktap.wait_for(flooded, "the limit on handshakes")
    for number in range(1, 21):
        flooder.send_burst(flood)
        honest.sendto(bytes([1, 0, 0, 0, number]) + bytes(1395), node.endpoint)
        flooder.sock.sendto(bytes([2, 0, 0, 0, number]) + bytes(1395), node.endpoint)

    wanted = {(kind, number) for kind in (1, 2) for number in range(1, 21)}
    while wanted:
        start = node.event(handshakes, "handshake-ntf")["handshake"]
        wanted.discard((start[0], start[4]))


ktap.main()
