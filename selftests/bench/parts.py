# SPDX-License-Identifier: GPL-2.0
"""Take the measurements that the chosen keys need."""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from . import gains, pattern, tor, turns
from .keys import ATTEST, CYCLES, GOODPUT, KEYS, MEANINGS, MODES, PATTERN, PAYLOAD_BITS, RATIOS, Figures

TOP = Path(__file__).resolve().parents[2]
FETCHES, CHART = TOP / "build/pctcp.json", TOP / "build/pctcp.svg"
DELAYS, PATTERN_CHART = TOP / "build/pattern.json", TOP / "build/pattern.svg"
CPU = max(os.sched_getaffinity(0))

ROUNDS, TRIAL_ROUNDS = 41, 5
# A guest's rounds for each of Tor's turns. Those of streams are long.
SHARE, STREAM_SHARE = 5, 2
MANY_TURNS = 5
RATE_STEP, TRIAL_RATE, MAX_RATE = 100_000, 300_000, 2_000_000
# The guest's memory in MiB: for itself, and for each relay's filters at each cell a second.
BASE_MEMORY, FILTER_MEMORY = 1024, 0.0014
LAB_MEMORY = 2048


class PartError(Exception):
    """One measurement has failed."""


def say(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


def figures_from(*command: object, line: int | None = None) -> dict[str, Any]:
    result = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=False,
                            pass_fds=[line] if line else [])
    if result.returncode:
        raise PartError(f"this failed: {' '.join(map(str, command))}")
    return dict(json.loads(result.stdout))


def in_guest(memory: int, module: str, *arguments: object, line: int | None = None) -> dict[str, Any]:
    """On one CPU. A guest's system call passes between two host processes, and costs thrice as much across CPUs."""
    return figures_from("taskset", "--cpu-list", CPU, TOP / "selftests/vm/run", "--kernel", "native",
                        "--memory", memory, *(["--serial", line] if line else []), "--",
                        "env", "PYTHONPATH=selftests", *([f"{turns.VARIABLE}=y"] if line else []),
                        "python3", "-m", f"bench.{module}", *arguments, line=line)


def boot(cases: list[str], rounds: int, cell_rate: int, *options: str, line: int | None = None) -> Figures:
    """A guest for each size of filter: a second one would be too scattered for the host to map."""
    memory = BASE_MEMORY + math.ceil(FILTER_MEMORY * cell_rate) * (3 if "chain" in cases else 1)
    return in_guest(memory, "rounds", *options, "--rounds", rounds, "--cell-rate", cell_rate, *cases, line=line)


@contextmanager
def tor_baseline(what: str) -> Iterator[Callable[[int], Figures]]:
    say(f"starting Tor, to time its {what}")
    try:
        with tor.baseline(what) as turn:
            yield turn
    except tor.TorError as error:
        raise PartError(f"Tor: {error}") from error


def beside_tor(guest: Callable[[int], Figures], share: int, costs: dict[str, str]) -> Figures:
    """The guest's figures, those of Tor's middle relay, and for each key the ratio that comes of that cost."""
    with tor_baseline("middle") as turn:
        figures, taken = turns.take(guest, share, partial(turn, tor.CIRCUITS))
    rates = turns.tor_rates(taken)
    figures |= {f"tor_{mode}_gbit_per_cpu_second": rate for mode, rate in rates.items()}
    for key, cost in costs.items():
        figures |= turns.ratio(key, taken, cost, PAYLOAD_BITS)
    return figures | {"tor_gbit_per_cpu_second": max(rates.values())}


def fastest(costs: Figures) -> float:
    """The most data cells a second that a relay passed."""
    return max((1e9 / cost for name, cost in costs.items() if re.fullmatch("relay.*_ns", name)), default=0)


def rate_for(costs: Figures) -> int:
    """For filters that hold the measured rate, as far as a node can be configured to."""
    return min(math.ceil(1.1 * fastest(costs) / RATE_STEP) * RATE_STEP, MAX_RATE)


