#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Renewal in real time, with no clock advanced, and the limits that take many flows to reach."""

import errno

import lab
from hornet import Reason
from lib import ktap
from lib.traffic import Stream, ask, connected, exchange, fails, pair, serving, sessions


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
    node = ktap.use(lab.Lab("client"))["client"]
    node.init("client")
    node.start()
    servers = [serving(node) for _ in range(4)]
    oldest = exchange(connected(node, servers[0].getsockname()), servers[0])

    def visit(server, times):
        """A server keeps the flow of a client that has gone for another minute."""
        for _ in range(times):
            with node.socket() as client:
                client.connect(server.getsockname())

    visit(servers[0], 4096)
    ktap.equal(ask(node, "node-get")["flows"], 4096)
    with fails(errno.EHOSTUNREACH, Reason.PEER_GONE):
        servers[0].sendto(b"x", oldest)
    with fails(errno.ENOBUFS, Reason.LIMIT):
        for server in servers[1:]:
            visit(server, 4096)
    ktap.equal(ask(node, "node-get")["flows"], 16384 - 1)


ktap.main(timeout=1200)
