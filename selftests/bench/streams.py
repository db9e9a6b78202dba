# SPDX-License-Identifier: GPL-2.0
"""In a guest: what a middle relay spends on each body of a stream, in both modes. It prints the medians as JSON.

    client -- relay1 -- relay2 -- relay3 -- relay4 -- relay5 -- relay6 -- server
                 |                   `----------------------------|
                 `------------------------------------------------'

The whole guest has one CPU clock. The three paths have the same ends and the same outer relays, so their costs differ
only by middle relays, and by the layer that the client removes for each.
"""

import argparse
import itertools
import json
import os
import random
import socket
import sys

from lab import Lab, Node, star
from lab.namespace import run

from . import turns
from .circuits import Ends, check_transport, esp_bytes, fill, open_circuit
from .generator import Kind, cpu_ns, run_round

# By the number of middle relays.
PATHS = {
    0: ("relay1", "relay6"),
    2: ("relay1", "relay2", "relay3", "relay6"),
    4: ("relay1", "relay2", "relay3", "relay4", "relay5", "relay6"),
}
MODES = ("dedicated", "shared")
# As many as Tor gets.
CIRCUITS = 32
BODIES, BODY_DATA = 1024, 992
ROUNDS, WARM_ROUNDS = 15, 2
LAYERS = 10_000
# In MiB: the default of a host with 8 GB.
CIRCUIT_MEMORY = 256
SO_SNDBUFFORCE, SO_RCVBUFFORCE = 32, 33

FILE, BLANK = os.urandom(BODIES * BODY_DATA), bytes(BODIES * BODY_DATA)


def wire(one: Node, other: Node) -> None:
    """Past the router, whose work is no relay's. It carries 1500-byte packets, and its NICs have GRO but no TSO."""
    one.ip(f"link add {other.name} index {1000 + other.number} type veth "
           f"peer name {one.name} index {1000 + one.number} netns {other.netns}")
    for near, far in ((one, other), (other, one)):
        near.run("ethtool", "-K", far.name, "tso", "off", "gro", "on")
        near.ip(f"link set {far.name} up", f"route add {far.ipv4} dev {far.name} src {near.ipv4}")


class Network:
    def __init__(self, mode: str) -> None:
        self.dedicated = mode == "dedicated"
        self.lab = lab = star(len(PATHS[4]), start=False, ipsec=self.dedicated)
        for one, other in {hop for path in PATHS.values() for hop in itertools.pairwise(("client", *path, "server"))}:
            wire(lab[one], lab[other])
        for node in lab:
            node.configure("node", circuit_memory=CIRCUIT_MEMORY)
        lab.start()
        self.circuits = {middle: [open_circuit(lab, "client", path, "server") for _ in range(CIRCUITS)]
                         for middle, path in PATHS.items()}
        # With room for a whole file, each end needs one system call, and those are slow on this kernel.
        for ends in itertools.chain(*self.circuits.values()):
            ends.server.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, len(FILE))
            ends.client.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, len(FILE))
        check_transport(lab, [*PATHS.values()] * CIRCUITS, self.dedicated)


def check_esp(lab: Lab, rounds: int) -> None:
    if esp_bytes(lab["relay4"]) < 2 * rounds * CIRCUITS * len(FILE):
        sys.exit("bench: some traffic went around the middle relay, or around ESP")


def download(circuits: list[Ends], buffers: list[bytearray]) -> float:
    """CPU nanoseconds for each body. Every queue is empty before and after."""
    began = cpu_ns()
    for ends in circuits:
        ends.server.sendall(FILE)
    for ends, buffer in zip(circuits, buffers, strict=True):
        fill(ends.client, memoryview(buffer))
    spent = cpu_ns() - began
    for buffer in buffers:
        if buffer != FILE:
            sys.exit("bench: a file arrived changed")
        memoryview(buffer)[:] = BLANK
    return spent / (len(circuits) * BODIES)


def one_round(networks: dict[str, Network], buffers: list[bytearray]) -> dict[str, float]:
    layer = run_round(kind=Kind.LAYER, count=LAYERS, burst=1).cpu_ns / LAYERS
    costs = {"stream_layer_ns": layer}
    for mode in random.sample(list(networks), len(networks)):
        total = {middle: download(networks[mode].circuits[middle], buffers)
                 for middle in random.sample(list(PATHS), len(PATHS))}
        costs[f"stream_{mode}_ends_ns"] = total[0]
        costs[f"stream_{mode}_two_ns"] = (total[2] - total[0]) / 2 - layer
        costs[f"stream_{mode}_ns"] = (total[4] - total[0]) / 4 - layer
    return costs


def measure(modes: list[str], rounds: int) -> dict[str, float]:
    networks = {mode: Network(mode) for mode in modes}
    buffers = [bytearray(len(FILE)) for _ in range(CIRCUITS)]
    samples = list(turns.rounds(lambda: one_round(networks, buffers), WARM_ROUNDS, rounds))
    if "dedicated" in networks:
        check_esp(networks["dedicated"].lab, rounds)
    return turns.medians(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("modes", nargs="+", choices=MODES)
    options = parser.parse_args()

    run("modprobe", "-a", "hornet_bench", "hornet_test")
    print(json.dumps(measure(options.modes, options.rounds)))


if __name__ == "__main__":
    main()
