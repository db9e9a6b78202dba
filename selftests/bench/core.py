# SPDX-License-Identifier: GPL-2.0
"""In a guest: TCP's goodput with a path for each packet, as in the Core paper. It prints the medians as JSON."""

import json
import statistics
import sys
import time

from lab import Lab, star
from lab.namespace import run
from lab.pctcp import ROUTER_QUEUE_MS

from . import devices

RELAYS, MBIT = 8, 100
# Each client's shortest path. The paper's has six relays, which is also the most that a header holds.
LENGTHS = {"client": 3, "far": 6}
# The client, its paths, and whether it is the one that sends.
CASES = {
    "core_goodput_mbit": ("far", "packet", False),
    "core_download_mbit": ("client", "packet", False),
    "core_upload_mbit": ("client", "packet", True),
    "core_pool_mbit": ("far", "pool", False),
}
ROUNDS, WARM_SECONDS, SECONDS = 3, 4, 8


def network() -> Lab:
    lab = star(RELAYS, start=False)
    lab.add("far").init("client")
    for name, length in LENGTHS.items():
        lab[name].configure("client", guards="relay1", path_length=length)
    lab.router.run("tc", "-batch", "-", stdin="".join(
        f"qdisc add dev {node.name} root tbf rate {MBIT}mbit burst 256k latency {ROUTER_QUEUE_MS}ms\n" for node in lab))
    devices.enable(lab["client"], lab["far"], lab["server"])
    lab.start()
    devices.serve(lab["server"])
    return lab


def transfer(lab: Lab, client: str, paths: str, upload: bool) -> float:
    """A pool fills the links. A path for each packet fills the CPU, so that is its clock."""
    clock = devices.cpu_clock(lab) if paths == "packet" else time.monotonic
    with devices.connection(lab[client], lab["server"], paths) as ends:
        sender, receiver = (ends.client, ends.server) if upload else (ends.server, ends.client)
        return devices.goodput(sender, receiver, WARM_SECONDS, SECONDS, clock)


def main() -> None:
    run("modprobe", "hornet_bench")
    lab = network()
    rounds = [{key: transfer(lab, *case) for key, case in CASES.items()} for _ in range(ROUNDS)]
    counters = lab["relay1"].counters()
    if not counters["core_relayed"] or counters["drop_core_rate"]:
        sys.exit("bench: the guard relayed no Core cells, or its budget set the pace")
    rates = {key: [sample[key] for sample in rounds] for key in CASES}
    spread = max((max(found) - min(found)) / statistics.median(found) for found in rates.values())
    print(json.dumps({**{key: statistics.median(found) for key, found in rates.items()}, "core_range": spread}))


if __name__ == "__main__":
    main()
