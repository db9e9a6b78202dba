# SPDX-License-Identifier: GPL-2.0
"""In a guest with two CPUs: time one link's cells in one lane and in two, and print the figures as JSON."""

import json
import os
import random
import statistics
import sys

from lab.namespace import run

from .generator import Kind, Round
from .rounds import BURST, MIN_VALID
from .testbed import Testbed

CELLS = 32 * BURST
ROUNDS, WARM_ROUNDS = 21, 2
# Emulated CPUs pass far fewer. Real ones pass more, but no round is as long as the bucket is deep.
CELL_RATE = 100_000


def one_round(bed: Testbed) -> dict[int, Round]:
    """By the number of lanes."""
    bed.renew()
    results = {}
    for lanes in random.sample((1, 2), 2):
        results[lanes] = bed.run("relay", kind=Kind.LANES, count=CELLS, burst=BURST, sessions=1, last_lane=lanes - 1)
        if results[lanes].valid < MIN_VALID * CELLS:
            sys.exit(f"bench: only {results[lanes].valid} of {CELLS} cells arrived valid in {lanes} lanes; "
                     f"the relay's drops: {bed.relays[0].drops()}")
    if results[1].by_cpu[1] > (1 - MIN_VALID) * CELLS:
        sys.exit("bench: the second CPU took part in a case that is meant for one")
    return results


def rate(result: Round) -> float:
    return float(1e9 * result.valid / result.cpu_ns)


def main() -> None:
    run("modprobe", "hornet_bench")
    bed = Testbed(1, CELL_RATE)
    os.sched_setaffinity(0, {0})
    samples = [one_round(bed) for _ in range(WARM_ROUNDS + ROUNDS)][WARM_ROUNDS:]
    low, ratio, high = statistics.quantiles(rate(sample[2]) / rate(sample[1]) for sample in samples)
    cells = [sum(sample[2].by_cpu[cpu] for sample in samples) for cpu in (0, 1)]
    print(json.dumps({
        "relay_2cpu_vs_1": ratio, "relay_2cpu_vs_1_low": low, "relay_2cpu_vs_1_high": high,
        **{f"relay_cpu{cpu}_share": count / sum(cells) for cpu, count in enumerate(cells)},
        **{f"relay_{lanes}cpu_cells_per_second": statistics.median(rate(sample[lanes]) for sample in samples)
           for lanes in (1, 2)},
    }))


if __name__ == "__main__":
    main()