def measure_kernel(cases: list[str], tor_key: str | None, *options: str) -> Figures:
    def guest(line: int | None) -> Figures:
        say(f"{ROUNDS} rounds of {', '.join(cases)}, with filters for {cell_rate:,} cells a second")
        return boot(cases, ROUNDS, cell_rate, *options, line=line)

    costs = boot(["relay_1"], TRIAL_ROUNDS, TRIAL_RATE, *options)
    while True:
        cell_rate = rate_for(costs)
        costs = beside_tor(guest, SHARE, {tor_key: "relay_ns"}) if tor_key else guest(None)
        if fastest(costs) <= cell_rate or cell_rate == MAX_RATE:
            return {**costs, "cell_rate": cell_rate}


def measure_source() -> Figures:
    """Beside a relay whose filters are sized as for its own figures."""
    cell_rate = rate_for(boot(["relay_1"], TRIAL_ROUNDS, TRIAL_RATE))
    say(f"{ROUNDS} rounds of a source and a relay")
    return in_guest(BASE_MEMORY + math.ceil(FILTER_MEMORY * cell_rate), "source", "--rounds", ROUNDS,
                    "--cell-rate", cell_rate)


def measure_lanes() -> Figures:
    say("timing one link on one CPU and on two, in QEMU")
    return figures_from("env", "HORNET_BENCH_MODULE=y", TOP / "selftests/vm/run", "--kernel", "newest", "--",
                        "env", "PYTHONPATH=selftests", "python3", "-m", "bench.lanes")


def measure_streams() -> Figures:
    def guest(line: int) -> Figures:
        say("timing streams through relays, in both modes")
        return in_guest(LAB_MEMORY, "streams", *MODES, line=line)

    return beside_tor(guest, STREAM_SHARE,
                      {"stream_vs_tor": "stream_dedicated_ns", "stream_shared_vs_tor": "stream_shared_ns"})


def measure_pctcp() -> Figures:
    """A guest for each mode, in turn: side by side on two CPUs, their timers come too late."""
    from . import chart

    say("running web and bulk clients in the lab pctcp, in both modes; this takes about 10 minutes")
    runs = {mode: in_guest(LAB_MEMORY, "clients", mode) for mode in MODES}
    FETCHES.write_text(json.dumps(runs) + "\n")
    chart.draw(runs, CHART)
    say(f"wrote {FETCHES.relative_to(TOP)} and {CHART.relative_to(TOP)}")
    return gains.figures(runs)


def measure_netdev() -> Figures:
    with tor_baseline("path") as turn:
        say("timing downloads through hornet0")
        figures, taken = turns.take(lambda line: in_guest(LAB_MEMORY + 1024, "netdev", line=line), SHARE,
                                    partial(turn, 1))
        many = turns.medians([turn(tor.CIRCUITS) for _ in range(MANY_TURNS)])
    return {**figures, **turns.ratio("netdev_vs_tor", taken, "bit_ns", 1),
            "tor_path_gbit_per_cpu_second": max(turns.tor_rates(taken).values()),
            "tor_path_many_gbit_per_cpu_second": max(many.values())}


def measure_pattern() -> Figures:
    from . import chart

    say("repeating the pattern attack; this takes about 3 minutes")
    run = in_guest(LAB_MEMORY, "attack")
    DELAYS.write_text(json.dumps(run) + "\n")
    chart.draw_pattern(run, PATTERN_CHART)
    say(f"wrote {DELAYS.relative_to(TOP)} and {PATTERN_CHART.relative_to(TOP)}")
    return pattern.figures(run)


def program(name: str) -> Path:
    folder = TOP / "build/rig/tools"
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", TOP / "selftests/bench", f"O={folder}"], check=True)
    return folder / name


def measure_cycles() -> Figures:
    say("counting cycles in each back end")
    return figures_from(program("cycles"))


def measure_consensus() -> Figures:
    say("timing a consensus of 1,000 relays and of 10,000")
    consensus = program("consensus")
    with tempfile.TemporaryDirectory(dir=TOP / "build") as folder:
        return figures_from(consensus, folder) | in_guest(LAB_MEMORY, "memory", folder)


