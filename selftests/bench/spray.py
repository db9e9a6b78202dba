# SPDX-License-Identifier: GPL-2.0
"""In a guest: TCP's goodput over a pool of four middle paths, and over one. It prints the figures as JSON.

                       .== 10 ms == relay2 --.
    client --.         |== 20 ms == relay3 --|
              relay1 ==|== 30 ms == relay4 --+-- server
    single --'         `== 40 ms == relay5 --'

The client called single knows only the quickest path.
"""

import json
import statistics
import sys
from pathlib import Path

from lab import Lab, Node, star
from lab.pctcp import MIN_BURST, ROUTER_QUEUE_MS

from . import devices
from .streams import wire
from .watch import watched

MBIT = 25
DELAYS_MS = {"relay2": 10, "relay3": 20, "relay4": 30, "relay5": 40}
QUICKEST = min(DELAYS_MS, key=DELAYS_MS.__getitem__)
ROUNDS, WARM_SECONDS = 7, 3
# One path's rate is steady, and a pool's is not.
SINGLE_SECONDS, POOL_SECONDS = 5, 12
# Were its wire busy for less of the time, the single path would be a slowed baseline.
MIN_FILLED = 0.9


def shape(node: Node, device: str, delay_ms: int) -> None:
    node.run("tc", "-batch", "-", stdin=(
        f"qdisc add dev {device} root handle 1: netem delay {delay_ms}ms limit 100000\n"
        f"qdisc add dev {device} parent 1:1 tbf rate {MBIT}mbit burst {4 * MIN_BURST} latency {ROUTER_QUEUE_MS}ms\n"))


def network() -> Lab:
    lab = star(1 + len(DELAYS_MS), start=False)
    guard = lab["relay1"]
    for name, delay in DELAYS_MS.items():
        wire(guard, lab[name])
        shape(guard, name, delay)
        shape(lab[name], guard.name, delay)
    known = Path(lab.folder, "known")
    known.mkdir()
    lab.add("single").init("client", descriptors=known)
    for name in ("relay1", QUICKEST, "server"):
        (known / f"{name}.desc").write_text(lab[name].cli("descriptor", "export").stdout)
    for name in ("client", "single"):
        lab[name].configure("client", guards="relay1", path_length=2)
    devices.enable(lab["client"], lab["single"], lab["server"])
    lab.start()
    devices.serve(lab["server"])
    return lab


def wire_bits(lab: Lab) -> int:
    """What the quickest path has carried toward the clients."""
    [qdisc, _] = json.loads(lab[QUICKEST].run("tc", "-s", "-j", "qdisc", "show", "dev", "relay1").stdout)
    return 8 * int(qdisc["bytes"])


def one_round(lab: Lab) -> dict[str, float]:
    with devices.connection(lab["single"], lab["server"], "single") as ends:
        before = wire_bits(lab)
        single = devices.goodput(ends.server, ends.client, WARM_SECONDS, SINGLE_SECONDS)
    filled = (wire_bits(lab) - before) / (MBIT * 1e6 * (WARM_SECONDS + SINGLE_SECONDS))
    with devices.connection(lab["client"], lab["server"], "pool") as ends:
        pool = devices.goodput(ends.server, ends.client, WARM_SECONDS, POOL_SECONDS)
    return {"spray_single_mbit": single, "spray_pool_mbit": pool, "spray_single_filled": filled}


def main() -> None:
    lab = network()
    figures: dict[str, float] = {}
    with watched(figures, "spray"):
        rounds = [one_round(lab) for _ in range(ROUNDS)]
    figures |= {key: statistics.median(sample[key] for sample in rounds) for key in rounds[0]}
    figures["spray_pool_worst_mbit"] = min(sample["spray_pool_mbit"] for sample in rounds)
    if (filled := figures.pop("spray_single_filled")) < MIN_FILLED:
        sys.exit(f"bench: the single path used only {filled:.0%} of its wire")
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
