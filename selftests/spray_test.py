#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Sprayed flows: the receiver's order and reports against a bare node, and pools in whole networks."""

import errno
import json
import os
import select
import socket
import statistics
from collections import Counter

import hornet
from hornet import HORNET_PATHS, HORNET_PATHS_PACKET, HORNET_PATHS_POOL, HORNET_PATHS_SINGLE, SOL_HORNET

import lab
from lab import authority, bare, ends
from lab.bare import flip, route, start
from lab.capture import SO_RCVBUFFORCE
from lib import ktap
from lib.ktap import equal, raises, wait_for
from lib.networks import add_service, kill_node, revive_node
from lib.nodes import move_clocks, now
from lib.traffic import MAX, count, exchange, opened, recover, relays, serving, sessions
from model.ahdr import data_step
from model.body import Session, content, cut, make_body
from model.layers import AHDR_SIZE, Body, BodyType, Role
from model.primitives import decipher, undo_layers
from model.segment import make_fs

POOL, ASK, REPORT, HELD_MAX = 8, 0x01, BodyType.REPORT, 2048
MIDDLES = [f"relay{number}" for number in range(2, 6)]

ktap.fixture(bare.net, "wires")


@ktap.fixture
def net():
    """Each path is the guard and one of four others."""
    with lab.star(5, start=False) as network:
        network["client"].configure("client", path_length=2)
        network.start()
        yield network


class Source:
    """The source of a sprayed flow to a bare node, which numbers its bodies as the test says."""

    def __init__(self, wires, sessions=2, protocol=1):
        self.node, self.link, _ = start(wires, cell_rate=50000)
        self.sock = ktap.use(ends.serve(self.node))
        self.sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self.token, self.sv, self.sessions, self.seq = os.urandom(16), os.urandom(32), [], 0
        for _ in range(sessions):
            session = self.add_session(protocol)
            self.link.send(session.cell(make_body(self.take(), BodyType.PATH, session.backward_ahdr)))
            equal(self.receive()[1].type, BodyType.ACK)

    def add_session(self, protocol):
        number, expiry, s = len(self.sessions), self.node.expiry(), os.urandom(16)
        forward = route(self.node.mint(1000 + number, Role.DELIVER, expiry))
        backward = route((s, make_fs(self.sv, s, number, expiry, Role.DELIVER)))
        session = Session(b"", expiry, os.urandom(16), os.urandom(16), forward.ahdr, backward.ahdr, forward.layers,
                          backward.layers)
        self.node.nl.do("session-accept", id=1000 + number, token=self.token, identity=self.node.identity,
                        port=ends.PORT, protocol=protocol, socket_type=socket.SOCK_DGRAM, expiry=expiry,
                        first_hop=self.link.node_id, tx_key=session.rx_key, rx_key=session.tx_key)
        self.sessions.append(session)
        return session

    def take(self, count=1):
        self.seq += count
        return self.seq - count

    def data(self, message):
        return make_body(self.take(), BodyType.DATA, message, 0, 1)

    def burst(self, bodies):
        """In one go, and in each session by turns."""
        cells = self.link.meanwhile(self.sessions[at % len(self.sessions)].cell(body) for at, body in enumerate(bodies))
        self.link.send_burst([self.link.keys.seal(cell) for cell in cells])

    def open(self, cell):
        """The number of the session, and the body."""
        segment, _, cell = data_step([self.sv], cell)
        session = self.sessions[segment.id]
        return segment.id, Body(decipher(session.rx_key, undo_layers(session.rx_layers, cell[8 + AHDR_SIZE :])))

    def receive(self):
        return self.open(self.link.receive())

    def counter(self, name):
        return self.node.nl.counters()[name]


def test_order_is_restored(wires):
    source = Source(wires)
    short = [source.data(b"%d" % number) for number in range(20)]
    padding = make_body(source.take(), BodyType.PADDING)
    long = os.urandom(5000)
    source.burst([*short, padding, *cut(source.take(6), long), source.data(b"last")][::-1])
    equal([source.sock.recv(MAX) for _ in range(22)], [*map(content, short), long, b"last"])
    equal((source.counter("order_gaps"), source.counter("order_late")), (0, 0))


def test_a_single_path_holds_nothing_back(wires):
    source = Source(wires, protocol=0)
    source.burst([source.data(b"first"), source.data(b"second")][::-1])
    equal([source.sock.recv(MAX), source.sock.recv(MAX)], [b"second", b"first"])


def test_a_gap_is_given_up_and_its_body_comes_late(wires):
    source = Source(wires)
    missing = source.data(b"missing")
    source.burst([source.data(b"a"), source.data(b"b")][::-1])
    equal([source.sock.recv(MAX), source.sock.recv(MAX)], [b"a", b"b"])
    source.burst([missing])
    equal(source.sock.recv(MAX), b"missing")
    equal((source.counter("order_gaps"), source.counter("order_late")), (1, 1))
    source.link.refused("window", source.sessions[1].cell(missing))