def measure_relay(keys: list[str]) -> Figures:
    figures = measure_kernel(sorted({case for key in keys for case in RATIOS[key].cases}),
                             "relay_vs_tor" if "relay_vs_tor" in keys else None)
    if cost := figures.get("relay_ns"):
        figures |= {"relay_cells_per_cpu_second": 1e9 / cost, "relay_gbit_per_cpu_second": PAYLOAD_BITS / cost}
    return figures


def measure_relay_again(variant: str, *options: str) -> Figures:
    say(f"again with {' '.join(options)}")
    key = f"relay_vs_tor_{variant}"
    figures = measure_kernel(["relay"], key, *options)
    return {f"relay_{variant}_ns": figures["relay_ns"],
            **{name: value for name, value in figures.items() if name.startswith((key, "tor_"))}}


def measure_core() -> Figures:
    say(f"{ROUNDS} rounds of Core cells")
    costs = boot(["core", "x25519"], ROUNDS, RATE_STEP)
    return {"core_ns": costs["core_ns"], "core_x25519_ns": costs["x25519_ns"], "core_spread": costs["core_spread"]}


def measure_attest() -> Figures:
    say("verifying a node's evidence")
    return figures_from(sys.executable, "-m", "bench.attest", program("evidence_driver"))


def in_lab(doing: str, module: str, *arguments: str) -> Figures:
    say(doing)
    return in_guest(LAB_MEMORY, module, *arguments)


def measure(keys: list[str]) -> tuple[Figures, list[str]]:
    """The figures, and the keys that could not be measured. A part that fails does not cost the others."""
    # One run gives all the ratios of such a family.
    families = tuple(name for name in ("endpoint_", "stream_", "pctcp_", "hidden_", "ota_")
                     if any(key.startswith(name) for key in keys))
    keys = [key for key in KEYS if key in keys or key.startswith(families)]
    relayed = [key for key in keys if key in RATIOS and RATIOS[key].cases]
    # Each part, after a pattern for the keys that need it.
    parts: dict[str, Callable[[], Figures]] = {
        "|".join(key for key, ratio in RATIOS.items() if ratio.cases): lambda: measure_relay(relayed),
        "core_vs_x25519": measure_core,
        "endpoint_.*": measure_source,
        "relay_2cpu_vs_1": measure_lanes,
        "flood_goodput": lambda: in_lab("flooding a flow's relay; this takes about 2 minutes", "flood"),
        "locked_vs_plain": lambda: in_lab("timing locked and unlocked relays", "locked"),
        "relay_vs_tor_aesni": lambda: measure_relay_again("aesni", "--backend", "aesni"),
        "relay_vs_tor_no_offload": lambda: measure_relay_again("no_offload", "--no-offload"),
        "stream_.*": measure_streams,
        "pctcp_.*": measure_pctcp,
        "connect_rtts": lambda: in_lab("timing new datagram flows", "latency", "connect"),
        "hidden_.*": lambda: in_lab("visiting hidden and onion services; this takes about 7 minutes",
                                    "latency", "hidden"),
        "netdev_vs_tor": measure_netdev,
        "spray_vs_single": lambda: in_lab("downloading over a path and a pool; this takes about 3 minutes", "spray"),
        GOODPUT: lambda: in_lab("running TCP with a path for each packet; this takes about 3 minutes", "core"),
        PATTERN: measure_pattern,
        "consensus_10k_vs_1k": measure_consensus,
        ATTEST: measure_attest,
        "ota_.*": lambda: in_lab("timing routers with one-time addresses", "ota"),
        CYCLES: measure_cycles,
    }
    figures: Figures = {}
    lost: list[str] = []
    for wanted, part in parts.items():
        if served := [key for key in keys if re.fullmatch(wanted, key)]:
            try:
                # Tor's own rates are those of its first part.
                figures = part() | figures
            except PartError as error:
                say(str(error))
                lost += [key for key in served if key not in lost]
    return {**{key: ratio.value(figures) if ratio.value else figures[key]
               for key, ratio in RATIOS.items() if key in keys and key not in lost},
            **{key: value for key, value in figures.items() if key.startswith(CYCLES)},
            **{key: figures[key] for key in MEANINGS if key in figures}}, lost
