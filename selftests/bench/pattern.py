# SPDX-License-Identifier: GPL-2.0
"""How well the attacker's pattern shows in the delays that bench.attack printed."""

import math
import statistics
from typing import Any

Run = dict[str, Any]
Delays = list[float | None]

VICTIMS = {"single": "one path through the relay", "elsewhere": "one path around it", "pool": "a pool",
           "packet": "a path for each packet"}
# Fewer than this many standard errors of a correlation could be chance.
CHANCE = 3


def pairs(run: Run, delays: Delays) -> list[tuple[int, float]]:
    return [(bit, delay) for bit, delay in zip(run["pattern"], delays, strict=True) if delay is not None]


def correlation(run: Run, delays: Delays) -> float:
    bits, known = zip(*pairs(run, delays), strict=True)
    return statistics.correlation(bits, known)


def swing(run: Run, delays: Delays) -> float:
    """The milliseconds that the load adds."""
    off, on = (statistics.mean(delay for bit, delay in pairs(run, delays) if bit == level) for level in (0, 1))
    return on - off


def threshold(run: Run) -> float:
    return CHANCE / math.sqrt(len(run["pattern"]))


def figures(run: Run) -> dict[str, float]:
    """Medians of each mode's flows."""
    result = {}
    for mode, flows in run["attack"].items():
        result[f"pattern_{mode}"] = statistics.median(correlation(run, flow) for flow in flows)
        result[f"pattern_{mode}_ms"] = statistics.median(swing(run, flow) for flow in flows)
    controls = (statistics.median(correlation(run, flow) for flow in flows) for flows in run["control"].values())
    return {**result, "pattern_control": max(map(abs, controls)), "pattern_chance": threshold(run), **run["figures"]}


def controls_hold(result: dict[str, float]) -> bool:
    """A pattern in a flow that avoids the relay would have come through the CPU, which all nodes share."""
    absent = max(result["pattern_control"], abs(result["pattern_elsewhere"]))
    return absent < result["pattern_chance"] < result["pattern_single"]
