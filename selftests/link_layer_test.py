#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The kernel's end of a link, with the model at the other."""

from lab import bare
from lab.bare import Bare, udp_socket
from lib import ktap
from lib.ktap import equal, wait_for
from lib.netlink import unpack_endpoint
from model.layers import FLAG_SMALL, PADDING_CELL, CellType, probe
from model.link import LANES, WINDOW

ktap.fixture(bare.net)


def start(net, **settings):
    node = ktap.use(Bare(net, **settings))
    return node, node.neighbour(), node.neighbour()


def accepts(node, neighbour, numbers):
    """Padding cells with these lanes and counters all count as such."""
    before = node.nl.counters()
    for lane, counter in numbers:
        neighbour.send(PADDING_CELL, lane, counter)

    def accepted():
        return node.nl.counters()["rx_padding"] - before["rx_padding"]

    neighbour.sync()
    wait_for(lambda: accepted() >= len(numbers) or node.drops(before), "the cells of lanes on other CPUs")
    equal(node.drops(before), {})
    equal(accepted(), len(numbers))


def test_probes_are_answered_with_their_flags(net):
    _, a, _ = start(net)
    for flags in (0, FLAG_SMALL):
        a.send(probe(flags=flags))
        while (cell := a.read())[1] != CellType.PROBE_ACK:
            pass
        equal(cell, probe(CellType.PROBE_ACK, flags))


def test_each_lane_has_its_own_window(net):
    node, a, _ = start(net)
    accepts(node, a, [(1, 1_000_000)])
    numbers = [(lane, 5) for lane in range(2, LANES)]
    accepts(node, a, numbers)
    with node.dropping("link_replay", len(numbers)):
        for lane, counter in numbers:
            a.send(PADDING_CELL, lane, counter)


def test_window_takes_reordered_packets_once(net):
    node, a, _ = start(net)
    numbers = [(1, 100_000 - age) for age in (0, WINDOW - 1, 1, 63, 64, 65, 500)]
    accepts(node, a, numbers)
    with node.dropping("link_replay", len(numbers) + 1):
        for lane, counter in (*numbers, (1, 0)):
            a.send(PADDING_CELL, lane, counter)
    accepts(node, a, [(1, (1 << 32) - 1)])
    with node.dropping(["link_replay", "packet_header"]):
        a.send(PADDING_CELL, 1, 1 << 32)


def test_forgery_does_not_move_the_window(net):
    node, a, _ = start(net)
    with node.dropping("link_auth"):
        a.send_packet(bare.flip(a.keys.seal(PADDING_CELL, 1, 1_000_000), 100))
    accepts(node, a, [(1, 0), (1, 1_000_000)])


def test_rekey_loses_nothing(net):
    node, a, b = start(net)
    route, before, number = node.route(b), node.nl.counters(), b.id
    for node_initiates in (True, False, False, True, True):
        cells = [route.cell() for _ in range(4)]
        late = a.keys.seal(cells[3])
        a.send(cells[0])
        new = a.rekey(node_initiates), b.rekey(node_initiates)
        a.send(cells[1])
        a.keys, b.keys = new
        a.send(cells[2])
        a.send_packet(late)
        a.sync()
        equal(b.sync(), list(map(node.step, cells)))
    equal(b.id, number)
    equal(node.drops(before), {})


def test_rule_7_link_responder_waits(net):
    node, a, b = start(net)
    route, old, new = node.route(b), b.keys, b.rekey(node_initiates=False)
    a.send(route.cell())
    b.receive()
    assert b.last_keys is old, "it sent under keys that it had not received under"
    b.keys = new
    b.sync()
    a.send(route.cell())
    b.receive()
    assert b.last_keys is new


def test_roaming(net):
    node, a, b = start(net)
    route, old = node.route(b), b.sock

    def endpoint():
        return unpack_endpoint(node.nl.do("link-get", node_id=b.node_id)["endpoint"])

    # Neither a forgery nor a replay may redirect the link.
    new, seen = ktap.use(udp_socket(net["peers"])), b.keys.seal(PADDING_CELL)
    b.send_packet(seen)
    before = node.nl.counters()
    new.sendto(seen, node.endpoint)
    new.sendto(bare.flip(b.keys.seal(PADDING_CELL), 100), node.endpoint)
    a.sync()
    equal(node.drops(before), {"link_replay": 1, "link_auth": 1})
    equal(endpoint(), old.getsockname())

    b.sock = new
    b.send(PADDING_CELL)
    a.send(cell := route.cell())
    equal(b.receive(), node.step(cell))
    equal(endpoint(), new.getsockname())


def test_answers_from_the_address_spoken_to(net):
    node, a, _ = start(net)
    second = net["node"].ipv4[:-1] + "9"
    net["node"].ip(f"address add {second}/16 dev eth0")
    ktap.defer(net["node"].ip, f"address del {second}/16 dev eth0")
    node.endpoint = second, node.endpoint[1]
    a.sock.connect(node.endpoint)
    a.sync()


def test_neighbour_id_survives_reconnection(net):
    node, a, b = start(net)
    route, number = node.route(b), b.id
    # Only a real setup tells the node that an FS names the link.
    a.passes(b, node.setup(b.node_id))
    node.nl.do("link-del", node_id=b.node_id)
    assert node.neighbour().id != number
    b.keys = b.rekey()
    a.send(cell := route.cell())
    equal(b.receive(), node.step(cell))


ktap.main()
