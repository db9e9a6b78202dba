#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Core: a bare node as a relay, a destination and a source, and then whole networks."""

import errno
import fcntl
import os
import socket
import termios

import hornet
from hornet import HORNET_PATHS_PACKET, HORNET_PROTO_CORE, Reason

import lab
from lab import bare, ends
from lab.bare import flip, start
from lib import cores, ktap
from lib.cores import BACK_SIZE, OUT_SIZE, PAYLOAD_SIZE, Body, message, relayed
from lib.ktap import equal, raises, wait_for
from lib.networks import kill_node, peers_of, revive_node
from lib.nodes import move_clocks
from lib.traffic import MAX, ask, count, dump, exchange, fails, paused, recover, serving
from model.layers import FLAG_CIRCUIT, BodyType, CellType, Role
from model.primitives import encipher

RELAYS = [f"relay{number}" for number in range(1, 7)]

ktap.fixture(bare.net, "wires")


@ktap.fixture
def net():
    with lab.star(len(RELAYS), start=False) as network:
        network["client"].configure("client", path_length=2, guards=["relay1", "relay2"])
        network.start()
        yield network


def test_rule_1_a_relays_layer_is_a_wide_block(wires):
    node, a, b = start(wires)
    header, payload = cores.step(node, b.node_id), os.urandom(PAYLOAD_SIZE)
    a.send(header.before + payload)
    equal(b.receive(), header.after + encipher(header.key, payload))
    equal(node.nl.counters()["core_relayed"], 1)


def test_rule_7_core_replay(wires):
    node, a, b = start(wires)
    cell = relayed(node, b)
    a.refused("setup_mac", flip(cell, 100))
    a.passes(b, cell)
    a.refused("core_replay", cell, flip(cell, 1000))
    b.refused("core_replay", cell)


def test_rule_8_core_floor_and_ceiling(wires):
    node, a, b = start(wires)
    node.new_onion_key(floor=node.expiry() - 60, ceiling=node.expiry())
    a.refused("floor", relayed(node, b, expiry=node.expiry() - 60))
    a.refused("ceiling", relayed(node, b, expiry=node.expiry() + 60))
    a.passes(b, relayed(node, b))


def test_drop_core_replay(wires):
    node, sock, source = destination(wires)
    source.link.send(cell := source.cell(message(0, b"x")))
    equal(sock.recv(MAX), b"x")
    source.link.refused("core_replay", cell)
    equal(node.nl.counters()["core_delivered"], 1)


def test_drop_core_rate(wires):
    node, a, _ = start(wires, core_rate=10)
    before = node.nl.counters()
    with node.dropping(["core_rate", "onion_key"], 200):
        a.send_burst([a.keys.seal(cores.random_prefix() + bytes(PAYLOAD_SIZE)) for _ in range(200)])
    assert 0 < node.drops(before)["onion_key"] < 100


def test_a_relay_refuses_what_is_not_for_core(wires):
    node, a, b = start(wires)
    a.refused("action", relayed(node, b, flags=FLAG_CIRCUIT), relayed(node, b, role=Role.RENDEZVOUS))
    as_setup, setup = relayed(node, b), node.setup(b.node_id)
    swap = CellType.CORE ^ CellType.SETUP
    a.refused("setup_mac", flip(as_setup, 1, swap), flip(setup, 1, swap))
    node.nl.do("node-set", relay=0, server=0)
    a.refused("role", relayed(node, b), relayed(node, b, role=Role.DELIVER))


def test_rule_9_core_has_its_own_budget(wires):
    node, a, b = start(wires, core_rate=10, setup_rate=10)
    setup, cell = node.setup(b.node_id), flip(relayed(node, b), 100)
    flood = [a.keys.seal(cell) for _ in range(200)]
    before = node.nl.counters()
    a.send_burst(flood)
    a.passes(b, setup)
    wait_for(lambda: sum(node.drops(before).values()) == len(flood), "the flood to be dropped")
    assert node.drops(before).get("core_rate", 0) >= 100, node.drops(before)


