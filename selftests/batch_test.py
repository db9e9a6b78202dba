#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Trains of packets, as UDP GRO and GSO make them, and lanes on other CPUs."""

import itertools
import mmap
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import lab
from lab import bare, ends
from lab.bare import UDP_SEGMENT, flip, start
from lib import ktap
from lib.ktap import equal, wait_for
from lib.traffic import MAX, exchange, pair
from model.layers import PADDING_CELL

PACKET, LANES, LANE_RUN, MAX_STEERED = 1400, 8, 64, 1024

ktap.fixture(bare.net)


def allow_trains(net, host, undo=True):
    """The lab's wires carry single packets otherwise."""
    for space, device in (host, "eth0"), (net.router, host.name):
        space.ip(f"link set {device} gso_max_segs 64")
        if undo:
            ktap.defer(space.ip, f"link set {device} gso_max_segs 1")


def offload(space, device, feature, state):
    space.run("ethtool", "-K", device, feature, state)
    ktap.defer(space.run, "ethtool", "-K", device, feature, "on" if state == "off" else "off")


def trains(capture, outgoing):
    """How many packets each train had."""
    return [packet.length // PACKET for packet in capture.udp()
            if packet.outgoing == outgoing and packet.length > PACKET]


def relay_burst(node, a, *targets, count=40):
    """Each target must get its cells, in order. Returns the node's capture."""
    routes = [node.route(target) for target in targets]
    cells = [routes[number % len(routes)].cell() for number in range(count)]
    capture, before = ktap.use(node.host.capture()), node.nl.counters()
    a.send_burst([a.keys.seal(cell) for cell in cells])
    for number, target in enumerate(targets):
        expected = list(map(node.step, cells[number :: len(targets)]))
        equal([target.receive() for _ in expected], expected)
    equal(node.drops(before), {})
    after = node.nl.counters()
    assert min(after[name] - before[name] for name in ("rx_hook", "tx_packets")) >= count
    return capture


def with_trains(net, **settings):
    for host in net:
        allow_trains(net, host)
    return start(net, **settings)


def test_a_train_comes_in_and_each_link_gets_one(net):
    node, a, b = with_trains(net)
    capture = relay_burst(node, a, b, node.neighbour())
    equal(trains(capture, outgoing=False), [40])
    equal(sum(trains(capture, outgoing=True)), 40)


def test_a_device_can_refuse_trains(net):
    node, a, b = with_trains(net)
    node.host.ip("link set eth0 gso_max_segs 1")
    equal(trains(relay_burst(node, a, b), outgoing=True), [])


def test_gro_makes_trains_of_single_packets(net):
    node, a, b = start(net)
    offload(net.router, "node", "tso", "off")
    offload(node.host, "eth0", "gro", "on")
    assert sum(trains(relay_burst(node, a, b), outgoing=False)) > 20


def test_software_cuts_and_sums_a_train(net):
    """The model's kernel checks the checksums, since nothing on the way vouches for them."""
    node, a, b = with_trains(net)
    for space, device, feature in (node.host, "eth0", "tx"), (net.router, "node", "rx"), (node.peers, "eth0", "rx"):
        offload(space, device, feature, "off")
    equal(trains(relay_burst(node, a, b), outgoing=True), [])