def test_more_than_can_be_held_loses_nothing(wires):
    source = Source(wires)
    source.take()
    bodies = [source.data(b"%d" % number) for number in range(HELD_MAX + 200)]
    source.burst(bodies)
    equal([source.sock.recv(MAX) for _ in bodies], [*map(content, bodies)])


def test_a_jump_beyond_the_window_releases_what_is_held(wires):
    source = Source(wires)
    source.take()
    first = source.data(b"first")
    source.take(1 << 40)
    source.burst([first, source.data(b"second")])
    equal([source.sock.recv(MAX), source.sock.recv(MAX)], [b"first", b"second"])


def test_rule_11_a_report_counts_damage_as_received(wires):
    source = Source(wires)
    session = source.sessions[1]
    source.link.refused("damaged", flip(session.cell(source.data(b"x")), 1000))
    asking = source.data(b"y")
    asking.flags = ASK
    source.link.send(session.cell(asking))
    number, report = source.receive()
    equal((number, report.type, content(report)), (1, REPORT, asking.seq.to_bytes(8) + (3).to_bytes(4)))


def test_flags_and_reports_are_checked(wires):
    source = Source(wires)
    wrong = [source.data(b"x"), make_body(source.take(), BodyType.PATH, bytes(AHDR_SIZE)),
             make_body(source.take(), REPORT, bytes(11))]
    wrong[0].flags, wrong[1].flags = 0x02, ASK
    source.link.refused("body", *map(source.sessions[0].cell, wrong))
    with raises(errno.ECONNREFUSED):
        source.add_session(protocol=0)


def test_a_single_path_takes_no_asks_or_reports(wires):
    source = Source(wires, protocol=0)
    asking = source.data(b"x")
    asking.flags = ASK
    source.link.refused("body", *map(source.sessions[0].cell, [asking, make_body(source.take(), REPORT, bytes(12))]))


def test_a_destination_leaves_a_session_that_does_not_report(wires):
    source = Source(wires, sessions=3)
    unconfirmed = source.sessions.index(source.add_session(protocol=1))
    source.burst([source.data(b"x")])
    peer, received, asks = source.sock.recvfrom(MAX)[1], Counter(), Counter()

    def sessions_used():
        for _ in range(100):
            source.sock.sendto(b"x", peer)
        used = set()
        for number, body in map(source.open, source.link.sync()):
            received[number] += 1
            asks[number] += body.flags == ASK
            used |= {number} if body.type == BodyType.DATA else set()
            if body.flags == ASK and number:
                report = body.seq.to_bytes(8) + (received[number] + 1).to_bytes(4)
                source.link.send(source.sessions[number].cell(make_body(source.take(), REPORT, report)))
        return used

    wait_for(lambda: sessions_used() and asks[0] >= 3, "asks in the silent session")
    wait_for(lambda: all(0 not in sessions_used() for _ in range(10)), "the silent session to get no data")
    equal(received[unconfirmed], 0)


def pool_of(node, server):
    return [session for session in sessions(node, server) if session.get("source") and session.get("current")]


def spray(node, address, server, mode=HORNET_PATHS_POOL):
    """A client whose pool is full."""
    client = opened(node)
    client.set_paths(mode)
    client.connect(address)
    exchange(client, server)
    wait_for(lambda: sum("confirmed" in session for session in pool_of(node, server)) >= POOL, "the pool to fill")
    return client


def sprayed_pair(net):
    server = serving(net["server"])
    return spray(net["client"], server.getsockname(), server), server


def test_the_option(net):
    sock = opened(net["client"])
    equal(sock.get_paths(), HORNET_PATHS_SINGLE)
    for wrong in (-1, 3):
        with raises(errno.EINVAL):
            sock.set_paths(wrong)
    for mode in (HORNET_PATHS_PACKET, HORNET_PATHS_SINGLE, HORNET_PATHS_POOL):
        sock.set_paths(mode)
        equal(sock.get_paths(), mode)
    sock.connect((net["server"].identity, 7))
    with raises(errno.EISCONN):
        sock.set_paths(HORNET_PATHS_SINGLE)
    with net["client"].enter(), hornet.socket(socket.SOCK_STREAM) as stream, raises(errno.ENOPROTOOPT):
        stream.setsockopt(SOL_HORNET, HORNET_PATHS, HORNET_PATHS_POOL)


