#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Each drop counter rises for its own cause, and the node sends nothing in answer."""

import os
import re
import socket
import struct
import time
from pathlib import Path

from lab import bare, ends
from lab.bare import UDP_SEGMENT, flip, start
from lab.ends import ModelSource
from lib import ktap
from lib.ktap import equal
from model.layers import FLAG_CIRCUIT, PADDING_CELL, BodyType, CellType, Role, chdr, probe
from model.link import Initiator
from model.primitives import dh

HANDSHAKE_RATE = 10_000
# No neighbour can cause these.
LOCAL_CAUSES = {"drop_unsent", "drop_no_memory"}
# These have the cases of the counters that only devices, circuits, tunnels, Core, lanes and one-time addresses raise.
OTHER_TESTS = ("device_test.py", "openings_test.py", "frames_test.py", "dedicated_test.py", "rendezvous_test.py",
               "core_test.py", "ota_router_test.py", "ota_flow_test.py", "bandwidth_test.py", "batch_test.py")

ktap.fixture(bare.net)


def start_flow(net):
    node, a, _ = start(net)
    sock, source = ktap.use(ends.serve(node)), ModelSource(node, a)
    source.add_session()
    source.confirm()
    return node, sock, source


def initiation():
    return Initiator(os.urandom(32), dh(os.urandom(32))).packet


def test_drop_length(net):
    node, a, _ = start(net)
    packet = a.keys.seal(PADDING_CELL)
    with node.dropping("length", 5):
        for wrong in (b"", packet[:16], packet[:-1], packet + b"\0", initiation()[:160]):
            a.send_packet(wrong)


def test_drop_packet_header(net):
    node, a, _ = start(net)
    packet = a.keys.seal(PADDING_CELL)
    with node.dropping("packet_header", 6):
        for wrong in (*(bytes([kind]) + packet[1:] for kind in (0, 5, 6)), flip(packet, 2), flip(packet, 3)):
            a.send_packet(wrong)
        a.send(PADDING_CELL, 8, 0)


def test_drop_checksum(net):
    node, a, b = start(net)
    with net["peers"].enter():
        raw = ktap.use(socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP))
    packet = a.keys.seal(cell := node.route(b).cell())
    datagram = struct.pack("!4H", a.sock.getsockname()[1], node.endpoint[1], 8 + len(packet), 0) + packet
    addresses = socket.inet_aton(net["peers"].ipv4) + socket.inet_aton(node.endpoint[0])
    total = int.from_bytes(addresses + struct.pack("!2H", socket.IPPROTO_UDP, len(datagram)) + datagram)
    right = 0xFFFF - total % 0xFFFF
    with node.dropping("checksum"):
        raw.sendto(datagram[:6] + (right % 0xFFFF + 1).to_bytes(2) + packet, (node.endpoint[0], 0))
    raw.sendto(datagram[:6] + right.to_bytes(2) + packet, (node.endpoint[0], 0))
    equal(b.receive(), node.step(cell))


def test_drop_xfrm(net):
    node, a, b = start(net)
    stranger = ktap.use(bare.udp_socket(net["peers"]))
    selector = f"src {net['peers'].ipv4} dst {node.endpoint[0]} proto udp sport {stranger.getsockname()[1]} dir in"
    net["node"].ip(f"xfrm policy add {selector} tmpl proto esp mode transport")
    ktap.defer(net["node"].ip, "xfrm policy flush")
    with node.dropping("xfrm"):
        stranger.sendto(a.keys.seal(node.route(b).cell()), node.endpoint)


def test_drop_handshake_rate(net):
    node, a, _ = start(net)
    a.sock.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1400)
    burst, before, started, sent = initiation() * 40, node.nl.counters(), time.monotonic(), 0
    while "handshake_rate" not in node.drops(before):
        assert sent < HANDSHAKE_RATE * (time.monotonic() - started + 2), "there is no limit"
        if time.monotonic() > started + 3:
            ktap.skip(f"this machine cannot outrun the limit of {HANDSHAKE_RATE} handshakes a second")
        for _ in range(20):
            a.send_packet(burst)
        sent += 800
    equal(a.sync(), [])
    equal(node.drops(before).keys(), {"handshake_rate", "no_daemon"})


def test_drop_no_daemon(net):
    node, a, _ = start(net)
    with node.dropping("no_daemon"):
        a.send_packet(initiation())


def test_drop_link_key(net):
    node, a, _ = start(net)
    with node.dropping("link_key"):
        a.send_packet(flip(a.keys.seal(PADDING_CELL), 4))


def test_drop_link_auth(net):
    node, a, _ = start(net)
    with node.dropping("link_auth", 5):
        for at in (1, 14, 16, 1383, 1399):
            a.send_packet(flip(a.keys.seal(PADDING_CELL), at))


def test_drop_link_replay(net):
    node, a, _ = start(net)
    a.send_packet(packet := a.keys.seal(probe(CellType.PADDING)))
    with node.dropping("link_replay"):
        a.send_packet(packet)


