#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Rules 7, 8 and 9 in the kernel: replays, clocks, key lifetimes and floods."""

import errno
import os
import time

from lab import bare
from lab.bare import flip, start
from lib import ktap
from lib.ktap import equal, wait_for
from model.layers import CellType
from model.segment import retrieve_fses
from model.sphinx import SetupStep

# A cell whose replay state is gone may be refused for any of these.
STALE_DATA = "replay", "floor", "fs"
STALE_SETUP = "setup_replay", "floor"

ktap.fixture(bare.net)


def set_up(node, a, b):
    """A route from a real setup, and so under whatever SV the node has now."""
    a.send(cell := node.setup(b.node_id))
    step = SetupStep(node.onion_secret, cell)
    return bare.route((step.keys.s, *retrieve_fses([step.keys.fs_key], cell[392:728], b.receive()[392:728])))


def test_rule_7_data_replay(net):
    node, a, b = start(net)
    route = node.route(b)
    a.passes(b, cell := route.cell())
    a.refused("replay", cell, flip(cell, 1367))
    b.refused("replay", cell)
    node.neighbour().refused("replay", cell)
    a.passes(b, flip(cell, 344), flip(cell, 359), node.route(b).cell(cell[344:]))


def test_rule_7_data_replay_until_expiry(net):
    node, a, b = start(net)
    # From several starting points, so that one falls at the end of a filter's turn.
    for _ in range(3):
        node.new_sv()
        expiry = (node.now() + 300) // 60 * 60
        route = node.route(b, expiry=expiry)
        a.passes(b, cell := route.cell())
        while node.now() + 75 < expiry:
            node.advance(60)
            a.refused("replay", cell)
            a.passes(b, route.cell())


def test_rule_7_data_replay_after_reconfiguring(net):
    node, a, b = start(net)
    a.passes(b, cell := node.route(b).cell())
    node.new_sv()
    a.refused("replay", cell)
    node.nl.do("node-set", cell_rate=3000)
    a.refused(STALE_DATA, cell)


def test_rule_7_forged_data_leaves_no_trace(net):
    node, a, b = start(net)
    cell = node.route(b).cell()
    a.refused("mac", flip(cell, 100))
    a.passes(b, cell)


def test_rule_7_setup_replay(net):
    node, a, b = start(net)
    cells = [node.setup(b.node_id) for _ in range(20)]
    a.passes(b, *cells)
    a.refused("setup_replay", *cells, flip(cells[0], 400), flip(cells[0], 1367))
    node.advance(150)
    b.refused("setup_replay", *cells)


def test_rule_7_setup_is_entered_after_its_mac(net):
    node, a, b = start(net)
    cell = node.setup(b.node_id)
    a.refused("setup_mac", flip(cell, 40), flip(cell, 100))
    a.passes(b, cell)


def test_rule_7_rate_is_shared(net):
    rate = 100
    node, flooder, sink = start(net, cell_rate=rate)
    quiet, quiet_sink = node.neighbour(), node.neighbour()
    routes, before, started = (node.route(sink), node.route(quiet_sink)), node.nl.counters(), time.monotonic()
    for _ in range(12):
        # The quiet link sends at most 10 cells a second, each right behind a burst.
        time.sleep(0.1)
        for packet in [flooder.keys.seal(routes[0].cell()) for _ in range(rate)]:
            flooder.send_packet(packet)
        quiet.send(routes[1].cell())
    quiet.sync()
    equal(len(quiet_sink.sync()), 12)
    assert node.drops(before).keys() == {"rate"}
    assert rate / 2 <= len(sink.sync()) <= rate * (time.monotonic() - started + 1.5)


def test_rule_8_floor(net):
    node, a, b = start(net)
    floor = node.expiry()
    node.new_onion_key(floor=floor)
    a.refused("floor", node.setup(b.node_id, expiry=floor - 60), node.setup(b.node_id, expiry=floor))
    a.passes(b, node.setup(b.node_id, expiry=floor + 60))


def test_rule_8_ceiling(net):
    node, a, b = start(net)
    ceiling = node.expiry()
    node.new_onion_key(ceiling=ceiling)
    a.passes(b, node.setup(b.node_id, expiry=ceiling))
    a.refused("ceiling", above := node.setup(b.node_id, expiry=ceiling + 60))
    with ktap.raises(OSError):
        node.nl.do("key-set", type="onion", id=node.hop.key_id, ceiling=node.now() + 420)
    node.raise_ceiling()
    a.passes(b, above)


