#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What a relay does with a circuit, as its two neighbours see it: the opening, the layers and the close."""

import os

from lab import bare, far_end
from lab.bare import flip
from lab.sides import counting, opening_of, opening_to, random_bodies, start, through
from lib import ktap
from lib.ktap import equal, wait_for
from model.circuit import BACKWARD, FORWARD
from model.layers import CELL_SIZE, FLAG_CIRCUIT, BodyType, Role
from model.segment import open_fs
from model.shared import WINDOW
from model.sphinx import SetupStep

ktap.fixture(bare.net)


def test_setup_puts_the_flag_in_the_fs(net):
    node, a, b = start(net)
    a.neighbour.send(cell := node.setup(b.neighbour.node_id, flags=FLAG_CIRCUIT))
    equal(b.neighbour.receive(), SetupStep(node.onion_secret, cell).cell(node.sv, b.neighbour.id))


def test_steps_match_the_model(net):
    node, a, b = start(net)
    for hops in range(1, 8):
        opening = opening_of(*(node.mint(b.neighbour.id, flags=FLAG_CIRCUIT) for _ in range(hops)))
        for _ in range(hops):
            circuit = through(a, b, opening)
            circuit.carries(2)
            opening = circuit.next.opening
    counters = node.nl.counters()
    equal([counters[name] for name in ("circuits_opened", "bodies_relayed", "connections_shared")], [28, 112, 2])


def test_either_end_opens_circuits(net):
    _, a, b = start(net)
    for circuit in through(a, b), through(b, a), through(a, a), through(b, b):
        circuit.carries()
    assert not a.was_called() and not b.was_called()


def test_rule_7_equal_bodies_leave_unequal(net):
    _, a, b = start(net)
    circuit, seen = through(a, b), set()
    for entry, out in map(circuit.legs, (FORWARD, BACKWARD)):
        entry.send(*[bytes(1024)] * 3)
        seen |= {out.receive() for _ in range(3)}
    equal(len(seen), 6)


def test_drop_opening_replay(net):
    node, a, b = start(net)
    circuit = through(a, b, opening := opening_to(b))
    a.refused("opening_replay", opening)
    b.refused("opening_replay", opening)
    circuit.carries()
    circuit.previous.close()
    equal(circuit.next.rest(), [])
    node.new_sv()
    a.refused("opening_replay", opening)
    through(a, b).carries()


