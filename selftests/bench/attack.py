# SPDX-License-Identifier: GPL-2.0
"""In a guest: the pattern attack of the Core paper's section 3.2. It prints each victim's delay in each slot as JSON.

    client -- relay1 -- two or more of relay2 .. relay9 -- server
                                       |
                          attacker -- relay2 ------------- server

The attacker is an ordinary client, which fills relay2's link in some slots. The victims send at a steady rate.
"""

import json
import random
import select
import socket
import statistics
import struct
import sys
import time
from collections.abc import Sequence

import hornet
from lab import Lab, star
from lab.pctcp import MIN_BURST, ROUTER_QUEUE_MS
from lib import traffic

from .streams import BODY_DATA
from .watch import watched

TARGET, *OTHERS = MIDDLES = [f"relay{number}" for number in range(2, 10)]
MBIT, DELAY_MS = 2, (5, 25)
MODES = {"single": hornet.HORNET_PATHS_SINGLE, "elsewhere": hornet.HORNET_PATHS_SINGLE,
         "pool": hornet.HORNET_PATHS_POOL, "packet": hornet.HORNET_PATHS_PACKET}
FLOWS = 5
SLOTS, WARM_SLOTS, SLOT_SECONDS = 80, 5, 1
# In each tick one flow of each mode sends a message, and the attacker its cells.
TICKS = 25
# The link carries 7 cells in a tick. The control sends half as many, in every slot.
LOAD_CELLS = 8
SEED = 1

# The flow, the slot and the time of sending.
MESSAGE = struct.Struct("HHd")


def network() -> Lab:
    lab, chance = star(1 + len(MIDDLES), start=False), random.Random(SEED)
    lab.add("attacker").init("client")
    lab["attacker"].configure("client", guards=TARGET)
    lab.router.run("tc", "-batch", "-", stdin="".join(
        f"qdisc add dev {name} root handle 1: netem delay {chance.randint(*DELAY_MS)}ms limit 100000\n"
        f"qdisc add dev {name} parent 1:1 tbf rate {MBIT}mbit burst {4 * MIN_BURST} latency {ROUTER_QUEUE_MS}ms\n"
        for name in MIDDLES))
    lab.start()
    return lab


def opened(lab: Lab, client: str, server: socket.socket, paths: int, relays: Sequence[str]) -> socket.socket:
    sock = lab[client].socket()
    sock.set_paths(paths)
    if relays:
        sock.set_path(lab[relay].identity for relay in relays)
    sock.connect(server.getsockname())
    traffic.exchange(sock, server)
    return sock


class Attack:
    def __init__(self, lab: Lab) -> None:
        self.server, self.sink = traffic.serving(lab["server"]), traffic.serving(lab["server"])
        self.attacker = opened(lab, "attacker", self.sink, hornet.HORNET_PATHS_SINGLE, [TARGET])
        self.victims = []
        for number in range(FLOWS):
            chosen = {"single": ["relay1", TARGET, OTHERS[number]], "elsewhere": ["relay1", *OTHERS[number:][:2]]}
            self.victims += [opened(lab, "client", self.server, paths, chosen.get(mode, ()))
                             for mode, paths in MODES.items()]

    def run(self, loads: list[int]) -> list[list[list[float]]]:
        """The delays of the messages that arrived, in ms, by flow and by the slot of their sending."""
        delays: list[list[list[float]]] = [[[] for _ in loads] for _ in self.victims]

        def receive(until: float) -> None:
            while select.select([self.server], [], [], max(until - time.monotonic(), 0))[0]:
                flow, slot, sent = MESSAGE.unpack(self.server.recv(MESSAGE.size))
                if sent >= began:
                    delays[flow][slot].append(1000 * (time.monotonic() - sent))

        began = time.monotonic()
        for tick in range(len(loads) * TICKS):
            slot = tick // TICKS
            # At a random time in the tick, or the victims would always meet the queue at the same point in a burst.
            senders = [(random.random(), tick % FLOWS * len(MODES) + mode) for mode in range(len(MODES))]
            if loads[slot]:
                self.attacker.send(bytes(loads[slot] * BODY_DATA))
            for offset, flow in sorted(senders):
                receive(began + (tick + offset) * SLOT_SECONDS / TICKS)
                self.victims[flow].send(MESSAGE.pack(flow, slot, time.monotonic()))
            receive(began + (tick + 1) * SLOT_SECONDS / TICKS)
        receive(time.monotonic() + SLOT_SECONDS)
        return delays

    def delays(self, loads: list[int]) -> dict[str, list[list[float | None]]]:
        """By mode, flow and slot: the mean, or None if nothing arrived."""
        flows = [[statistics.mean(slot) if slot else None for slot in flow[WARM_SLOTS:]]
                 for flow in self.run([0] * WARM_SLOTS + loads)]
        by_mode = {mode: flows[number :: len(MODES)] for number, mode in enumerate(MODES)}
        for mode, found in by_mode.items():
            if (empty := max(flow.count(None) for flow in found)) > SLOTS / 10:
                sys.exit(f"bench: nothing arrived in {empty} slots of a flow of the kind '{mode}'")
        return by_mode


def main() -> None:
    attack = Attack(network())
    pattern = random.Random(SEED).sample([0, 1] * (SLOTS // 2), SLOTS)
    figures: dict[str, float] = {}
    with watched(figures, "pattern"):
        runs = {"control": attack.delays([LOAD_CELLS // 2] * SLOTS),
                "attack": attack.delays([LOAD_CELLS * bit for bit in pattern])}
    print(json.dumps({"pattern": pattern, **runs, "figures": figures}))


if __name__ == "__main__":
    main()
