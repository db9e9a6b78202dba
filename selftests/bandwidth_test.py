#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A relay's limit on bandwidth. A slow machine only stays further below it, so no case needs speed."""

import os
import socket
import threading
import time

from lab import bare, module
from lab.bare import Bare
from lab.namespace import run
from lab.sides import Side, through
from lab.topologies import lone
from lib import cores, ktap
from lib.circuits import Line, all_closed, echoes
from lib.ktap import equal, wait_for
from lib.networks import refused
from lib.nodes import logs, warnings
from lib.traffic import ask, count
from model.circuit import BACKWARD, FORWARD
from model.layers import Kind
from model.shared import WINDOW

CELL, BODY = 1400, 1024

ktap.fixture(bare.net)


class Meter:
    """Checks a node's counters against its limit, which lets one second's worth go ahead."""

    def __init__(self, counters, rate):
        self.counters, self.rate, self.started = counters, rate * 1000, time.monotonic()
        self.before = self.total()

    def total(self):
        now = self.counters()
        cells = now["cells_relayed"] + now["setups_relayed"] + now["core_relayed"]
        return CELL * cells + BODY * now["bodies_relayed"]

    def check(self):
        passed = self.total() - self.before
        allowed = self.rate * (time.monotonic() - self.started + 1) + CELL
        assert 0 < passed <= allowed, f"{passed} bytes passed, and the limit allows {allowed:.0f}"


def start(net, rate):
    node = ktap.use(Bare(net, streams=1, bandwidth=rate))
    return node, Meter(node.nl.counters, rate)


def burst(source, cells):
    source.send_burst([source.keys.seal(cell) for cell in cells])
    source.sync()


def flood(source, route, size=40):
    burst(source, [route.cell() for _ in range(size)])


def test_drop_bandwidth(net):
    node, meter = start(net, 10)
    a, b = node.neighbour(), node.neighbour()
    route, before = node.route(b), node.nl.counters()
    flood(a, route, 200)
    arrived = len(b.sync())
    equal(node.drops(before), {"bandwidth": 200 - arrived})
    meter.check()

    node.nl.do("node-set", bandwidth=0)
    flood(a, route, 200)
    equal(len(b.sync()), 200)
    node.nl.do("node-set", bandwidth=10)
    flood(a, route, 200)
    assert len(b.sync()) < 200


def test_setups_and_core_cells_count(net):
    node, _ = start(net, 10)
    a, b = node.neighbour(), node.neighbour()
    kinds = {"setups_relayed": lambda: node.setup(b.node_id), "core_relayed": lambda: cores.relayed(node, b)}
    for counter, make in kinds.items():
        cells, before = a.meanwhile(make() for _ in range(40)), node.nl.counters()
        burst(a, cells)

        def fates(counter=counter, before=before):
            now = node.nl.counters()
            return [now[name] - before[name] for name in (counter, "drop_bandwidth")]

        wait_for(lambda: sum(fates()) == 40, "the cells to be passed on or dropped")
        assert fates()[1], f"{counter} has no limit"


def test_what_ends_here_or_is_replayed_is_free(net):
    node, _ = start(net, 10)
    a, b = node.neighbour(), node.neighbour()
    ending = bare.route(node.mint(1, role=bare.Role.DELIVER))
    a.refused("no_session", *(ending.cell() for _ in range(50)))
    a.passes(b, cell := node.route(b).cell())
    a.refused("replay", *[cell] * 50)
    a.passes(b, node.route(b).cell())


def test_a_modest_neighbour_loses_nothing_to_a_flood(net):
    """Both send to the same neighbour. The modest one's cell comes right after the flood has been cut off."""
    node, meter = start(net, 100)
    greedy, modest, common = (node.neighbour() for _ in range(3))
    route = node.route(common)
    for _ in range(10):
        before = node.nl.counters()
        wait_for(lambda before=before: flood(greedy, route, 120) or node.drops(before), "the flood to be cut off")
        modest.send(cell := route.cell())
        modest.sync()
        assert node.step(cell) in common.sync()
    meter.check()