def test_drop_cell_header(net):
    node, a, b = start(net)
    data, setup = node.route(b).cell(), node.setup(b.node_id)
    a.refused("cell_header", flip(data, 0, 3), flip(data, 1, 3), flip(data, 1, 0x80), flip(data, 2),
              flip(data, 7), flip(setup, 3), flip(probe(), 8, 2), flip(probe(), 1367))


def test_drop_fs(net):
    node, a, b = start(net)
    a.refused("fs", flip(node.route(b).cell(), 8), chdr(CellType.DATA) + bytes(1360))


def test_drop_action(net):
    node, a, b = start(net)
    actions = {"flags": 2}, {"flags": 3}, {"flags": 0x80}, {"role": 0}, {"role": Role.RENDEZVOUS + 1}
    a.refused("action", *(node.route(b, **action).cell() for action in (*actions, {"flags": FLAG_CIRCUIT})))
    a.refused("action", *(node.setup(b.node_id, **action) for action in (*actions, {"zero": b"\0\0\0\0\0\1"})))


def test_drop_role(net):
    node, a, b = start(net, relay=0)
    for role in Role.RELAY, Role.RENDEZVOUS:
        a.refused("role", node.route(b, role=role).cell(), node.setup(b.node_id, role=role))
    node.nl.do("node-set", relay=1, server=0)
    a.refused("role", node.setup(b.node_id, role=Role.DELIVER))