def destination(wires, port=ends.PORT):
    node, a, _ = start(wires)
    return node, ktap.use(ends.serve(node)), cores.Source(node, a, port)


def test_the_first_cell_is_delivered_and_can_be_answered(wires):
    node, sock, source = destination(wires)
    source.send(b"hello")
    received, peer = sock.recvfrom(MAX)
    sock.sendto(b"world", peer)
    reply = source.receive()
    equal((received, reply.type, reply.data, reply.seq % (1 << 32)), (b"hello", BodyType.DATA, b"world", 0))
    assert reply.flags, "a destination without blocks asked for none"
    equal(node.nl.dump("session-get"), [])


def test_each_block_carries_one_reply(wires):
    _, sock, source = destination(wires)
    source.send(b"hello")
    long = os.urandom(20 * BACK_SIZE)
    sock.sendto(long, sock.recvfrom(MAX)[1])
    bodies = [source.receive()]
    assert bodies[0].flags >= 19
    equal(source.link.sync(), [])
    for _ in range(10):
        source.send_blocks()
    bodies += [source.receive() for _ in range(19)]
    equal(b"".join(body.data for body in sorted(bodies)), long)


def test_a_block_expires_with_its_cell(wires):
    node, sock, source = destination(wires)
    source.send(b"hello")
    peer = sock.recvfrom(MAX)[1]
    node.advance(node.expiry() - node.now())
    node.raise_ceiling()
    sock.sendto(b"world", peer)
    source.blocks.clear()
    equal(source.link.sync(), [])
    source.link.send(source.cell(Body(source.next_seq(), BodyType.PATH)))
    equal(source.receive().data, b"world")


def test_a_destination_keeps_the_newest_blocks(wires):
    node, sock, source = destination(wires)
    for _ in range(130):
        source.send_blocks()
    source.send(b"hello")
    sock.sendto(b"world", sock.recvfrom(MAX)[1])
    del source.blocks[:-256], source.blocks[1:]
    equal((source.receive().data, node.nl.counters()["core_unused"]), (b"world", 5))


def test_a_source_can_take_its_blocks_back(wires):
    _, _, source = destination(wires)
    source.send_blocks()
    source.link.send(source.cell(Body(source.next_seq(), BodyType.PATH)))
    equal(source.receive().type, BodyType.ACK)
    source.blocks.clear()
    source.link.send(source.cell(Body(source.next_seq(), BodyType.PATH, flags=1)))
    equal(source.receive().type, BodyType.ACK)


def test_a_destination_restores_order(wires):
    _, sock, source = destination(wires)
    long = os.urandom(2 * OUT_SIZE)
    bodies = [message(0, b"first"), Body(1, BodyType.PADDING), Body(2, BodyType.DATA, long[:OUT_SIZE], 0, (0, 2)),
              Body(3, BodyType.DATA, long[OUT_SIZE:], 0, (1, 2)), message(4, b"last")]
    source.link.send_burst([source.link.keys.seal(source.cell(body)) for body in reversed(bodies)])
    equal([sock.recv(MAX) for _ in range(3)], [b"first", long, b"last"])
    source.link.refused("window", source.cell(bodies[0]))


def test_rule_11_a_destination_answers_no_bad_cell(wires):
    _, sock, source = destination(wires)
    source.link.refused("damaged", flip(source.cell(Body(0, BodyType.PATH)), 1300))
    source.link.refused(
        "body",
        *map(source.cell, [message(0, b"x", flags=1), Body(0, BodyType.PATH, b"x"), Body(0, BodyType.ACK),
                           Body(0, BodyType.PATH, flags=2), Body(0, BodyType.CLOSE, bytes(8)),
                           Body(0, BodyType.BLOCKS, source.block()[:-1]), Body(0, BodyType.DATA, b"x", 0, (0, 2))]),
        source.cell(Body(0, BodyType.PATH), zero=1),
    )
    equal(ends.unread(sock), [])