def shares(node, *offers, seconds=3):
    """What gets through of each (source, destination), which all offer more than the limit."""
    routes, got = [node.route(to) for _, to in offers], [0] * len(offers)
    until, before = time.monotonic() + seconds, node.nl.counters()
    while time.monotonic() < until:
        for place, (source, to) in enumerate(offers):
            flood(source, routes[place], 10)
            got[place] += len(to.sync())
    ktap.note(got)
    if node.drops(before).get("bandwidth", 0) < 3 * sum(got):
        ktap.skip("this machine is too slow to flood the node")
    return got


def test_asking_more_often_gains_nothing(net):
    node, meter = start(net, 100)
    a, b, c, d = (node.neighbour() for _ in range(4))
    *greedy, other = shares(node, (a, b), (a, b), (a, b), (a, b), (c, d))
    assert sum(greedy) < 1.5 * other
    meter.check()


def test_downloading_from_many_gains_little(net):
    node, _ = start(net, 100)
    downloader, c, d = (node.neighbour() for _ in range(3))
    *greedy, other = shares(node, *((node.neighbour(), downloader) for _ in range(6)), (c, d))
    assert sum(greedy) < 3 * other


def test_nothing_starves_between_two_busy_neighbours(net):
    node, _ = start(net, 100)
    a, b = Side(node), Side(node)
    circuit = through(a, b)
    floods = [(node.neighbour(), side.neighbour) for side in (a, b) for _ in range(4)]
    floods = [(source, node.route(to)) for source, to in floods]

    def flooded():
        for source, route in floods:
            flood(source, route, 10)
        for side in a, b:
            side.neighbour.sync()
        return node.nl.counters()

    wait_for(lambda: flooded()["cells_relayed"] > 150, "the floods to settle", pause=0)
    expected = circuit.send(FORWARD, 10)
    wait_for(lambda: flooded()["bodies_relayed"] == len(expected), "the bodies to pass", pause=0)
    equal([circuit.next.receive() for _ in expected], expected)


def test_a_circuit_keeps_its_share_beside_a_flood(net):
    node, meter = start(net, 100)
    circuit, greedy, sink = through(Side(node), Side(node)), node.neighbour(), node.neighbour()
    route, expected = node.route(sink), circuit.send(FORWARD, 120)

    def done():
        flood(greedy, route)
        sink.sync()
        return node.nl.counters()["bodies_relayed"] == len(expected)

    wait_for(done, "the bodies to pass", pause=0)
    counters = node.nl.counters()
    ktap.note({name: counters[name] for name in ("cells_relayed", "drop_bandwidth")})
    assert counters["drop_bandwidth"] and counters["cells_relayed"] * CELL < 2 * len(expected) * BODY
    equal([circuit.next.receive() for _ in expected], expected)
    meter.check()


def test_a_quiet_circuit_passes_a_busy_one(net):
    node, meter = start(net, 20)
    a, b = Side(node), Side(node)
    busy, quiet = through(a, b), through(a, b)
    expected = busy.send(BACKWARD, 120)
    busy.next.close()
    quiet.carries()
    assert node.nl.counters()["bodies_relayed"] < len(expected)
    meter.check()

    # What waited comes whole, and its close after it.
    node.nl.do("node-set", bandwidth=0)
    equal((busy.previous.rest(), busy.previous.aborted), (expected, False))


def test_a_window_that_has_grown_shrinks_behind_the_limit(net):
    """Or a few slowed circuits would fill their neighbour's share of memory, and be evicted."""
    node, _ = start(net, 0)
    a, b = Side(node), Side(node)
    circuit, marker = through(a, b), through(a, b)
    circuit.carries(WINDOW)
    for _ in range(30):
        # The way on has no credit until a whole window waits, which then goes at once.
        marker.carries()
        expected = circuit.send(FORWARD, circuit.previous.channel.credit)
        marker.carries()
        circuit.next.channel.grant(len(expected))
        equal([circuit.next.receive() for _ in expected], expected)
        marker.carries()
        if (grown := circuit.previous.channel.credit) >= 3 * WINDOW // 2:
            break
    else:
        ktap.skip("this machine is too slow for a window to grow")

    node.nl.do("node-set", bandwidth=100)
    a.wire.frames.clear()
    circuit.next.channel.grant(grown + WINDOW)
    expected = circuit.send(FORWARD, grown + WINDOW)
    equal([circuit.next.receive() for _ in expected], expected)
    # Credit comes for a quarter of the window at a time, and for less only when that shrinks.
    grants = [frame.value for frame in a.wire.frames
              if (frame.kind, frame.circuit) == (Kind.CREDIT, circuit.previous.number)]
    assert min(grants) < grown // 4, (grown, grants)


