#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Renewal in real time, with no clock advanced, and the limits that take many flows to reach."""

import errno
import itertools
import socket

import hornet
import lab
from hornet import Reason
from lab import bare
from lab.bare import Bare
from lab.ends import ModelSource
from lib import ktap
from lib.traffic import Stream, connected, fails, pair, sessions


def test_sessions_svs_and_link_keys_change_without_loss():
    net = ktap.use(lab.line3())
    client, server = pair(net)
    [first] = sessions(net["client"], server)

    # SVs and link keys change after 10 minutes.
    def eleven_minutes_on():
        stream.progress()
        return min(session["expiry"] for session in sessions(net["client"], server)) > first["expiry"] + 660

    with Stream(client, server) as stream:
        ktap.wait_for(eleven_minutes_on, "sessions to renew", timeout=1000)
    ktap.equal(len(stream.peers), 1)
    ktap.note(f"{stream.count} messages went there and back")


def test_limits_on_incoming_flows():
    node = ktap.use(Bare(ktap.use(bare.network("node"))))
    peer, numbers = node.neighbour(), itertools.count(1)
    servers = [ktap.use(node.host.socket()) for _ in range(4)]
    for port, server in enumerate(servers, 7):
        server.bind(("", port))
    source = ModelSource(node, peer)
    source.add_session()
    source.flow.send(b"first")
    oldest = servers[0].recvfrom(100)[1]

    def visit(port, times):
        """Returns how many flows the node then has."""
        expiry = node.expiry()
        for number in itertools.islice(numbers, times):
            node.nl.do("session-accept", id=1 << 31 | number, token=number.to_bytes(16), identity=node.identity,
                       port=port, protocol=0, socket_type=socket.SOCK_DGRAM, expiry=expiry, first_hop=peer.node_id,
                       tx_key=bytes(16), rx_key=bytes(16))
        return node.nl.do("node-get")["flows"]

    ktap.equal(visit(7, 4096), 4096)
    with fails(errno.EHOSTUNREACH, Reason.PEER_GONE):
        servers[0].sendto(b"x", oldest)
    ktap.equal(visit(0, 300), 4096 + 256)
    visit(8, 4096)
    ktap.equal(visit(9, 4096), 12288)
    with ktap.raises(errno.ENOBUFS):
        visit(10, 1)
    # The rest is kept for this node's own users.
    connected(node.host, (hornet.format_identity(bytes(32)), 7))
    ktap.equal(node.nl.do("node-get")["flows"], 12289)


ktap.main(timeout=1200)