def test_a_block_makes_no_other_kind_of_cell(wires):
    _, _, source = destination(wires)
    source.link.refused("body", source.cell(Body(0, BodyType.PATH), source.block(CellType.SETUP)),
                        source.cell(Body(0, BodyType.BLOCKS, source.block(CellType.DATA))))


def test_drop_core_refused(wires):
    node, _, source = destination(wires)
    source.link.send(source.cell(message(0, b"x"), socket_type=socket.SOCK_STREAM))
    source.port += 1
    source.send(b"x")
    equal([source.receive(), source.receive()], [Body(0, BodyType.CLOSE, bytes(8))] * 2)
    equal((node.nl.counters()["drop_core_refused"], node.nl.do("node-get")["flows"]), (2, 0))


def test_a_token_names_another_flow_than_in_a_handshake(wires):
    node, sock, source = destination(wires)
    other = ends.ModelSource(node, source.link)
    source.token = other.flow.token
    other.add_session()
    other.flow.send(b"session")
    peer = sock.recvfrom(MAX)[1]
    source.send(b"Core")
    assert sock.recvfrom(MAX)[1] != peer


def source_of(wires):
    node, a, _ = start(wires)
    far = cores.Destination(node, a)
    far.supply()
    return node, far


def test_a_source_sends_from_its_stock_and_asks_for_more(wires):
    node, far = source_of(wires)
    long = os.urandom(40 * OUT_SIZE)
    far.sock.send(long)
    bodies = [far.receive() for _ in range(far.request["headers"] - 1)]
    wait_for(lambda: node.event(far.events, "flow-request-ntf")["cause"] == "renew", "a request")
    far.supply()
    bodies += [far.receive() for _ in range(40 - len(bodies))]
    equal(b"".join(body.data for body in bodies), long)


def test_rule_7_a_reply_block_works_once(wires):
    _, far = source_of(wires)
    far.sock.send(b"hello")
    far.receive()
    far.link.send(cell := far.reply(message(far.next_seq(), b"world")))
    equal(far.sock.recv(MAX), b"world")
    before = far.node.nl.counters()
    far.link.send(cell)
    equal(wait_for(lambda: far.node.drops(before), "a drop"), {"onion_key": 1})


def test_a_source_checks_its_replies(wires):
    node, far = source_of(wires)
    for _ in range(8):
        far.sock.send(b"hello")
        far.receive()
    before, seq = node.nl.counters(), far.next_seq()
    good = far.reply(message(seq, b"world"))
    for cell in (flip(good, 391), flip(far.reply(message(seq, b"x")), 1300), far.reply(Body(seq, BodyType.PATH)),
                 far.reply(Body(seq, BodyType.ACK, b"x")), good, far.reply(message(seq, b"again"))):
        far.link.send(cell)
    expected = {"onion_key": 1, "damaged": 1, "body": 2, "window": 1}
    wait_for(lambda: sum(node.drops(before).values()) >= 5, "the drops")
    equal((node.drops(before), ends.unread(far.sock)), (expected, [b"world"]))


def test_a_source_follows_a_destination_that_starts_again(wires):
    _, far = source_of(wires)
    for _ in range(4):
        far.sock.send(b"hello")
        far.receive()
    for first in (9 << 32, 2 << 32):
        cells = [far.reply(message(first + 1, b"second")), far.reply(message(first, b"first"))]
        far.link.send_burst([far.link.keys.seal(cell) for cell in cells])
        equal([far.sock.recv(MAX), far.sock.recv(MAX)], [b"first", b"second"])