def test_rule_8_sv_after_clock_steps(net):
    """Forward until the filters have forgotten a cell, and then back to when it was good."""
    node, a, b = start(net)
    a.passes(b, cell := node.route(b).cell())
    # Less than the SV's ten minutes, so that only its floor can refuse the cell.
    node.advance(420)
    node.nl.do("clock-set", step=-420)
    a.refused(STALE_DATA, cell)

    def recovered():
        a.send(set_up(node, a, b).cell())
        a.sync()
        return b.sync()

    # So far back that waiting would not take new expiries over the floor.
    node.nl.do("clock-set", step=-300)
    wait_for(recovered, "new sessions to work")
    node.nl.do("clock-set", step=300)
    a.refused(STALE_DATA, cell)


def test_rule_8_wrong_clock_for_a_moment(net):
    node, a, b = start(net)
    for step in (86400, -86400):
        cells = [set_up(node, a, b).cell(), node.setup(b.node_id)]
        a.passes(b, *cells)
        node.nl.do("clock-set", step=step)
        a.refused(["expired", "expiry", "fs"], *cells)
        node.new_onion_key()
        a.passes(b, set_up(node, a, b).cell())
        node.nl.do("clock-set", step=-step)
        a.refused([*STALE_DATA, *STALE_SETUP], *cells)
        # What hornetd does when a key's floor is in the way.
        node.new_onion_key()
        a.passes(b, set_up(node, a, b).cell())


def test_rule_8_onion_key_after_clock_steps(net):
    node, a, b = start(net)
    expiry = node.expiry()
    a.passes(b, cell := node.setup(b.node_id))
    node.advance(660)
    node.raise_ceiling()
    a.passes(b, node.setup(b.node_id))
    node.nl.do("clock-set", step=-660)
    a.refused(STALE_SETUP, cell)
    assert node.keys("onion")[0]["floor"] >= expiry

    # The key serves again once the clock has passed its floor.
    node.nl.do("clock-set", step=660)
    a.passes(b, node.setup(b.node_id))


def test_rule_8_sv_rotation(net):
    node, a, b = start(net)

    def svs():
        return {key["id"]: key.get("current", False) for key in node.keys("sv")}

    first = max(svs())
    node.advance(540)
    equal(svs(), {first: True})
    route = node.route(b)
    node.advance(61)
    wait_for(lambda: svs() == {first: False, first + 1: True}, "a new SV")
    node.raise_ceiling()
    a.passes(b, route.cell(), set_up(node, a, b).cell())

    # Lifetimes run on boot time, so no step of the clock moves them.
    for step in (3600, -3600):
        node.nl.do("clock-set", step=step)
        assert first in svs()

    node.advance(601)
    wait_for(lambda: first not in svs(), "the old SV to be erased")
    a.refused("fs", node.route(b).cell())


def test_rule_8_onion_key_is_erased(net):
    node, a, b = start(net)
    node.nl.do("key-set", type="onion", id=node.hop.key_id, ceiling=node.now() + 360, lifetime=100)
    node.advance(50)
    a.passes(b, node.setup(b.node_id))
    node.advance(51)
    wait_for(lambda: not node.keys("onion"), "the key to be erased")
    a.refused("onion_key", node.setup(b.node_id))
    with ktap.raises(errno.ENOENT):
        node.raise_ceiling()


def test_rule_9_setup_flood(net):
    rate, rounds = 40, 8
    node, flooder, sink = start(net, setup_rate=rate)
    quiet, route = node.neighbour(), node.route(sink)
    junk = node.setup(sink.node_id)[:8] + os.urandom(1360)
    setups = [node.setup(sink.node_id) for _ in range(rounds)]
    before, started = node.nl.counters(), time.monotonic()
    for setup in setups:
        time.sleep(0.25)
        for packet in [flooder.keys.seal(junk) for _ in range(200)]:
            flooder.send_packet(packet)
        quiet.send(setup)
        flooder.send(route.cell())

    def worked_off():
        return sum(node.drops(before).values()) >= 200 * rounds

    wait_for(worked_off, "the flood to be dropped")
    drops = node.drops(before)
    equal((drops.keys(), sum(drops.values())), ({"setup_rate", "setup_mac"}, 200 * rounds))
    assert drops["setup_mac"] <= rate * (time.monotonic() - started + 1.5), "the work was not bounded"
    equal(sorted(sink.receive()[1] for _ in range(2 * rounds)), [CellType.SETUP] * rounds + [CellType.DATA] * rounds)


ktap.main()