def test_drop_expiry(net):
    node, a, b = start(net)
    grid = node.now() // 60 * 60
    for expiry in (grid + 61, grid + 179, grid + 360, 0xFFFFFFFF // 60 * 60):
        a.refused("expiry", node.route(b, expiry=expiry).cell(), node.setup(b.node_id, expiry=expiry))
    for expiry in range(grid + 60, grid + 301, 60):
        a.passes(b, node.route(b, expiry=expiry).cell(), node.setup(b.node_id, expiry=expiry))


def test_drop_expired(net):
    node, a, b = start(net)
    route, setup = node.route(b), node.setup(b.node_id)
    a.passes(b, route.cell())
    node.nl.do("clock-set", step=node.expiry() - node.now())
    a.refused("expired", route.cell(), setup)


def test_drop_floor(net):
    node, a, b = start(net)
    node.new_onion_key(floor=node.expiry())
    a.refused("floor", node.setup(b.node_id))


def test_drop_ceiling(net):
    node, a, b = start(net)
    node.new_onion_key(ceiling=node.expiry() - 1)
    a.refused("ceiling", node.setup(b.node_id))


def test_drop_mac(net):
    node, a, b = start(net)
    cell = node.route(b).cell()
    a.refused("mac", flip(cell, 40), flip(cell, 56), flip(cell, 343), cell[:8] + node.mint(b.id)[1] + cell[40:])


def test_drop_replay(net):
    node, a, b = start(net)
    a.passes(b, cell := node.route(b).cell())
    a.refused("replay", cell)


def test_drop_rate(net):
    node, a, b = start(net, cell_rate=100)
    route, before, sent = node.route(b), node.nl.counters(), 0
    while not node.drops(before) and sent < 10_000:
        for _ in range(100):
            a.send(route.cell())
        sent += 100
    equal(a.sync(), [])
    arrived = len(b.sync())
    assert arrived < sent
    equal(node.drops(before), {"rate": sent - arrived})


def test_drop_onion_key(net):
    node, a, b = start(net)
    cell = node.setup(b.node_id)
    a.refused("onion_key", flip(cell, 4), cell[:4] + bytes(4) + cell[8:])
    node.nl.do("key-del", type="onion", id=node.hop.key_id)
    a.refused("onion_key", cell)


def test_drop_setup_alpha(net):
    node, a, b = start(net)
    cell = node.setup(b.node_id)
    a.refused("setup_alpha", *(cell[:8] + u.to_bytes(32, "little") + cell[40:] for u in (0, 1, 2**255 - 20)))


def test_drop_setup_mac(net):
    node, a, b = start(net)
    cell = node.setup(b.node_id)
    a.refused("setup_mac", flip(cell, 8), flip(cell, 39, 0x80), flip(cell, 40), flip(cell, 391))


def test_drop_setup_replay(net):
    node, a, b = start(net)
    a.passes(b, cell := node.setup(b.node_id))
    a.refused("setup_replay", cell)


def test_drop_setup_rate(net):
    node, a, b = start(net, setup_rate=10)
    cell, before = flip(node.setup(b.node_id), 40), node.nl.counters()
    with node.dropping(["setup_rate", "setup_mac"], 300):
        for _ in range(300):
            a.send(cell)
    assert node.drops(before).get("setup_rate")


def test_drop_setup_payload(net):
    node, a, b = start(net)
    node.netlink("requests")
    a.refused("setup_payload", node.setup(b.node_id, role=Role.DELIVER))


def test_drop_no_link(net):
    node, a, b = start(net)
    a.refused("no_link", bare.route(node.mint(b.id + 1000)).cell())
    events, unknown = node.netlink("requests"), os.urandom(16)
    with node.dropping("no_link"):
        a.send(node.setup(unknown))
        equal(node.event(events, "link-request-ntf")["node_id"], unknown)
        node.nl.do("link-del", node_id=unknown)


def test_drop_link_queue(net):
    node, a, b = start(net)
    route = node.route(b)
    a.passes(b, node.setup(b.node_id))
    node.nl.do("link-del", node_id=node.neighbours.pop().node_id)
    before = node.nl.counters()
    with node.dropping(["link_queue", "no_link"], exactly=False):
        for _ in range(500):
            a.send(route.cell())
    assert node.drops(before).get("link_queue")


def test_drop_no_route(net):
    node, a, b = start(net)
    route = node.route(b)
    rule = f"ipproto udp dport {node.neighbours.pop().sock.getsockname()[1]} unreachable"
    net["node"].ip(f"rule add {rule}")
    ktap.defer(net["node"].ip, f"rule del {rule}")
    with node.dropping("no_route", 20, exactly=False):
        for _ in range(20):
            a.send(route.cell())


def test_drop_transmit(net):
    node, a, b = start(net)
    route, port = node.route(b), node.neighbours.pop().sock.getsockname()[1]
    net["node"].nft(f"table ip block {{ chain out {{ type filter hook output priority 0; udp dport {port} drop; }}; }}")
    ktap.defer(net["node"].nft, "delete table ip block")
    with node.dropping("transmit", 20, exactly=False):
        for _ in range(20):
            a.send(route.cell())


def test_drop_no_session(net):
    node, a, b = start(net)
    a.refused("no_session", node.route(b, role=Role.DELIVER).cell())


def test_drop_damaged(net):
    node, _, source = start_flow(net)
    source.entry.refused("damaged", flip(source.cell(b"x"), 344), flip(source.cell(b"x"), 1367))


def test_drop_body(net):
    node, sock, source = start_flow(net)
    full, flagged, long = bytes(992), source.body(), source.body()
    flagged.flags, long.len = 1, 993
    source.flow.take_seq(100)
    bodies = [
        flagged, long, source.body(0, b"", 0, 0), source.body(6, b"", 0, 0), source.body(count=0),
        source.body(index=1), source.body(count=2), source.body(data=b"", index=1, count=2),
        source.body(data=full, count=68), source.body(data=full, index=66, count=67),
        source.body(BodyType.PADDING), source.body(BodyType.PATH, bytes(335), 0, 0),
        source.body(BodyType.ACK, bytes(4), 0, 0), source.body(BodyType.CLOSE, bytes(8), 0, 0),
        source.body(BodyType.STREAM, b"x", 0, 0), source.body(BodyType.END, b"", 0, 0),
        source.body(BodyType.REPORT, bytes(12), 0, 0), source.body(BodyType.BLOCKS, bytes(424), 0, 0),
    ]
    for body in bodies:
        source.entry.refused("body", source.flow.session.cell(body))
    equal(ends.unread(sock), [])


def test_drop_window(net):
    node, sock, source = start_flow(net)
    source.flow.send_body(body := source.body())
    body.data = b"y"
    source.entry.refused("window", source.flow.session.cell(body))
    equal(ends.unread(sock), [b"x"])


def test_drop_reassembly(net):
    node, sock, source = start_flow(net)
    with node.dropping("reassembly", 2):
        source.flow.send_body(*source.flow.cut(bytes(2000))[:2])
    equal(ends.unread(sock), [])


def test_drop_socket(net):
    node, sock, source = start_flow(net)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    before = node.nl.counters()
    with node.dropping("socket", exactly=False):
        for _ in range(20):
            source.flow.send(bytes(992))
    equal(node.drops(before), {"socket": 20 - len(ends.unread(sock))})


def test_every_drop_counter_has_a_case(net):
    names = {name for name in start(net)[0].nl.counters() if name.startswith("drop_")}
    texts = [Path(__file__).with_name(name).read_text() for name in ("drops_test.py", *OTHER_TESTS)]
    equal(names - set(re.findall(r"^def test_(\w+)\(", "".join(texts), re.MULTILINE)), LOCAL_CAUSES)


def test_rule_11_never_answered(net):
    node, a, b = start(net)
    data, setup = node.route(b).cell(), node.setup(b.node_id)
    a.refused(["cell_header", "fs", "mac"], *(flip(data, at, 0x40) for at in range(0, 344, 7)))
    a.refused(["cell_header", "onion_key", "setup_mac"], *(flip(setup, at, 0x40) for at in (0, 4, 8, 40, 99)))

    # The control: the same watch does see a cell that goes back.
    with ktap.raises(AssertionError):
        a.refused("fs", flip(data, 8), node.route(a).cell())


ktap.main()
