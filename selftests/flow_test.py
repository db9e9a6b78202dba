#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What happens behind a socket: paths, renewal, failures and limits. Time passes by advancing the nodes' clocks."""

import errno
import os
import select
import signal
import socket

import hornet
import lab
from hornet import Reason
from lab.topologies import lone, small
from lib import ktap
from lib.ktap import equal, raises
from lib.traffic import (
    MAX,
    Stream,
    ask,
    connected,
    count,
    events,
    exchange,
    fails,
    opened,
    pair,
    paused,
    recover,
    relays,
    serving,
    sessions,
)

NOBODY = hornet.format_identity(bytes(range(32)))


@ktap.fixture
def net():
    with lab.star(hornet.HORNET_MAX_RELAYS) as network:
        yield network


def advance(nodes, seconds):
    for node in nodes:
        ask(node, "clock-set", advance=seconds)


def current(net, server):
    [session] = [session for session in sessions(net["client"], server) if session.get("current")]
    return session


def paths(net, server):
    session = current(net, server)
    return relays(net, session["forward_path"]), relays(net, session["backward_path"])


def fail_with(sock, code, reason):
    sock.send(b"x")
    with fails(code, reason):
        sock.recv(1)


def test_path_lengths(net):
    for length in range(hornet.HORNET_MAX_RELAYS + 1):
        server, client = serving(net["server"]), opened(net["client"])
        client.set_path_length(length)
        equal(client.get_path_length(), length)
        client.connect(server.getsockname())
        exchange(client, server, os.urandom(3000))
        there, back = paths(net, server)
        equal([len(there), len(set(there)), len(back), len(set(back))], [length or 3] * 4)
        equal((there[0], back[-1]), ("relay1", "relay1"))


def test_explicit_path(net):
    chosen = ["relay5", "relay2"]
    server, client = serving(net["server"]), opened(net["client"])
    client.set_path(net[name].identity for name in chosen)
    equal(client.get_path(), [net[name].identity for name in chosen])
    client.connect(server.getsockname())
    exchange(client, server)
    equal(paths(net, server), (chosen, chosen[::-1]))

    before = {node.name: count(node, "cells_relayed") for node in net}
    for _ in range(100):
        exchange(client, server)
    equal({node.name for node in net if count(node, "cells_relayed") - before[node.name] >= 200}, set(chosen))


def test_path_options_are_checked(net):
    sock = opened(net["client"])
    names = [node.identity for node in net]
    for length in (-1, hornet.HORNET_MAX_RELAYS + 1):
        with raises(errno.EINVAL):
            sock.set_path_length(length)
    for path in (names[:7], [names[1], names[2], names[1]]):
        with raises(errno.EINVAL):
            sock.set_path(path)
    with raises(errno.EINVAL):
        sock.setsockopt(hornet.SOL_HORNET, hornet.HORNET_PATH, bytes(33))
    sock.set_path(names[1:3])
    sock.set_path([])
    equal(sock.get_path(), [])

    sock.connect(serving(net["server"]).getsockname())
    with raises(errno.EISCONN):
        sock.set_path_length(2)
    with raises(errno.EISCONN):
        sock.set_path(names[1:3])


def test_unusable_path(net):
    server = serving(net["server"])
    for stranger in (NOBODY, net["client"].identity):
        sock = opened(net["client"])
        sock.set_path([net["relay1"].identity, stranger])
        with paused(net["client"]):
            sock.sendto(b"x", server.getsockname())
        with fails(errno.ENETUNREACH, Reason.BAD_PATH):
            sock.recv(1)


def test_sockets_share_no_session(net):
    server = serving(net["server"])
    for _ in range(3):
        exchange(connected(net["client"], server.getsockname()), server)
    equal(len({session["flow"] for session in sessions(net["client"], server)}), 3)


def test_every_way_to_learn_of_a_failure(net):
    address = (net["server"].identity, 2001)
    sock = connected(net["client"], address)
    equal(events(sock), select.POLLERR)
    equal(sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), errno.ECONNREFUSED)
    equal((sock.reason(), events(sock, timeout=0)), (Reason.REFUSED, 0))

    sock.send(b"x")
    equal(events(sock), select.POLLERR)
    with fails(errno.ECONNREFUSED, Reason.REFUSED):
        sock.send(b"x")

    sock.setblocking(True)
    fail_with(sock, errno.ECONNREFUSED, Reason.REFUSED)

    # Each error was reported once, and the next message starts afresh.
    exchange(sock, serving(net["server"], address[1]))


def test_unconnected_socket_hears_of_failures(net):
    sock = opened(net["client"])
    equal(sock.reason(), Reason.NONE)
    sock.sendto(b"x", (NOBODY, 7))
    with fails(errno.EHOSTUNREACH, Reason.NO_DESCRIPTOR):
        sock.recvfrom(1)


def test_server_closes(net):
    client, server = pair(net)
    server.close()
    with fails(errno.ECONNREFUSED, Reason.REFUSED):
        client.send(b"x")
        client.recv(1)


def test_server_restarts(net):
    client, server = pair(net)
    port = server.getsockname()[1]
    server.close()
    server = serving(net["server"], port)
    ktap.wait_for(lambda: not sessions(net["client"], server), "the client to forget the flow")
    equal(events(client, timeout=0), 0)
    exchange(client, server)