def test_a_source_gives_blocks_within_a_limit(wires):
    node, far = source_of(wires)
    far.sock.send(b"hello")
    far.receive()
    began, bodies = node.now(), []
    for _ in range(20):
        far.link.send(far.reply(Body(far.next_seq(), BodyType.ACK, flags=255)))
        bodies += map(far.open, far.link.sync())
        far.supply()
        bodies += map(far.open, far.link.sync())
    given = 2 * sum(body.type == BodyType.BLOCKS for body in bodies)
    assert 128 <= given <= 128 + 8 * (node.now() - began + 2), given


def test_stale_stock_is_never_used(wires):
    node, far = source_of(wires)
    node.advance(node.expiry() - node.now() - 90)
    far.headers.clear()
    far.sock.send(b"hello")
    equal(far.link.sync(), [])
    # Nor does a block go with a header that outlasts it.
    node.nl.do("block-add", **far.block(expiry=node.expiry()))
    node.nl.do("header-add", **far.header(expiry=node.expiry() + 60))
    equal(far.link.sync(), [])
    node.nl.do("block-add", **far.block(expiry=node.expiry() + 60))
    equal(far.receive().data, b"hello")


def test_rule_12_a_core_flow_takes_no_session(wires):
    node, a, _ = start(wires)
    far = cores.Destination(node, a)
    session = {"id": 1, "flow": far.request["flow"], "expiry": node.expiry(), "first_hop": a.node_id,
               "tx_key": bytes(16), "rx_key": bytes(16), "forward_ahdr": bytes(336), "backward_ahdr": bytes(336),
               "forward_layers": bytes(32), "backward_layers": bytes(32)}
    with raises(errno.EINVAL):
        node.nl.do("session-new", **session)
    ktap.use(node.host.socket()).connect((hornet.format_identity(identity := os.urandom(32)), 7))
    while (single := node.event(far.events, "flow-request-ntf"))["identity"] != identity:
        pass
    for code, command, values in (
        (errno.EINVAL, "header-add", far.header(flow=single["flow"])),
        (errno.EINVAL, "header-add", far.header(prefix=cores.random_prefix(CellType.SETUP))),
        (errno.EINVAL, "header-add", far.header(payload_keys=bytes(17))),
        (errno.EINVAL, "block-add", far.block(reply_block=bytes(424))),
        (errno.ERANGE, "block-add", far.block(expiry=node.expiry() + 1)),
        (errno.ENOENT, "block-add", far.block(flow=99)),
    ):
        with raises(code):
            node.nl.do(command, **values)


def core_socket(node, address):
    with node.enter():
        sock = ktap.use(hornet.socket(socket.SOCK_DGRAM, HORNET_PROTO_CORE))
    sock.settimeout(ktap.PATIENCE)
    sock.connect(address)
    return sock


def core_pair(net):
    server = serving(net["server"])
    client = core_socket(net["client"], server.getsockname())
    exchange(client, server)
    return client, server


def totals(net, counter):
    return {node.name: count(node, counter) for node in net}


def test_messages_of_any_size_need_no_setup(net):
    client, server = core_pair(net)
    equal((client.get_paths(), client.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL)),
          (HORNET_PATHS_PACKET, HORNET_PROTO_CORE))
    peers = {exchange(client, server, os.urandom(size)) for size in (0, OUT_SIZE, OUT_SIZE + 1, BACK_SIZE + 1, 20000)}
    equal(len(peers), 1)
    equal(sum(totals(net, "setups_relayed").values()) + sum(totals(net, "cells_relayed").values()), 0)


def test_rule_10_each_cell_has_the_guard_and_a_path_of_its_own(net):
    with net["client"].capture() as capture:
        client, server = core_pair(net)
        before = totals(net, "core_relayed")
        for _ in range(60):
            exchange(client, server)
        equal(peers_of(net, net["client"], capture), {"relay1"})
    cells = {name: number - before[name] for name, number in totals(net, "core_relayed").items() if name in RELAYS}
    guard = cells.pop("relay1")
    assert all(0 < number < 0.8 * guard for number in cells.values()), (guard, cells)
    # The least is one relay after the guard, and the mean nearly two.
    assert 1.4 < sum(cells.values()) / guard < 2.6, (guard, cells)


