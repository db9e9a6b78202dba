# SPDX-License-Identifier: GPL-2.0
"""In a guest: a flow's goodput through a relay, with a flood and without. It prints the figures as JSON.

    client ---- relay1 ---- server
                  |
               flooder
"""

import itertools
import json
import os
import socket
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path

from lab import Lab, star
from lab.capture import SO_RCVBUFFORCE
from lib.netlink import Netlink
from model import descriptor

from .clients import idle_seconds
from .flooder import TICK_SECONDS, Flooder
from .streams import BODY_DATA

ROUNDS = 7
# The relay's buckets are a second deep, and are empty before the count begins.
WARM_SECONDS, SECONDS = 1.5, 3
OVERLOAD = 2
# The kernel's limit on initiations a second, which is no setting.
HANDSHAKE_RATE = 10_000
# The flow's share of cell-rate.
LOAD = 0.9
MESSAGE_LEN = 32 * BODY_DATA
# A message that the sender is later with than this is never sent.
LATE_SECONDS = 0.1
PORT = 7
# Where the relay counts each kind.
COUNTERS = {
    "forged": ("drop_link_auth",),
    "meaningless": ("drop_fs",),
    "handshakes": ("rx_handshakes", "drop_handshake_rate", "drop_no_daemon"),
    "setups": ("setups_relayed", "drop_setup_rate"),
}

FILE = os.urandom(2 * MESSAGE_LEN)


def message(number: int) -> bytes:
    return number.to_bytes(8) + FILE[number % MESSAGE_LEN :][: MESSAGE_LEN - 8]


class Flow:
    """Datagrams at a steady rate."""

    def __init__(self, lab: Lab, cells_a_second: float) -> None:
        self.rate = cells_a_second * BODY_DATA / MESSAGE_LEN
        self.numbers = itertools.count()
        self.server, self.client = lab["server"].socket(), lab["client"].socket()
        self.server.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self.server.bind(("", PORT))
        self.client.connect((lab["server"].identity, PORT))
        self.client.send(b"hello")
        self.server.recv(MESSAGE_LEN)
        self.server.setblocking(False)
        self.client.settimeout(None)

    def run(self, seconds: float) -> float:
        """Mb/s of distinct messages that were sent in this time, and came whole and unchanged within it."""
        awaited, good = set(), 0
        due = began = time.monotonic()
        while (now := time.monotonic()) < began + seconds:
            due = max(due, now - LATE_SECONDS)
            if due > now:
                time.sleep(max(due - now, TICK_SECONDS))
                continue
            due += 1 / self.rate
            awaited.add(number := next(self.numbers))
            self.client.send(message(number))
            with suppress(BlockingIOError):
                while data := self.server.recv(2 * MESSAGE_LEN):
                    if data != message(number := int.from_bytes(data[:8])):
                        sys.exit("bench: a message arrived changed")
                    good += number in awaited
                    awaited.discard(number)
        return good * MESSAGE_LEN * 8 / 1e6 / (now - began)


def observe(flow: Flow, relay: Netlink) -> dict[str, float]:
    """The goodput, the share of the time that the guest ran, and the packets a second of each kind of flood."""
    flow.run(WARM_SECONDS)
    before, idle, began = relay.counters(), idle_seconds(), time.monotonic()
    mbit = flow.run(SECONDS)
    after, idle, elapsed = relay.counters(), idle_seconds() - idle, time.monotonic() - began
    return {"mbit": mbit, "busy": 1 - idle / elapsed,
            **{kind: sum(after[name] - before[name] for name in names) / elapsed for kind, names in COUNTERS.items()}}


def main() -> None:
    lab = star(1, start=False)
    lab["client"].configure("client", path_length=1)
    lab.start()
    with lab["relay1"].enter():
        relay = Netlink()
    settings = relay.do("node-get")
    junk = OVERLOAD * settings["cell_rate"]
    rates = {"forged": junk // 2, "meaningless": junk // 2, "handshakes": OVERLOAD * HANDSHAKE_RATE,
             "setups": OVERLOAD * settings["setup_rate"]}
    known = (descriptor.parse(descriptor.unarmour(path.read_text())) for path in Path(lab.descriptors).iterdir())
    flooder = Flooder(lab.add("flooder"), next(node for node in known if node.node_id == settings["node_id"]))
    flow = Flow(lab, LOAD * settings["cell_rate"])

    quiet, flooded = [], []
    for _ in range(ROUNDS):
        quiet.append(observe(flow, relay))
        with flooder.flooding(rates, WARM_SECONDS + SECONDS + 1):
            flooded.append(observe(flow, relay))

    def mean(samples: list[dict[str, float]], name: str) -> float:
        return statistics.mean(sample[name] for sample in samples)

    print(json.dumps({
        "flood_mbit": mean(flooded, "mbit"), "flood_quiet_mbit": mean(quiet, "mbit"),
        "flood_worst_mbit": min(sample["mbit"] for sample in flooded),
        "flood_cpu": mean(flooded, "busy"), "flood_quiet_cpu": mean(quiet, "busy"),
        "flood_junk_per_second": mean(flooded, "forged") + mean(flooded, "meaningless"),
        "flood_handshakes_per_second": mean(flooded, "handshakes"),
        "flood_setups_per_second": mean(flooded, "setups"),
        "flood_shortfall": max(0, *(1 - mean(flooded, kind) / rate for kind, rate in rates.items())),
        "flood_quiet_shortfall": max(0, 1 - mean(quiet, "mbit") * 1e6 / (8 * MESSAGE_LEN * flow.rate)),
    }))


if __name__ == "__main__":
    main()
