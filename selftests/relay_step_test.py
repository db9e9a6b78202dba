#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What a relay does to a cell, as its two neighbours see it inside the link encryption."""

import os

from lab import bare
from lab.bare import Bare, flip
from lab.memory import check_relay_memory
from lib import ktap
from lib.ktap import equal
from model.hctr2 import xor
from model.layers import Role
from model.primitives import decipher
from model.segment import make_fs
from model.sphinx import Hop, SetupStep, make_header, make_slots

ktap.fixture(bare.net)


def start(net):
    node = ktap.use(Bare(net))
    return node, node.neighbour(), node.neighbour()


def shared(one, other):
    """The runs of 8 bytes that two cells have in common beyond their CHDRs, at any offsets."""
    runs = [{cell[at : at + 8] for at in range(8, len(cell) - 7)} for cell in (one, other)]
    return runs[0] & runs[1]


def check_unlinkable(sent, got):
    equal(shared(sent, got), set())
    # The control: eight bytes that are carried over, even to another place, do show.
    assert shared(sent, got[:1001] + sent[50:58] + got[1009:])


def test_data_step_matches_the_model(net):
    node, a, b = start(net)
    for hops in range(1, 8):
        cell = bare.route(*(node.mint(b.id) for _ in range(hops))).cell()
        for _ in range(hops):
            a.send(cell)
            expected, cell = node.step(cell), b.receive()
            equal(cell, expected)


def test_setup_step_matches_the_model(net):
    node, a, b = start(net)
    hops = [Hop(b.node_id, *node.hop[1:])] * 7
    cell = make_header(hops, make_slots(hops, node.expiry(), b.node_id), os.urandom(32)).start + os.urandom(976)
    for _ in hops:
        a.send(cell)
        expected, cell = SetupStep(node.onion_secret, cell).cell(node.sv, b.id), b.receive()
        equal(cell, expected)


def test_next_node_may_be_the_relay_itself(net):
    node, a, b = start(net)
    hops = [node.hop, node.hop]
    header = make_header(hops, make_slots(hops, node.expiry(), b.node_id), os.urandom(32))
    a.send(header.start + os.urandom(976))
    assert b.receive().startswith(header.end)


def test_destination_step_matches_the_model(net):
    node, a, _ = start(net)
    events = node.netlink("requests")
    header = make_header([node.hop], make_slots([node.hop], node.expiry(), None), os.urandom(32))
    payload = bytes(16) + os.urandom(624)
    a.send(cell := header.start + os.urandom(336) + decipher(header.keys[0].payload_key, payload))
    event = node.event(events, "setup-ntf")
    equal(event["cell"][392:], SetupStep(node.onion_secret, cell).cell(node.sv, event["id"])[392:])
    equal((event["cell"][728:], event["tag"], event["expiry"]), (payload, header.keys[0].tag, node.expiry()))


def test_data_cells_share_no_8_bytes(net):
    node, a, b = start(net)
    for hops in range(1, 8):
        route = bare.route(*(node.mint(b.id) for _ in range(hops)))
        for body in (bytes(1024), os.urandom(1024)):
            a.send(cell := route.cell(body))
            check_unlinkable(cell, b.receive())


def test_setup_cells_share_no_8_bytes(net):
    node, a, b = start(net)
    for payloads in (bytes(976), os.urandom(976)):
        a.send(cell := node.setup(b.node_id)[:392] + payloads)
        check_unlinkable(cell, b.receive())


def check_noise(difference):
    """Fails for random bytes less than once in a billion tries."""
    bits = 8 * len(difference)
    assert abs(int.from_bytes(difference).bit_count() - bits / 2) < 3.5 * bits**0.5, "the mark stayed narrow"
    assert bytes(8) not in difference, "part of the payload is as it would have been"


def test_rule_1_mark_on_a_body_becomes_noise(net):
    node, a, b = start(net)
    for at in (344, 359, 360, 700, 1367):
        # Two FSes with one key, since the relay would drop the marked twin of a cell as a replay.
        s, fs = node.mint(b.id)
        twin = make_fs(node.sv, s, b.id, node.expiry() + 60, Role.RELAY)
        body = os.urandom(1024)
        a.send(bare.route((s, fs)).cell(body))
        a.send(flip(bare.route((s, twin)).cell(body), at))
        check_noise(xor(b.receive()[344:], b.receive()[344:]))


def test_rule_1_mark_on_a_setup_becomes_noise(net):
    secret, outputs, cell = os.urandom(32), [], b""
    # A new node each time, since one that remembered the setup would drop its marked twins.
    for at in (None, 728, 744, 1367):
        with Bare(net, cell_rate=100) as node:
            a, b = node.neighbour(), node.neighbour(bytes(16))
            node.new_onion_key(secret=secret, key_id=1 << 30)
            cell = cell or node.setup(b.node_id)
            a.send(flip(cell, at) if at else cell)
            outputs.append(b.receive()[728:])
    for output in outputs[1:]:
        check_noise(xor(outputs[0], output))


def test_memory_does_not_grow_with_sessions(net):
    check_relay_memory(net, 5000)


ktap.main()
