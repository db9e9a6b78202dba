# SPDX-License-Identifier: GPL-2.0
"""What per-circuit connections gain over the shared one, from the fetches that bench.clients timed in each mode."""

import random
import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

# What bench.clients printed, by mode.
Runs = dict[str, dict[str, Any]]

# Where a fetch has each time, after its client's name.
METRICS = {"ttfb": 1, "download": 2}
RESAMPLES = 400
# Past any, the times would be the CPU's and not the network's.
LIMITS = {"busy": 0.7, "late_ms": 25, "pause_ms": 1000}


def times(run: dict[str, Any], kind: str, metric: str) -> dict[str, list[float]]:
    """Seconds, by client."""
    found = defaultdict(list)
    for fetch in run["fetches"]:
        if fetch[0].startswith(kind):
            found[fetch[0]].append(fetch[METRICS[metric]])
    return found


def pooled(by_client: dict[str, list[float]], clients: Iterable[str] | None = None) -> list[float]:
    return [seconds for client in clients or by_client for seconds in by_client.get(client, ())]


def third_quartile(samples: list[float]) -> float:
    return statistics.quantiles(samples, n=4)[2]


def web_gain(runs: Runs, metric: str) -> dict[str, float]:
    """With a 95% interval. A client's fetches have a path in common, so the bootstrap draws clients."""
    dedicated, shared = (times(runs[mode], "web", metric) for mode in ("dedicated", "shared"))

    def gain(clients: list[str]) -> float:
        return 1 - third_quartile(pooled(dedicated, clients)) / third_quartile(pooled(shared, clients))

    clients, chance = sorted({*dedicated, *shared}), random.Random(0)
    cuts = statistics.quantiles((gain(chance.choices(clients, k=len(clients))) for _ in range(RESAMPLES)), n=40)
    key = f"pctcp_{metric}_gain"
    return {key: gain(clients), f"{key}_low": cuts[0], f"{key}_high": cuts[-1]}


def floor(run: dict[str, Any]) -> float:
    """The web clients' time to first byte at the 75th percentile, had each fetch taken just its path's delay."""
    fetches = times(run, "web", "ttfb")
    return third_quartile([run["round_trips"][client] for client in fetches for _ in fetches[client]])


def figures(runs: Runs) -> dict[str, float]:
    result = {key: value for metric in METRICS for key, value in web_gain(runs, metric).items()}
    for mode, run in runs.items():
        for metric in METRICS:
            result[f"pctcp_{mode}_{metric}_s"] = third_quartile(pooled(times(run, "web", metric)))
        result[f"pctcp_{mode}_bulk_s"] = statistics.median(pooled(times(run, "bulk", "download")))
        result[f"pctcp_{mode}_fetches"] = len(pooled(times(run, "web", "download")))
    result["pctcp_floor_s"] = floor(runs["shared"])
    result["pctcp_ttfb_gain_bound"] = 1 - result["pctcp_floor_s"] / result["pctcp_shared_ttfb_s"]
    return result | {f"pctcp_{name}": max(run[name] for run in runs.values()) for name in LIMITS}


def short_of_cpu(result: dict[str, float], lab: str) -> bool:
    return any(result.get(f"{lab}_{name}", 0) > limit for name, limit in LIMITS.items())
