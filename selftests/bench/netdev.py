# SPDX-License-Identifier: GPL-2.0
"""In a guest: what all nodes together spend on one TCP download through hornet0. It prints the figures as JSON.

    hornet0 -- client -- relay1 -- relay2 -- relay3 -- server -- hornet0        (relay2 and relay3 in either order)
"""

import itertools
import json
import os
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from lab import Lab, line3
from lab.namespace import run

from . import devices, turns
from .circuits import Ends, fill
from .streams import BODY_DATA, wire

SIZE = 32 << 20
ROUNDS, WARM_ROUNDS = 41, 2
HOPS = [("client", "relay1"), *itertools.combinations(("relay1", "relay2", "relay3"), 2),
        ("relay2", "server"), ("relay3", "server")]
# More than one CPU carries here, and the filters are sized for it.
CELL_RATE = 200_000

FILE, BLANK = os.urandom(SIZE), bytes(SIZE)


def network() -> Lab:
    lab = line3(start=False)
    for one, other in HOPS:
        wire(lab[one], lab[other])
        # Or a batch of cells would cross as one packet.
        for near, far in ((one, other), (other, one)):
            lab[near].run("ethtool", "-K", far, "tx-udp-segmentation", "off")
    for node in lab:
        node.configure("node", cell_rate=CELL_RATE)
    devices.enable(lab["client"], lab["server"])
    lab.start()
    devices.serve(lab["server"])
    return lab


def download(ends: Ends, buffer: bytearray, pool: ThreadPoolExecutor, clock: Callable[[], float]) -> float:
    """CPU nanoseconds for each bit."""
    began = clock()
    sent = pool.submit(ends.server.sendall, FILE)
    fill(ends.client, memoryview(buffer))
    spent = clock() - began
    sent.result()
    if buffer != FILE:
        sys.exit("bench: a file arrived changed")
    memoryview(buffer)[:] = BLANK
    return 1e9 * spent / (8 * SIZE)


def main() -> None:
    run("modprobe", "hornet_bench")
    lab, buffer = network(), bytearray(SIZE)
    clock = devices.cpu_clock(lab)
    with devices.connection(lab["client"], lab["server"], "single") as ends, ThreadPoolExecutor(1) as pool:
        samples = turns.rounds(lambda: {"bit_ns": download(ends, buffer, pool, clock)}, WARM_ROUNDS, ROUNDS)
        costs = [sample["bit_ns"] for sample in samples]
    bodies = (WARM_ROUNDS + ROUNDS) * SIZE / BODY_DATA
    relayed = [node.counters()["cells_relayed"] / bodies for node in lab if node.role == "relay"]
    if min(relayed) < 1:
        sys.exit("bench: some traffic went around a relay")
    low, cost, high = statistics.quantiles(costs)
    print(json.dumps({"netdev_gbit_per_cpu_second": 1 / cost, "netdev_cells_per_body": max(relayed),
                      "netdev_spread": (high - low) / cost}))


if __name__ == "__main__":
    main()