def test_nothing_vanishes_when_a_server_restarts(net):
    """A message that races with the news of the close either arrives or is reported."""
    client, server = pair(net)
    port = server.getsockname()[1]
    for _ in range(20):
        successor = opened(net["server"])
        server.close()
        successor.bind(("", port))
        server = successor
        client.send(b"x")
        if client in select.select([client, server], [], [], ktap.PATIENCE)[0]:
            with fails(errno.ECONNREFUSED, Reason.REFUSED):
                client.recv(1)
        else:
            equal(server.recv(1, socket.MSG_DONTWAIT), b"x")
        exchange(client, server)


def test_traffic_outlives_the_daemons(net):
    with Stream(*pair(net)) as stream:
        for name in ("client", "relay1", "server"):
            net[name].stop(signal.SIGKILL)
            stream.progress()
            net[name].start()
            stream.progress()
    pair(net)


def test_renewal_loses_nothing(net):
    client, server = pair(net)
    first = current(net, server)

    def renewed():
        now = ask(net["client"], "node-get")["time"]
        return all(
            any(session.get("confirmed") and session["expiry"] - now > 40 for session in sessions(net[name], server))
            for name in ("client", "server")
        )

    with Stream(client, server) as stream:
        for _ in range(20):
            advance(net, 20)
            ktap.wait_for(renewed, "a session with time left")
            stream.progress()
    assert current(net, server)["expiry"] >= first["expiry"] + 240
    equal(len(stream.peers), 1)


def test_flow_leaves_a_dead_relay(net):
    client, server = pair(net)
    peer = exchange(client, server)
    dead = paths(net, server)[0][1]
    net.router.ip(f"link set {dead} down")
    equal(recover(client, server), peer)
    there, back = paths(net, server)
    assert dead not in there + back and (len(there), len(back), there[0]) == (3, 3, "relay1"), (there, back)


def test_too_few_relays():
    net = small()
    sock = opened(net["client"])
    sock.set_path_length(2)
    with paused(net["client"]):
        sock.sendto(b"x", serving(net["server"]).getsockname())
    with fails(errno.ENETUNREACH, Reason.NO_RELAYS):
        sock.recv(1)
    equal(count(net["client"], "drop_unsent"), 1)


def test_silent_destination_and_guard():
    net = small()
    for name, code, reason in (
        ("server", errno.EHOSTUNREACH, Reason.NO_ANSWER),
        ("relay1", errno.ENETUNREACH, Reason.NO_GUARD),
    ):
        net.router.ip(f"link set {name} down")
        fail_with(connected(net["client"], (net["server"].identity, 7)), code, reason)


def test_no_daemon():
    node = lone("client")
    node.stop()
    fail_with(connected(node, (NOBODY, 7)), errno.ENETDOWN, Reason.NO_DAEMON)


def test_stuck_daemon():
    node = lone("client")
    with paused(node):
        sock = connected(node, (NOBODY, 7))
        with fails(errno.EHOSTUNREACH, Reason.NO_ANSWER):
            sock.recv(1)


def test_stopping_the_node():
    node = lone("client")
    server = serving(node)
    client = connected(node, server.getsockname())
    node.stop()
    node.cli("stop")
    assert events(server) & select.POLLERR
    node.start()
    for _ in range(2):
        with fails(errno.ENETDOWN, Reason.NO_NODE):
            client.send(b"x")
        with fails(errno.ENETDOWN, Reason.NO_NODE):
            server.recv(1)
    server = serving(node)
    exchange(connected(node, server.getsockname()), server)


def test_idle_flows_end():
    net = small()
    server, client = serving(net["server"]), opened(net["client"])
    client.sendto(b"x", server.getsockname())
    _, peer = server.recvfrom(MAX)
    began = ask(net["client"], "node-get")["uptime"]

    def ended(name):
        advance(net, 20)
        return not ask(net[name], "node-get")["flows"]

    ktap.wait_for(lambda: ended("client"), "the client's flow to end")
    assert ask(net["client"], "node-get")["uptime"] - began >= 300
    equal(events(client, timeout=0), 0)
    ktap.wait_for(lambda: ended("server"), "the server's flow to end")
    with fails(errno.EHOSTUNREACH, Reason.PEER_GONE):
        server.sendto(b"x", peer)


def test_incomplete_messages_are_dropped():
    net = small()
    client, server = pair(net)
    net.router.nft("""table inet loss { chain forward {
        type filter hook forward priority 0; iifname client numgen inc mod 20 10 drop
    }; }""")
    client.send(bytes(MAX))
    ktap.wait_for(lambda: count(net["server"], "drop_reassembly"), "the rest of the message to be given up")
    equal(events(server, timeout=0), 0)
    net.router.nft("flush ruleset")
    exchange(client, server, os.urandom(MAX))


def test_least_recently_used_flow_goes():
    node = lone("client")
    client, servers = opened(node), [serving(node) for _ in range(257)]
    peers = []
    for server in servers:
        client.sendto(b"x", server.getsockname())
        peers.append(server.recvfrom(1)[1])
    for server, peer in zip(servers[:2], peers, strict=False):
        server.sendto(b"x", peer)
    equal(client.recvfrom(1)[1], servers[1].getsockname())
    equal(events(client, timeout=0), 0)


def test_more_sessions_than_keep_prepared_keys():
    network = small()
    server = serving(network["server"])
    for number in range(260):
        exchange(connected(network["client"], server.getsockname()), server, number.to_bytes(2) * 1000)


def test_flows_of_one_user():
    node = lone("client")
    servers = [serving(node).getsockname() for _ in range(32)]
    clients = [opened(node) for _ in range(32)]
    for client in clients:
        for address in servers:
            client.sendto(b"", address)
    with fails(errno.ENOBUFS, Reason.LIMIT):
        connected(node, servers[0])
    clients[0].close()
    connected(node, servers[0])


ktap.main()
