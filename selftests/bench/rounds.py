# SPDX-License-Identifier: GPL-2.0
"""In a guest: time the named cases in shuffled rounds, and print the median cost of each as JSON."""

import argparse
import json
import random
import statistics
import sys
from typing import NamedTuple

from lab.namespace import run

from . import turns
from .generator import MAX_RELAYS, Kind
from .testbed import Testbed

CELLS = 25_000
SESSIONS = 100_000
# What one poll of a busy NIC yields (NAPI_POLL_WEIGHT).
BURST = 64
# The filters may drop one cell in 10,000. Losing many more is a fault, and no speed is given for it.
MIN_VALID = 0.99
WARM_ROUNDS = 2


class Case(NamedTuple):
    route: str
    kind: Kind = Kind.DATA
    cells: int = CELLS
    burst: int = BURST
    # Sessions are minted for one route, so routes do not share them.
    first_session: int = 0
    sessions: int = 1


CASES = {
    "direct": Case("direct"),
    "ip": Case("router"),
    "relay_1": Case("relay", first_session=1),
    "chain": Case("chain", first_session=2),
    "relay": Case("relay", first_session=3, sessions=SESSIONS),
    "direct_lone": Case("direct", burst=1),
    "relay_lone": Case("relay", burst=1, first_session=3, sessions=SESSIONS),
    "setup": Case("relay", Kind.SETUP, cells=128),
    "core": Case("relay", Kind.CORE, cells=128),
    "x25519": Case("direct", Kind.X25519, cells=256),
}


def baseline(name: str) -> str | None:
    """The case that has the generator's and the sink's share of this one's cost."""
    if CASES[name].route == "direct":
        return None
    return "direct" if CASES[name].burst == BURST else "direct_lone"


def one_round(bed: Testbed, names: list[str]) -> dict[str, float]:
    """CPU nanoseconds for each valid cell."""
    bed.renew()
    results = {}
    for name in random.sample(names, len(names)):
        case = CASES[name]
        result = bed.run(case.route, kind=case.kind, count=case.cells, burst=case.burst,
                         first_session=case.first_session, sessions=case.sessions)
        if result.valid < MIN_VALID * case.cells:
            sys.exit(f"bench: only {result.valid} of {case.cells} cells arrived valid in case '{name}'; "
                     f"the relays' drops: {[relay.drops() for relay in bed.relays]}")
        results[name] = result

    def cost(name: str) -> float:
        base = baseline(name)
        overhead = results[base].cpu_ns / results[base].count * results[name].count if base else 0
        return float((results[name].cpu_ns - overhead) / results[name].valid)

    return {f"{name}_ns": cost(name) for name in names}


def measure(names: list[str], rounds: int, cell_rate: int, offload: bool) -> dict[str, float]:
    names = sorted({*names, *filter(None, map(baseline, names))})
    bed = Testbed(MAX_RELAYS if "chain" in names else 1, cell_rate, offload=offload)
    samples = list(turns.rounds(lambda: one_round(bed, names), WARM_ROUNDS, rounds))
    figures = turns.medians(samples)
    if {"core", "x25519"} <= set(names):
        low, ratio, high = statistics.quantiles(sample["core_ns"] / sample["x25519_ns"] for sample in samples)
        figures["core_spread"] = (high - low) / ratio
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", help="the crypto back end (default: the fastest)")
    parser.add_argument("--no-offload", action="store_true", help="no GRO, and segmentation in software")
    parser.add_argument("--rounds", type=int, required=True)
    parser.add_argument("--cell-rate", type=int, required=True, help="what the replay filters are sized for")
    parser.add_argument("cases", nargs="+", choices=CASES)
    options = parser.parse_args()

    if options.backend:
        run("rmmod", "hornet")
        run("modprobe", "hornet", f"backend={options.backend}")
    run("modprobe", "hornet_bench")
    print(json.dumps(measure(options.cases, options.rounds, options.cell_rate, not options.no_offload)))


if __name__ == "__main__":
    main()