def test_both_directions_are_spread(net):
    client, server = sprayed_pair(net)
    before = {session["id"]: session for session in pool_of(net["client"], server)}
    for _ in range(10):
        exchange(client, server, os.urandom(MAX))
    pool = [session for session in pool_of(net["client"], server) if session["id"] in before]
    for cells, path, middle in (("tx_cells", "forward_path", 1), ("rx_cells", "backward_path", 0)):
        equal({relays(net, session[path])[middle] for session in pool}, set(MIDDLES))
        # Checks and reports alone come to far fewer.
        assert sum(session[cells] - before[session["id"]][cells] > 20 for session in pool) >= 2, pool


def test_rule_10_a_pool_keeps_the_guard(net):
    _, server = sprayed_pair(net)
    for session in pool_of(net["client"], server):
        equal((relays(net, session["forward_path"])[0], relays(net, session["backward_path"])[-1]), ("relay1",) * 2)


def test_weights_are_exponential(net):
    weights = [session["weight"] for _ in range(12) for session in pool_of(net["client"], sprayed_pair(net)[1])]
    # It is 1 for an exponential distribution, and 0.58 for a uniform one.
    assert 0.6 < statistics.stdev(weights) / statistics.mean(weights) < 2, weights


def drain(sock):
    while select.select([sock], [], [], 0)[0]:
        sock.recv(MAX)


def test_weight_leaves_a_relay_that_is_full(net):
    client, server = sprayed_pair(net)

    def shares():
        pool, found = pool_of(net["client"], server), Counter()
        for session in pool:
            found[relays(net, session["forward_path"])[1]] += session["weight"] / sum(s["weight"] for s in pool)
        return found

    [(heaviest, share)] = shares().most_common(1)
    net.router.run("tc", "qdisc", "add", "dev", heaviest, "root", "netem", "rate", "500kbit", "limit", 8)
    ktap.defer(net.router.run, "tc", "qdisc", "del", "dev", heaviest, "root")

    def eased():
        for _ in range(100):
            client.send(b"x")
        drain(server)
        return shares()[heaviest] < share / 3

    wait_for(eased, "the weight to move", pause=0.05)


def test_a_pool_is_renewed(net):
    client, server = sprayed_pair(net)
    peer, old = exchange(client, server), pool_of(net["client"], server)
    expiry = max(session["expiry"] for session in old)
    move_clocks(net, advance=expiry - now(net["client"]) - 44)
    wait_for(lambda: sum(s["expiry"] > expiry and "confirmed" in s for s in pool_of(net["client"], server)) >= POOL,
             "a new pool")
    move_clocks(net, advance=45)
    equal(exchange(client, server, os.urandom(MAX)), peer)


def test_a_close_does_not_overtake_data(net):
    client, server = sprayed_pair(net)
    peer = exchange(client, server)
    for number in range(50):
        server.sendto(b"%d" % number, peer)
    server.close()
    equal({client.recv(MAX) for _ in range(50)}, {b"%d" % number for number in range(50)})


def test_ping_and_session(net):
    result = net["client"].json("ping", "server", "--paths", "pool", "-c", 2, "-i", 0.1, "-W", 60)
    equal(result["received"], 2)
    sprayed_pair(net)
    assert sum("weight" in session for session in json.loads(net["client"].cli("-j", "session").stdout)) >= POOL
    for words in (("ping", "server", "paths", "many"), ("cat", "--stream", "--paths", "pool", "server:7")):
        assert "paths" in net["client"].cli(*words, check=False).stderr


def test_a_dead_relay_is_replaced(net):
    client, server = sprayed_pair(net)
    peer = exchange(client, server)
    kill_node(net["relay2"])
    ktap.defer(revive_node, net["relay2"])

    def mended():
        client.send(b"x")
        drain(server)
        server.sendto(b"x", peer)
        drain(client)
        paths = [relays(net, s["forward_path"] + s["backward_path"]) for s in pool_of(net["client"], server)]
        return len(paths) >= POOL and not any("relay2" in path for path in paths)

    wait_for(mended, "a pool without the dead relay")
    equal(recover(client, server), peer)


def test_both_halves_vary_to_a_hidden_service():
    net = ktap.use(authority.founded("authority1", *authority.numbered("relay", 6), "service", "client1"))
    address = add_service(net["service"], "many")
    for port, mode in enumerate((HORNET_PATHS_POOL, HORNET_PATHS_PACKET), 7):
        server = opened(net["service"])
        server.bind((address, port))
        client = spray(net["client1"], (address, port), server, mode)
        for _ in range(5):
            exchange(client, server, os.urandom(MAX))
        near, far = pool_of(net["client1"], server), sessions(net["service"], server)
        assert len({session["forward_path"] for session in near}) > 1, near
        assert len({session["point_identity"] for session in near}) > 1, near
        assert len({session["tunnel"] for session in far if session["tx_cells"] > 1}) > 1, far
    equal(count(net["client1"], "drop_body") + count(net["service"], "drop_body"), 0)


ktap.main()
