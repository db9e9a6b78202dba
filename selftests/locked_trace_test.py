#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The tracepoint for drops. One case locks a node, which pins the module until reboot."""

import os
import re
import tempfile
from collections import Counter
from pathlib import Path

from lab import PORT, bare
from lab.bare import Bare, flip
from lab.namespace import run
from lab.sides import Side, opening_to
from lib import ktap
from lib.ktap import equal, wait_for


class Trace:
    """The event, in a buffer of its own until the case ends."""

    def __init__(self):
        if "tracefs" not in Path("/proc/filesystems").read_text():
            ktap.skip("this kernel has no tracefs")
        root = Path(ktap.use(tempfile.TemporaryDirectory()))
        run("mount", "-t", "tracefs", "none", root)
        ktap.defer(run, "umount", root)
        self.folder = root / "instances" / f"hornet{os.getpid()}"
        self.folder.mkdir()
        ktap.defer(self.folder.rmdir)
        self.event = self.folder / "events/hornet/hornet_drop"
        (self.event / "enable").write_text("1")

    def drops(self, host):
        found = Counter()
        for text in re.findall(r" hornet_drop: (.*)", (self.folder / "trace").read_text()):
            netns, reason, count = re.fullmatch(r"netns=(\d+) reason=drop_(\w+) count=(\d+)", text).groups()
            if int(netns) == os.stat(host.path).st_ino:
                found[reason] += int(count)
        return found


def start():
    return ktap.use(Bare(ktap.use(bare.network("node")), cell_rate=1000, streams=1))


def test_it_agrees_with_the_counters():
    """From softirq, from the setups' worker and from a circuit's, which has no packet to free."""
    trace, node = Trace(), start()
    before, side, b = node.nl.counters(), Side(node), node.neighbour()
    a, route = side.neighbour, node.route(b)
    a.passes(b, cell := route.cell())
    a.refused("replay", cell, cell, cell)
    a.refused("mac", flip(route.cell(), 50))
    a.refused("setup_mac", flip(node.setup(b.node_id), 99))
    side.refused("fs", flip(opening_to(side), 10))
    equal(trace.drops(node.host), {"replay": 3, "mac": 1, "setup_mac": 1, "fs": 1})
    equal(trace.drops(node.host), node.drops(before))


def test_it_holds_only_the_reason_and_can_be_filtered():
    trace, node = Trace(), start()
    fields = re.findall(r"field:.* (\w+)(?:\[\w+\])?;\toffset", (trace.event / "format").read_text())
    equal([name for name in fields if not name.startswith("common_")], ["netns", "count", "reason"])
    (trace.event / "filter").write_text('reason == "drop_length"')
    a = node.neighbour()
    a.refused("mac", flip(node.route(a).cell(), 50))
    with node.dropping("length"):
        a.send_packet(b"short")
    equal(trace.drops(node.host), {"length": 1})


def test_a_locked_node_is_silent():
    trace, control, locked = Trace(), start(), start()
    locked.nl.do("node-lock")
    locked.nl.do("node-set", port=PORT, relay=1, node_id=locked.node_id, cell_rate=1000)
    for node in control, locked:
        a = node.neighbour()
        # The owner of a locked node can read this counter, which shows that the drop took place.
        a.send(flip(node.setup(a.node_id), 4))
        wait_for(lambda node=node: node.nl.counters()["drop_onion_key"], "the drop")
    wait_for(lambda: trace.drops(control.host), "the control's event")
    equal((trace.drops(control.host), trace.drops(locked.host)), ({"onion_key": 1}, {}))


ktap.main()