def test_a_waiting_circuit_can_be_ended(net):
    node, _ = start(net, 10)
    a, b = Side(node), Side(node)
    aborted, stopped = through(a, b), through(a, b)
    for circuit in aborted, stopped:
        circuit.send(FORWARD, 120)
        circuit.next.receive()
    aborted.previous.abort()
    assert len(aborted.next.rest()) < 119 and aborted.next.aborted
    wait_for(lambda: node.nl.do("node-get")["circuits"] == 1, "the circuit to go")


def slowed_streams(dedicated):
    line = Line(2, dedicated=dedicated)
    relay = line["relay1"]
    ends = line.streams(2)
    relay.configure("node", bandwidth=400)
    relay.cli("reload")
    meter, received = Meter(relay.counters, 400), {}

    def write(sock, data):
        sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)

    def read(sock):
        received[sock] = b"".join(iter(lambda: sock.recv(1 << 16), b""))

    sent = {(near, far): os.urandom(300_000) for pair in ends for near, far in (pair, pair[::-1])}
    threads = [threading.Thread(target=write, args=(near, data)) for (near, _), data in sent.items()]
    threads += [threading.Thread(target=read, args=(far,)) for _, far in sent]
    for thread in threads:
        thread.start()
    echoes(*(late := line.stream()))
    for thread in threads:
        thread.join()
    meter.check()
    assert all(received.get(far) == data for (_, far), data in sent.items()), "a stream lost bytes"
    equal((count(relay, "circuits_evicted"), count(relay, "drop_bandwidth")), (0, 0))
    for sock in (*late, *received):
        sock.close()
    all_closed(line.net)


def test_shared_streams_are_slowed_and_whole():
    slowed_streams(dedicated=False)


def test_dedicated_streams_are_slowed_and_whole():
    slowed_streams(dedicated=True)


def test_the_setting():
    node = lone("relay")
    equal((node.json("status")["bandwidth"], "bandwidth" in node.cli("status").stdout), (0, False))
    node.configure("node", bandwidth=500)
    node.cli("reload")
    assert "bandwidth    500 kB/s" in node.cli("status").stdout
    for wrong in 9, 100_000_001, "5M":
        node.configure("node", bandwidth=wrong)
        refused(node.cli("reload", check=False), "bandwidth", "10 to 100000000")
        equal(ask(node, "node-get")["bandwidth"], 500)

    # The node outlives hornetd, and the next one lifts its limit.
    node.configure("node", bandwidth=None)
    node.restart()
    equal((ask(node, "node-get")["bandwidth"], "bandwidth" in warnings(node)), (0, False))

    node.stop()
    node.erase()
    node.init("relay", bandwidth=70)
    node.start()
    equal(ask(node, "node-get")["bandwidth"], 70)


def test_a_module_without_limits():
    if not (path := os.environ.get("HORNET_OLD_MODULE")):
        ktap.skip("set HORNET_OLD_MODULE to a hornet.ko that has no limit on bandwidth")
    ktap.use(module.restored())
    module.unload()
    run("insmod", path)
    node = lone("relay")
    equal(warnings(node), {})
    refused(node.cli("socket", check=False), "too old")
    node.configure("node", bandwidth=500, lanes=2)
    node.cli("reload")
    equal(ask(node, "node-get")["lanes"], 2)
    logs(node, '"bandwidth" is not in force: the module is too old')
    node.restart()
    assert "too old" in warnings(node)["bandwidth"]
    node.configure("node", bandwidth=None)
    node.cli("reload")
    equal(warnings(node), {})


ktap.main()