def test_rule_7_opening_once(net):
    """For as long as its expiry would let it in."""
    node, a, b = start(net)
    opening = opening_to(b, expiry=node.now() // 60 * 60 + 300)
    through(a, b, opening)
    for _ in range(5):
        a.open(opening)
        # Had the copy passed, it would come out before this one.
        through(a, b)
        node.advance(60)


def test_rule_8_opening_after_clock_steps(net):
    """Forward until the node has forgotten an opening, and then back to when it was good."""
    node, a, b = start(net)
    through(a, b, opening := opening_to(b))
    # Less than the SV's ten minutes, so that only its floor can refuse the opening.
    node.advance(420)
    node.nl.do("clock-set", step=-420)
    with counting(node, floor=1):
        refused = a.open(opening)
    equal(refused.rest(), [])


def test_damaged_copy_does_not_spoil_an_opening(net):
    _, a, b = start(net)
    opening = opening_to(b)
    a.refused("mac", flip(opening, 100))
    through(a, b, opening).carries()


def test_expiry_counts_only_at_the_opening(net):
    node, a, b = start(net)
    grid = node.now() // 60 * 60
    a.refused("expiry", opening_to(b, expiry=grid + 61), opening_to(b, expiry=grid + 360))
    circuit, late = through(a, b), opening_to(b)
    node.nl.do("clock-set", step=node.expiry() - node.now())
    a.refused("expired", late)
    node.new_sv()
    node.new_sv()
    circuit.carries()


def test_damaged_openings(net):
    node, a, b = start(net)
    opening = opening_to(b)
    a.refused("cell_header", flip(opening, 0, 3), flip(opening, 1, 5), flip(opening, 2), flip(opening, 7))
    a.refused("fs", flip(opening, 8), flip(opening, 39))
    a.refused("mac", flip(opening, 40), flip(opening, 56), flip(opening, 343))
    # An AHDR that was made for data cells, around an FS that would do.
    a.refused("mac", opening[:8] + bare.route(node.mint(b.neighbour.id, flags=FLAG_CIRCUIT)).ahdr)
    a.refused("action", opening_to(b, flags=3), opening_to(b, role=0), opening_to(b, role=Role.RENDEZVOUS + 1))
    a.refused("no_link", opening_of(node.mint(b.neighbour.id + 1000, flags=FLAG_CIRCUIT)))
    assert not b.was_called()
    through(a, b, opening).carries()


def test_rule_7_flag_matches_the_transport(net):
    """Data cells and openings have separate replay state, so an FS that served both would pass twice."""
    node, a, b = start(net)
    a.neighbour.refused("action", node.route(b.neighbour, flags=FLAG_CIRCUIT).cell())
    with counting(node, action=1):
        refused = a.open(opening_to(b, flags=0))
        through(a, b)
    equal(refused.rest(), [])


def test_opening_over_udp(net):
    _, a, b = start(net)
    opening = opening_to(b)
    a.neighbour.refused("cell_header", opening.ljust(CELL_SIZE, b"\0"))
    assert not b.was_called()
    through(a, b, opening)


def test_only_a_relay_relays(net):
    node, a, b = start(net, relay=0)
    a.refused("role", opening_to(b), opening_to(b, role=Role.RENDEZVOUS))
    assert not b.was_called()
    node.nl.do("node-set", relay=1)
    through(a, b)


def test_destination_joins_a_setup_once(net):
    node, a, _ = start(net)
    listener = far_end.listen(node)
    a.refused("no_session", opening_of(node.mint(5, Role.DELIVER, flags=FLAG_CIRCUIT)))
    opening, end = far_end.set_up(a)
    equal(far_end.FarEnd(a.open(opening), end).receive(), (BodyType.ACCEPT, b""))
    ktap.use(listener.accept()[0])
    a.refused("opening_replay", opening)
    number = open_fs([node.sv], opening[8:40], FLAG_CIRCUIT).id
    a.refused("no_session", opening_of(node.mint(number, Role.DELIVER, flags=FLAG_CIRCUIT)))


def test_drop_opening_rate(net):
    node, a, b = start(net, setup_rate=10)
    before = node.nl.counters()
    legs = [a.open(opening) for opening in [opening_to(b) for _ in range(200)]]
    refused = wait_for(lambda: counted if (counted := node.drops(before).get("opening_rate", 0)) +
                       node.nl.do("node-get")["circuits"] == len(legs) else 0, "some openings to be refused")
    a.wire.until(lambda: sum(leg.channel.closed for leg in legs) == refused, "their closes")
    equal(node.drops(before), {"opening_rate": refused})
    assert refused < len(legs)


def test_drop_circuit_limit(net):
    node, a, b = start(net, neighbour_circuits=3)
    circuits = [through(a, b) for _ in range(3)]
    a.refused("circuit_limit", opening_to(b))
    circuits.pop().previous.abort()
    wait_for(lambda: node.nl.do("node-get")["circuits"] == 2, "the circuit to go")
    for circuit in (*circuits, through(a, b)):
        circuit.carries()


def test_orderly_close_passes_on_what_is_held(net):
    node, a, b = start(net)
    other = through(a, b)
    for direction in FORWARD, BACKWARD:
        circuit = through(a, b)
        entry, out = circuit.legs(direction)
        expected = circuit.send(direction, WINDOW + 20)
        entry.close()
        other.carries()
        begin = len(entry.wire.frames)
        out.send(*random_bodies(3))
        out.channel.grant(WINDOW)
        equal((out.rest(), out.aborted), (expected, False))
        wait_for(lambda: len(node.nl.dump("circuit-get")) == 1, "the circuit to go")
        other.carries()
        assert not any(frame.circuit == entry.number for frame in entry.wire.frames[begin:]), "the close was answered"


def test_orderly_close_gives_up_after_300_s(net):
    node, a, b = start(net)
    circuit, other = through(a, b), through(a, b)
    expected = circuit.send(FORWARD, WINDOW + 2)
    circuit.previous.close()

    def pass_time(bodies, seconds):
        equal([circuit.next.receive() for _ in bodies], bodies)
        other.carries()
        # The node looks for progress once a second, and when its clock is set.
        node.nl.do("clock-set", step=0)
        node.advance(seconds)

    pass_time(expected[:WINDOW], 200)
    circuit.next.channel.grant(1)
    pass_time(expected[WINDOW:-1], 200)
    other.carries()
    assert not circuit.next.channel.closed, "progress did not start the wait again"
    node.advance(101)
    equal(circuit.next.rest(), [])
    other.carries()


def test_abort_discards_what_is_held(net):
    node, a, b = start(net)
    for direction in FORWARD, BACKWARD:
        circuit = through(a, b)
        entry, out = circuit.legs(direction)
        expected = circuit.send(direction, WINDOW + 20)
        entry.abort()
        # No credit is given, so an orderly close would never come.
        got = out.rest()
        equal(got, expected[: len(got)])
    wait_for(lambda: not node.nl.do("node-get")["circuit_bytes"], "the memory to be freed")


def test_next_hop_that_takes_no_call(net):
    _, a, b = start(net)
    b.listener.close()
    leg = a.open(opening_to(b))
    leg.send(os.urandom(1024))
    equal(leg.rest(), [])
    through(a, a).carries()


ktap.main()