def test_each_packet_of_a_train_stands_alone(net):
    node, a, b = with_trains(net)
    route, before = node.route(b), node.nl.counters()
    cells = [route.cell() for _ in range(4)]
    good = [a.keys.seal(cell) for cell in cells]
    a.send_burst([good[0], flip(good[1], 100), good[0], bytes(PACKET), good[1], flip(good[2], 4), good[2], b"tail"])
    a.send_burst([bytes(PACKET + 20), good[3]])
    a.send_burst([bytes(PACKET // 2)] * 4)
    a.sync()
    equal(b.sync(), list(map(node.step, cells)))
    equal(node.drops(before), {"link_auth": 1, "link_replay": 1, "packet_header": 1, "link_key": 1, "length": 6})


def test_a_senders_file_is_not_written_to(net):
    node, a, b = with_trains(net)
    route = node.route(b)
    cells = [route.cell() for _ in range(2)]
    data = b"".join(a.keys.seal(cell) for cell in cells)
    file = ktap.use(open(os.memfd_create("packets"), "w+b", buffering=0))  # noqa: SIM115
    file.write(data)
    a.sock.connect(node.endpoint)
    a.sock.setsockopt(socket.SOL_UDP, UDP_SEGMENT, PACKET)
    equal(os.sendfile(a.sock.fileno(), file.fileno(), 0, len(data)), len(data))
    equal([b.receive() for _ in cells], list(map(node.step, cells)))
    equal(os.pread(file.fileno(), len(data), 0), data)


def test_a_header_cannot_change_once_it_is_checked(net):
    """The packet is authentic only with a lane that is out of range, and its sender keeps rewriting that byte."""
    if os.cpu_count() < 2:
        ktap.skip("it needs a guest with two CPUs")
    node, a, _ = start(net)
    [here], count = os.sched_getaffinity(0), 5000
    file = ktap.use(open(os.memfd_create("packet"), "w+b", buffering=0))  # noqa: SIM115
    file.write(a.keys.seal(PADDING_CELL, LANES, 0))
    page = ktap.use(mmap.mmap(file.fileno(), PACKET))
    if not (writer := os.fork()):
        try:
            os.sched_setaffinity(0, [not here])
            for page[1] in itertools.cycle((0, LANES)):
                pass
        finally:
            os._exit(1)
    ktap.defer(os.waitpid, writer, 0)
    ktap.defer(os.kill, writer, signal.SIGKILL)

    a.sock.connect(node.endpoint)
    before = node.nl.counters()
    wait_for(lambda: not page[1], "the writer")
    for _ in range(count):
        os.sendfile(a.sock.fileno(), file.fileno(), 0, PACKET)
    a.sync()
    drops = node.drops(before)
    equal((drops.keys(), sum(drops.values())), ({"packet_header", "link_auth"}, count))


def pages_in_use():
    """In bytes. Free pages that a CPU keeps at hand do not count."""
    words = Path("/proc/zoneinfo").read_text().split()
    free = sum(int(value) for name, value in itertools.pairwise(words) if name in ("free", "count:"))
    return (os.sysconf("SC_PHYS_PAGES") - free) * mmap.PAGESIZE


def check_kept(node, sender, cells):
    """Each cell must wait in the node, and comes among enough junk to fill the rest of a page of fragments."""
    packets = [sender.keys.seal(cell) for cell in cells]
    junk, counters, before = [flip(packets[0], 4)] * 15, node.nl.counters(), pages_in_use()
    for packet in packets:
        sender.send_burst([packet, *junk])
    sender.sync()
    each = (pages_in_use() - before) // len(packets)
    ktap.note(f"{each} bytes for each cell")
    # On a slow machine the first cells have been given up by now.
    drops = node.drops(counters)
    equal((drops.pop("link_key"), drops.keys() - {"no_link", "reassembly"}), (len(junk) * len(packets), set()))
    assert each < 16_000


def test_cells_that_wait_for_a_link_keep_only_their_own_memory(net):
    node, a, _ = with_trains(net, cell_rate=10_000)
    far = [node.neighbour() for _ in range(12)]
    cells = [route.cell() for route in map(node.route, far) for _ in range(128)]
    for neighbour in far:
        a.passes(neighbour, node.setup(neighbour.node_id))
        node.nl.do("link-del", node_id=neighbour.node_id)
    check_kept(node, a, cells)


def test_parts_of_messages_keep_only_their_own_memory(net):
    node, a, _ = with_trains(net, cell_rate=10_000)
    ktap.use(ends.serve(node))
    sources = [ends.ModelSource(node, a) for _ in range(3)]
    for source in sources:
        source.add_session()
        source.confirm()
    check_kept(node, a, a.meanwhile(source.flow.session.cell(body) for source in sources for _ in range(8)
                                    for body in source.flow.cut(bytes(MAX))[1:]))


def test_sockets_send_trains_and_get_their_buffers_back():
    for version in 4, 6:
        net = ktap.use(lab.star(1, version=version, start=False))
        net["client"].configure("client", path_length=1)
        for host in net:
            allow_trains(net, host, undo=False)
        net.start()
        captures = [ktap.use(host.capture()) for host in net]
        client, server = pair(net)
        # Several times the send buffer.
        for _ in range(20):
            exchange(client, server, os.urandom(MAX))
        assert all(trains(capture, outgoing=True) for capture in captures)


def test_lanes_take_turns_whatever_comes_in(net):
    node, a, b = start(net, lanes=3)
    capture = relay_burst(node, a, b, count=5 * LANE_RUN)
    port = b.sock.getsockname()[1]
    lanes = [packet.payload[1] for packet in capture.udp() if packet.outgoing and packet.destination_port == port]
    runs = [(lane, len(list(run))) for lane, run in itertools.groupby(lanes)]
    equal(runs[1:5], [(lane, LANE_RUN) for lane in (1, 2, 0, 1)])


def test_drop_lane_queue(net):
    """While the second CPU is kept busy, lane 1 waits for it and lane 0 does not."""
    if os.cpu_count() != 2:
        ktap.skip("it needs a guest with two CPUs")
    node, a, _ = start(net)
    [here] = os.sched_getaffinity(0)
    packets = [a.keys.seal(PADDING_CELL, 1) for _ in range(MAX_STEERED + 100)]
    junk = [flip(packet, 4) for packet in packets]

    def gained(name):
        return node.nl.counters()[name] - before[name]

    def fills():
        """The scheduler gives others a moment now and then."""
        a.send_burst(packets)
        return gained("drop_lane_queue")

    before = node.nl.counters()
    hog = f"import os; os.sched_setaffinity(0, [{1 - here}]); os.sched_setscheduler(0, os.SCHED_FIFO, " \
          "os.sched_param(1)); print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", hog], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            a.send_burst(junk)
            a.sync()
            equal(node.drops(before), {"link_key": len(junk)})
            wait_for(fills, "the queue to fill")
            a.sync()
        finally:
            process.kill()
    wait_for(lambda: gained("rx_padding") >= MAX_STEERED, "the queue to be read")


ktap.main()
