# SPDX-License-Identifier: GPL-2.0
"""In a guest: run the PCTCP paper's web and bulk clients in the lab pctcp, and print every fetch's times as JSON."""

import argparse
import json
import os
import random
import signal
import socket
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from lab import pctcp

from .circuits import Ends, check_transport, fill, open_circuit

SIZES = {"web": 320 << 10, "bulk": 5 << 20}
PAUSE_SECONDS = (1, 30)
WARM_SECONDS, MEASURED_SECONDS = 15, 180
TICK_SECONDS = 0.05
# A thread that waits for Python's lock wakes this often. At the default, 200 of them can fill the native kernel's CPU.
SWITCH_SECONDS = 5

FILE = memoryview(os.urandom(max(SIZES.values())))


class Fetch(NamedTuple):
    """Both times are in seconds from the request."""

    client: str
    first_byte: float
    download: float


def serve(sock: socket.socket, size: int) -> None:
    while sock.recv(1):
        sock.sendall(FILE[:size])


class Workload:
    """Fetches count if they begin in their window. The load goes on until the last has ended, so none is lost."""

    def __init__(self, circuits: dict[str, Ends], seconds: float) -> None:
        self.circuits = circuits
        now = time.monotonic()
        self.closes = now + WARM_SECONDS + seconds
        # Bulk fetches are long, so theirs ends early, or the run would mostly wait for them.
        self.windows = {"web": (now + WARM_SECONDS, self.closes), "bulk": (now, self.closes - seconds / 2)}
        # Threads only add to the lists, and each adds and removes only its own name.
        self.fetches: list[Fetch] = []
        self.failures: list[str] = []
        self.awaited: set[str] = set()

    def fetch(self, name: str, buffer: memoryview) -> Fetch:
        sock = self.circuits[name].client
        began = time.monotonic()
        sock.sendall(b"?")
        fill(sock, buffer[:1])
        first_byte = time.monotonic() - began
        fill(sock, buffer[1:])
        download = time.monotonic() - began
        # The bytearray compares in place. A copy would fault its pages in, while every other thread waits.
        if buffer.obj != FILE[: len(buffer)]:
            raise OSError("the file arrived changed")
        return Fetch(name, first_byte, download)

    def browse(self, name: str) -> None:
        kind = pctcp.kind_of(name)
        chance = random.Random(f"{pctcp.SEED} pauses {name}")
        buffer = memoryview(bytearray(SIZES[kind]))
        opens, closes = self.windows[kind]
        try:
            while True:
                if kind == "web":
                    time.sleep(chance.uniform(*PAUSE_SECONDS))
                if opens <= time.monotonic() < closes:
                    self.awaited.add(name)
                fetch = self.fetch(name, buffer)
                if name in self.awaited:
                    self.fetches.append(fetch)
                    self.awaited.remove(name)
        except OSError as error:
            self.failures.append(f"{name}: {error}")

    def run(self) -> list[float]:
        """Returns how late this thread woke, at each tick. The others never end, but go with the guest."""
        for name, ends in self.circuits.items():
            threading.Thread(target=serve, args=(ends.server, SIZES[pctcp.kind_of(name)]), daemon=True).start()
            threading.Thread(target=self.browse, args=(name,), daemon=True).start()
        lateness = []
        while (now := time.monotonic()) < self.closes + TICK_SECONDS or self.awaited:
            if self.failures:
                sys.exit(f"bench: a fetch failed: {self.failures[0]}")
            time.sleep(TICK_SECONDS)
            lateness.append(time.monotonic() - now - TICK_SECONDS)
        return lateness


def idle_seconds() -> float:
    return int(Path("/proc/stat").read_text().split()[4]) / os.sysconf("SC_CLK_TCK")


def measure(dedicated: bool, seconds: float) -> dict[str, object]:
    lab = pctcp.pctcp(dedicated=dedicated, prefix="")
    routes = pctcp.routes()
    with ThreadPoolExecutor(len(pctcp.named("relay"))) as pool:
        opened = pool.map(lambda name: open_circuit(lab, name, *routes[name]), routes)
        circuits = dict(zip(routes, opened, strict=True))
    check_transport(lab, [route.relays for route in routes.values()], dedicated)
    # Open circuits need no daemon, and 110 idle ones would take a fifth of the CPU, where a system call is so dear.
    for name in pctcp.named("server", "web", "bulk"):
        lab[name].signal(signal.SIGSTOP)

    workload = Workload(circuits, seconds)
    began, idle = time.monotonic(), idle_seconds()
    lateness = workload.run()
    return {
        "fetches": workload.fetches,
        "round_trips": {name: pctcp.round_trip(name, route) for name, route in routes.items()},
        "busy": 1 - (idle_seconds() - idle) / (time.monotonic() - began),
        "late_ms": 1000 * statistics.quantiles(lateness, n=100)[-1],
        "pause_ms": 1000 * max(lateness),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=MEASURED_SECONDS, help="the window in which fetches count")
    parser.add_argument("mode", choices=("dedicated", "shared"))
    options = parser.parse_args()
    sys.setswitchinterval(SWITCH_SECONDS)
    print(json.dumps(measure(options.mode == "dedicated", options.seconds)))


if __name__ == "__main__":
    main()
