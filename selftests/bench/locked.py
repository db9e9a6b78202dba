# SPDX-License-Identifier: GPL-2.0
"""In a guest: time locked and unlocked relays in shuffled rounds, and print their costs as JSON.

A locked relay takes no SV from outside, so both kinds get their sessions from real setups.
"""

import json
import math
import random
import statistics
import sys

from lab.namespace import run

from .generator import Kind
from .rounds import BURST, MIN_VALID
from .testbed import Testbed

CELL_RATE = 100_000
CELLS, SESSIONS = 10_000, 16
ROUNDS, WARM_ROUNDS = 301, 10
# Two of each, in this order, so that neither kind has the better place in memory.
LOCKED = False, True, True, False


def time_relay(bed: Testbed) -> float:
    """CPU nanoseconds for each valid cell, less the generator's and the sink's."""
    bed.renew()
    direct = bed.run("direct", kind=Kind.DATA, count=CELLS, burst=BURST, first_session=SESSIONS, sessions=1)
    setups = bed.run("relay", kind=Kind.SESSIONS, count=SESSIONS, burst=BURST)
    cells = bed.run("relay", kind=Kind.DATA, count=CELLS, burst=BURST, sessions=SESSIONS)
    if setups.valid < SESSIONS or min(cells.valid, direct.valid) < MIN_VALID * CELLS:
        sys.exit(f"bench: only {setups.valid} of {SESSIONS} setups and {cells.valid} of {CELLS} cells arrived valid")
    return float((cells.cpu_ns - direct.cpu_ns) / cells.valid)


def one_round(beds: list[tuple[bool, Testbed]]) -> dict[bool, float]:
    """The mean cost of each kind."""
    costs = [(locked, time_relay(bed)) for locked, bed in random.sample(beds, len(beds))]
    return {kind: statistics.mean(cost for locked, cost in costs if locked == kind) for kind in (False, True)}


def main() -> None:
    run("modprobe", "hornet_bench")
    beds = [(locked, Testbed(1, CELL_RATE, f"bed{number}-", locked=locked, known_sv=False))
            for number, locked in enumerate(LOCKED)]
    samples = [one_round(beds) for _ in range(WARM_ROUNDS + ROUNDS)][WARM_ROUNDS:]
    ratios = sorted(sample[False] / sample[True] for sample in samples)
    # The ranks between which the true median lies, 95 times in 100.
    middle, reach = ROUNDS // 2, math.ceil(0.98 * math.sqrt(ROUNDS))
    print(json.dumps({
        "locked_vs_plain": ratios[middle],
        "locked_vs_plain_low": ratios[middle - reach],
        "locked_vs_plain_high": ratios[middle + reach],
        "locked_ns": statistics.median(sample[True] for sample in samples),
        "locked_plain_ns": statistics.median(sample[False] for sample in samples),
    }))


if __name__ == "__main__":
    main()