def test_headers_are_made_in_advance(net):
    client, server = core_pair(net)

    def works_alone():
        with paused(net["client"]):
            client.send(b"x")
            return not any(fcntl.ioctl(client, termios.TIOCOUTQ, bytes(4)))

    wait_for(works_alone, "a message to leave without hornetd", pause=0.2)
    equal(server.recv(MAX), b"x")


def test_a_server_sends_far_more_than_it_receives(net):
    client, server = core_pair(net)
    peer, messages = exchange(client, server), [os.urandom(BACK_SIZE) for _ in range(60)]
    for item in messages:
        server.sendto(item, peer)
    server.close()
    equal(sorted(client.recv(MAX) for _ in messages), sorted(messages))


def test_a_closed_port_is_refused_and_a_new_server_is_found(net):
    client, server = core_pair(net)
    address = server.getsockname()
    server.close()
    with fails(errno.ECONNREFUSED, Reason.REFUSED):
        client.send(b"x")
        client.recv(MAX)
    exchange(client, serving(net["server"], address[1]))


def test_rule_12_core_takes_no_shorter_path(net):
    with net["relay6"].enter():
        sock = ktap.use(hornet.socket(socket.SOCK_DGRAM, HORNET_PROTO_CORE))
    sock.settimeout(ktap.PATIENCE)
    sock.set_path_length(6)
    sock.sendto(b"x", (net["server"].identity, 7))
    with fails(errno.ENETUNREACH, Reason.NO_RELAYS):
        sock.recv(MAX)


def test_ping_and_an_explicit_path(net):
    before = totals(net, "core_relayed")
    result = net["client"].json("ping", "server", "--paths", "packet", "path", "relay4", "-c", 3, "-i", 0.1, "-W", 60)
    equal(result["received"], 3)
    assert count(net["relay4"], "core_relayed") - before["relay4"] >= 6


def test_tcp_through_a_device_in_every_mode(net):
    near, far = net["client"], net["server"]
    far.ip("link add hornet0 type hornet")
    ktap.defer(far.ip, "link delete hornet0")
    far.cli("device", "up", "hornet0")
    far.cli("device", "serve", "hornet0", "self")
    with far.enter():
        listener = ktap.use(socket.create_server(("", 0)))
    for mode in ("single", "pool", "packet"):
        near.ip("link add hornet0 type hornet")
        near.cli("device", "set", "hornet0", "paths", mode)
        near.cli("device", "up", "hornet0")
        address, data = near.cli("device", "map", "hornet0", far.identity).stdout.split()[0], os.urandom(40_000)
        with near.enter():
            client = ktap.use(socket.create_connection((address, listener.getsockname()[1]), ktap.PATIENCE))
        server = ktap.use(listener.accept()[0])
        for sender, receiver in ((client, server), (server, client)):
            sender.sendall(data)
            with receiver.makefile("rb") as file:
                equal(file.read(len(data)), data)
        sessions = [session for session in dump(near, "session-get") if session["port"] == 1]
        equal({"weight" in session for session in sessions}, {"single": {False}, "pool": {True}, "packet": set()}[mode])
        near.ip("link delete hornet0")


def test_a_flow_outlives_its_stock(net):
    client, server = core_pair(net)
    peer = exchange(client, server)
    for _ in range(2):
        move_clocks(net, advance=100)
        equal(recover(client, server), peer)
    equal(ask(net["client"], "node-get")["sessions"], 0)


def test_a_dead_guard_gives_way_to_the_next(net):
    client, server = core_pair(net)
    peer = exchange(client, server)
    kill_node(net["relay1"])
    ktap.defer(revive_node, net["relay1"])
    equal(recover(client, server), peer)


ktap.main()
