# SPDX-License-Identifier: GPL-2.0
"""In the private root: take the measurements that the chosen keys need, print a table and write the JSON."""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from . import gains, page, pattern, tor

Figures = dict[str, float]

TOP = Path(__file__).resolve().parents[2]
OUTPUT = TOP / "build/bench.json"
FETCHES, CHART = TOP / "build/pctcp.json", TOP / "build/pctcp.svg"
DELAYS, PATTERN_CHART = TOP / "build/pattern.json", TOP / "build/pattern.svg"
PAGE = TOP / "docs/performance.md"
MODES = ("dedicated", "shared")
CPUS = sorted(os.sched_getaffinity(0))

PAYLOAD_BITS = 992 * 8
ROUNDS, TRIAL_ROUNDS = 41, 5
RATE_STEP, TRIAL_RATE, MAX_RATE = 100_000, 300_000, 2_000_000
# The guest's memory in MiB: for itself, and for each relay's filters at each cell a second.
BASE_MEMORY, FILTER_MEMORY = 1024, 0.0014
LAB_MEMORY = 2048
# How much longer than its links' delays a round trip may take. Past that, the times would be the CPU's.
SLACK_MAX = 0.05
# The labs whose times are real ones, and which gains.LIMITS therefore applies to.
TIMED_LABS = ("pctcp", "spray", "pattern")
# Past these, other work on the host has spoilt a figure.
NOISE_MAX = {"netdev_spread": 0.2, "core_spread": 0.1, "core_range": 0.5, "ota_spread": 0.25,
             "flood_shortfall": 0.02, "flood_quiet_shortfall": 0.02}


class Ratio(NamedTuple):
    meaning: str
    cases: tuple[str, ...]
    value: Callable[[Figures], float]
    at_least: float | None = None
    at_most: float | None = None


def has_vaes() -> bool:
    return {"vaes", "vpclmulqdq"} <= set(Path("/proc/cpuinfo").read_text().split())


def versus_tor(cost: str) -> Callable[[Figures], float]:
    return lambda f: PAYLOAD_BITS / f[cost] / f["tor_gbit_per_cpu_second"]


RATIOS = {
    "relay_vs_tor": Ratio("payload per CPU-second, over a Tor middle relay", ("relay",), versus_tor("relay_ns"),
                          at_least=7 if has_vaes() else 4.5),
    "relay_vs_tor_aesni": Ratio("the same with backend=aesni", (), versus_tor("relay_aesni_ns"), at_least=4.5),
    "relay_vs_tor_no_offload": Ratio("the same without GRO or segmentation offload", (),
                                     versus_tor("relay_no_offload_ns")),
    "relay_vs_ip": Ratio("cells a second, over IP forwarding", ("relay", "ip"), lambda f: f["ip_ns"] / f["relay_ns"]),
    "relay_100k_vs_1": Ratio("rate with 100,000 sessions, over one", ("relay", "relay_1"),
                             lambda f: f["relay_1_ns"] / f["relay_ns"], at_least=0.9),
    "setup_vs_x25519": Ratio("cost of a setup, over two X25519", ("setup", "x25519"),
                             lambda f: f["setup_ns"] / (2 * f["x25519_ns"]), at_most=1.15),
    "lone_vs_burst": Ratio("rate when cells come singly, over 64 to a poll", ("relay", "relay_lone"),
                           lambda f: f["relay_ns"] / f["relay_lone_ns"]),
    "chain_vs_relay": Ratio("cost of each of three relays, over one alone", ("chain", "relay_1"),
                            lambda f: f["chain_ns"] / (3 * f["relay_1_ns"])),
    "endpoint_vs_relay": Ratio("a source's cost for a message of one cell, over a relay's for a cell", (),
                               lambda f: f["endpoint_vs_relay"], at_most=2.5),
    "endpoint_large_vs_relay": Ratio("the same for each cell of a large message", (),
                                     lambda f: f["endpoint_large_vs_relay"], at_most=2.5),
    "relay_2cpu_vs_1": Ratio("one link's rate on two CPUs, over one, in QEMU", (), lambda f: f["relay_2cpu_vs_1"]),
    "flood_goodput": Ratio("share of its goodput that a flow keeps while its relay is flooded", (),
                           lambda f: f["flood_mbit"] / f["flood_quiet_mbit"], at_least=0.8),
    "locked_vs_plain": Ratio("a locked relay's rate, over an unlocked one's", (), lambda f: f["locked_vs_plain"],
                             at_least=0.97),
    "stream_vs_tor": Ratio("stream payload per CPU-second with ESP, over Tor", (), versus_tor("stream_dedicated_ns"),
                           at_least=2),
    "stream_shared_vs_tor": Ratio("the same over shared connections", (), versus_tor("stream_shared_ns")),
    "stream_four_vs_two": Ratio("cost of each of four middle relays, over each of two", (),
                                lambda f: f["stream_dedicated_ns"] / f["stream_dedicated_two_ns"]),
    "pctcp_ttfb_gain": Ratio("cut in web clients' time to first byte, 75th percentile", (),
                             lambda f: f["pctcp_ttfb_gain"], at_least=0.6),
    "pctcp_download_gain": Ratio("cut in their download time, 75th percentile", (),
                                 lambda f: f["pctcp_download_gain"], at_least=0.3),
    "connect_rtts": Ratio("from connect to the first reply, in round trips", (),
                          lambda f: f["connect_ms"] / f["connect_path_ms"], at_most=2.2),
    "hidden_connect_vs_tor": Ratio("time to a hidden service's first byte on a stream, over Tor's", (),
                                   lambda f: f["hidden_stream_ms"] / f["hidden_tor_ms"], at_most=0.5),
    "hidden_datagram_vs_tor": Ratio("the same for a datagram", (),
                                    lambda f: f["hidden_datagram_ms"] / f["hidden_tor_ms"]),
    "netdev_vs_tor": Ratio("a download through hornet0 per CPU-second of all nodes, over Tor's", (),
                           lambda f: f["netdev_gbit_per_cpu_second"] / f["tor_path_gbit_per_cpu_second"], at_least=2),
    "spray_vs_single": Ratio("TCP goodput over four middle paths, over the quickest alone", (),
                             lambda f: f["spray_pool_mbit"] / f["spray_single_mbit"], at_least=2),
    "core_vs_x25519": Ratio("cost of relaying a Core cell, over two X25519", (),
                            lambda f: f["core_ns"] / (2 * f["core_x25519_ns"]), at_most=1.15),
    "consensus_10k_vs_1k": Ratio("time to build, verify and load 10,000 relays, over 1,000", (),
                                 lambda f: f["consensus_10k_ms"] / f["consensus_1k_ms"], at_most=12),
    "ota_core_vs_ip": Ratio("packets a second of a core router with 1,000 hosts, over IP forwarding", (),
                            lambda f: f["ota_core_vs_ip"], at_least=0.6),
    "ota_access_vs_ip": Ratio("the same for an access router's own work on packets from hosts", (),
                              lambda f: f["ota_access_vs_ip"], at_least=0.5),
    "ota_deliver_vs_ip": Ratio("the same toward hosts", (), lambda f: f["ota_deliver_vs_ip"]),
    "ota_2m_vs_1k": Ratio("a core router's rate with 2 million hosts, over 1,000", (), lambda f: f["ota_2m_vs_1k"]),
}
CYCLES, GOODPUT, PATTERN = "cycles_per_cell", "core_goodput_mbit", "pattern_attack"
ATTEST = "attest_verify_ms"
KEYS = [*RATIOS, CYCLES, GOODPUT, PATTERN, ATTEST]

MEANINGS = {
    "relay_gbit_per_cpu_second": "payload, 992 bytes to a cell",
    "tor_gbit_per_cpu_second": "payload, the better of the next two",
    "tor_idle_gbit_per_cpu_second": "left to the scheduler",
    "tor_starved_gbit_per_cpu_second": "short of CPU, so that it batches",
    "relay_cells_per_cpu_second": "with 100,000 sessions",
    "cell_rate": "cells a second that the filters were sized for",
    "relay_ns": "a cell, with 100,000 sessions",
    "relay_aesni_ns": "the same with backend=aesni",
    "relay_no_offload_ns": "the same without GRO or segmentation offload",
    "relay_lone_ns": "the same, one cell to a poll",
    "relay_1_ns": "a cell, with one session",
    "chain_ns": "a cell through three relays",
    "ip_ns": "forwarding a packet of the same size",
    "setup_ns": "a setup",
    "x25519_ns": "one X25519 in the same kernel",
    "direct_ns": "generator and sink alone, already subtracted",
    "direct_lone_ns": "the same, one cell to a poll",
    "endpoint_ns": "a source's message of one cell, for three relays",
    "endpoint_large_ns": "each cell of a large message",
    "endpoint_relay_ns": "a relay's cell in the same rounds",
    "relay_2cpu_vs_1_low": "the rounds' quartiles, from",
    "relay_2cpu_vs_1_high": "to",
    "relay_cpu0_share": "of the cells in two lanes, those that the generator's CPU relayed",
    "relay_cpu1_share": "those that the other relayed",
    "relay_1cpu_cells_per_second": "in one lane",
    "relay_2cpu_cells_per_second": "in two",
    "flood_quiet_mbit": "a flow's goodput",
    "flood_mbit": "the same in a flood",
    "flood_worst_mbit": "the worst of those rounds",
    "flood_quiet_cpu": "share of the time that the guest ran, with the flow alone",
    "flood_cpu": "the same with the flood and its sender",
    **{f"flood_{kind}_per_second": "as the relay counted" for kind in ("junk", "handshakes", "setups")},
    "flood_shortfall": f"the most that a kind fell short of its rate; at most {NOISE_MAX['flood_shortfall']}",
    "flood_quiet_shortfall": f"the same for the flow alone; at most {NOISE_MAX['flood_quiet_shortfall']}",
    "locked_vs_plain_low": "its 95% interval, from",
    "locked_vs_plain_high": "to",
    "locked_ns": "a cell through a locked relay",
    "locked_plain_ns": "the same through an unlocked one",
    "stream_dedicated_ns": "a stream's body, with ESP in and out",
    "stream_shared_ns": "the same over shared connections",
    "stream_dedicated_ends_ns": "the ends and the outer relays, already subtracted",
    "stream_layer_ns": "the client's layer for a relay, already subtracted",
    "pctcp_ttfb_gain_low": "its 95% interval, from",
    "pctcp_ttfb_gain_high": "to",
    "pctcp_ttfb_gain_bound": "the gain of a transport with no queue and no loss",
    "pctcp_floor_s": "the time to first byte that it would give",
    "pctcp_download_gain_low": "its 95% interval, from",
    "pctcp_download_gain_high": "to",
    **{f"pctcp_{mode}_{name}": meaning for name, meaning in {
        "ttfb_s": "web clients' time to first byte, 75th percentile",
        "download_s": "their download time, 75th percentile",
        "bulk_s": "bulk clients' download time, median",
        "fetches": "by web clients",
    }.items() for mode in MODES},
    "connect_ms": "from connect to the first reply",
    "connect_path_ms": "the next round trip of the same flow",
    "connect_slack": f"the share by which that exceeds the links' delays; at most {SLACK_MAX}",
    "hidden_stream_ms": "time to a hidden service's first byte, on a stream",
    "hidden_datagram_ms": "the same for a datagram",
    "hidden_tor_ms": "the same from a Tor onion service",
    "hidden_tor_best_ms": "the quickest of those visits",
    "hidden_slack": f"the share by which the mean round trip exceeds the links' delays; at most {SLACK_MAX}",
    "netdev_gbit_per_cpu_second": "one download through hornet0, over all five nodes",
    "netdev_cells_per_body": "cells that a relay passed for each 992 bytes of it",
    "netdev_spread": f"the rounds' interquartile range, over their median; at most {NOISE_MAX['netdev_spread']}",
    "tor_path_gbit_per_cpu_second": "one download through Tor, over all four nodes, at its best",
    "tor_path_many_gbit_per_cpu_second": f"the same with {tor.CIRCUITS} downloads",
    "spray_single_mbit": "TCP goodput over the quickest path",
    "spray_pool_mbit": "the same over a pool",
    "spray_pool_worst_mbit": "the slowest of those pools",
    "core_ns": "relaying a Core cell",
    "core_x25519_ns": "one X25519 in the same rounds",
    "core_spread": f"the interquartile range of their ratio, over its median; at most {NOISE_MAX['core_spread']}",
    GOODPUT: "TCP with a path for each packet, through six relays, per CPU-second of all nodes",
    "core_download_mbit": "the same with paths of the default length",
    "core_upload_mbit": "an upload over those",
    "core_pool_mbit": "a download over a pool, through six relays, per second; the paper has 2.5",
    "core_range": f"the widest range of a figure's rounds, over its median; at most {NOISE_MAX['core_range']}",
    **{f"pattern_{mode}{unit}": f"{meaning} {victim}" for unit, meaning in {
        "": "correlation of the pattern with the delay of", "_ms": "what the load adds to the delay of",
    }.items() for mode, victim in pattern.VICTIMS.items()},
    "pattern_control": "the strongest such correlation under a steady load",
    "pattern_chance": "what chance could give",
    **{f"{lab}_{name}": f"{meaning}; at most {gains.LIMITS[name]}" for lab in TIMED_LABS for name, meaning in {
        "busy": "share of the time that the lab's guest ran",
        "late_ms": "lateness of its timers, 99th percentile",
        "pause_ms": "the latest of them",
    }.items()},
    "consensus_1k_ms": "CPU time to build, verify and load 1,000 relays",
    "consensus_10k_ms": "the same for 10,000",
    "consensus_10k_build_ms": "of that, three votes and their count",
    "consensus_10k_verify_ms": "a client's check of the consensus",
    "consensus_10k_load_ms": "its check and index of the descriptors",
    "consensus_10k_mb": "the whole consensus",
    "client_10k_daily_mb": "a day of differences",
    "client_empty_mb": "a client's hornetd with no relays, resident",
    "client_10k_mb": "the same with 10,000, after an update",
    "client_10k_peak_mb": "the most that it ever held",
    ATTEST: "CPU time to challenge one node and check its evidence; the paper has 37",
    "attest_challenge_ms": "of that, the challenge",
    "attest_check_ms": "the check",
    "ota_ip_ns": "forwarding a small IP packet, with 1,000 routes",
    "ota_ip_2m_ns": "the same with 2 million",
    "ota_core_ns": "a core router's packet, with 1,000 hosts",
    "ota_core_2m_ns": "the same with 2 million",
    "ota_access_ns": "an access router's packet from a host, after ESP",
    "ota_deliver_ns": "its packet to a host, less what ESP adds to IP forwarding",
    "ota_deliver_esp_ns": "the same with ESP and the null cipher",
    "ota_ip_esp_ns": "IP forwarding with those",
    "ota_direct_ns": "generator and sink alone, already subtracted",
    "ota_issue_ns": "sealing an address; the paper has 62",
    "ota_open_ns": "opening one; the paper has 63",
    "ota_spread": f"the interquartile range of ota_core_vs_ip, over its median; at most {NOISE_MAX['ota_spread']}",
}


def say(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


def figures_from(*command: object) -> dict[str, Any]:
    result = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        sys.exit(f"bench: {command[0]} failed")
    return dict(json.loads(result.stdout))


def in_guest(memory: int, module: str, *arguments: object, cpu: int = CPUS[-1]) -> dict[str, Any]:
    """On one CPU. A guest's system call passes between two host processes, and costs thrice as much across CPUs."""
    return figures_from("taskset", "--cpu-list", cpu,
                        TOP / "selftests/vm/run", "--kernel", "native", "--memory", memory, "--",
                        "env", "PYTHONPATH=selftests", "python3", "-m", f"bench.{module}", *arguments)


def boot(cases: list[str], rounds: int, cell_rate: int, *options: str) -> Figures:
    """A guest for each size of filter: a second one would be too scattered for the host to map."""
    memory = BASE_MEMORY + math.ceil(FILTER_MEMORY * cell_rate) * (3 if "chain" in cases else 1)
    return in_guest(memory, "rounds", *options, "--rounds", rounds, "--cell-rate", cell_rate, *cases)


def fastest(costs: Figures) -> float:
    """The most data cells a second that a relay passed."""
    return max((1e9 / cost for name, cost in costs.items() if name.startswith("relay")), default=0)


def measure_kernel(cases: list[str], *options: str) -> Figures:
    """With filters that hold the measured rate, as far as a node can be configured to."""
    costs = boot(["relay_1"], TRIAL_ROUNDS, TRIAL_RATE, *options)
    while True:
        cell_rate = min(math.ceil(1.1 * fastest(costs) / RATE_STEP) * RATE_STEP, MAX_RATE)
        say(f"{ROUNDS} rounds of {', '.join(cases)}, with filters for {cell_rate:,} cells a second")
        costs = boot(cases, ROUNDS, cell_rate, *options)
        if fastest(costs) <= cell_rate or cell_rate == MAX_RATE:
            return {**costs, "cell_rate": cell_rate}


def measure_source() -> Figures:
    """Beside a relay whose filters are sized as for its own figures."""
    rate = fastest(boot(["relay_1"], TRIAL_ROUNDS, TRIAL_RATE))
    cell_rate = min(math.ceil(1.1 * rate / RATE_STEP) * RATE_STEP, MAX_RATE)
    say(f"{ROUNDS} rounds of a source and a relay")
    return in_guest(BASE_MEMORY + math.ceil(FILTER_MEMORY * cell_rate), "source", "--rounds", ROUNDS,
                    "--cell-rate", cell_rate)


def measure_lanes() -> Figures:
    say("timing one link on one CPU and on two, in QEMU")
    return figures_from("env", "HORNET_BENCH_MODULE=y", TOP / "selftests/vm/run", "--kernel", "newest", "--",
                        "env", "PYTHONPATH=selftests", "python3", "-m", "bench.lanes")


def tor_rates(what: str) -> Figures:
    say(f"measuring Tor's {what}")
    try:
        return {mode: bits / 1e9 for mode, bits in tor.measure(what).items()}
    except tor.TorError as error:
        sys.exit(f"bench: Tor: {error}")


def measure_tor() -> Figures:
    rates = {f"tor_{mode}_gbit_per_cpu_second": rate for mode, rate in tor_rates("middle").items()}
    return {"tor_gbit_per_cpu_second": max(rates.values()), **rates}


def measure_streams() -> Figures:
    say("timing streams through relays, in both modes")
    return in_guest(LAB_MEMORY, "streams", *MODES)


def measure_pctcp() -> Figures:
    """A guest for each mode, at the same time if each can have a CPU."""
    from . import chart

    def run(mode: str, cpu: int) -> dict[str, Any]:
        return in_guest(LAB_MEMORY, "clients", mode, cpu=cpu)

    say("running web and bulk clients in the lab pctcp, in both modes; this takes about 7 minutes")
    with ThreadPoolExecutor(len(CPUS)) as pool:
        runs = dict(zip(MODES, pool.map(run, MODES, (CPUS[0], CPUS[-1])), strict=True))
    FETCHES.write_text(json.dumps(runs) + "\n")
    chart.draw(runs, CHART)
    say(f"wrote {FETCHES.relative_to(TOP)} and {CHART.relative_to(TOP)}")
    return gains.figures(runs)


def measure_netdev() -> Figures:
    rates = tor_rates("path")
    many = rates.pop("many")
    say("timing downloads through hornet0")
    return {"tor_path_gbit_per_cpu_second": max(rates.values()), "tor_path_many_gbit_per_cpu_second": many,
            **in_guest(LAB_MEMORY + 1024, "netdev")}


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


def measure(keys: list[str]) -> Figures:
    ratios = {key: RATIOS[key] for key in keys if key in RATIOS}
    figures: Figures = {}
    if cases := sorted({case for ratio in ratios.values() for case in ratio.cases}):
        figures |= measure_kernel(cases)
    if "core_vs_x25519" in keys:
        say(f"{ROUNDS} rounds of Core cells")
        costs = boot(["core", "x25519"], ROUNDS, RATE_STEP)
        figures |= {"core_ns": costs["core_ns"], "core_x25519_ns": costs["x25519_ns"],
                    "core_spread": costs["core_spread"]}
    if any(key.startswith("endpoint_") for key in keys):
        figures |= measure_source()
        ratios |= {key: ratio for key, ratio in RATIOS.items() if key.startswith("endpoint_")}
    if "relay_2cpu_vs_1" in keys:
        figures |= measure_lanes()
    if "flood_goodput" in keys:
        say("flooding a flow's relay; this takes about 2 minutes")
        figures |= in_guest(LAB_MEMORY, "flood")
    if "locked_vs_plain" in keys:
        say("timing locked and unlocked relays")
        figures |= in_guest(LAB_MEMORY, "locked")
    if "relay_ns" in figures:
        figures["relay_cells_per_cpu_second"] = 1e9 / figures["relay_ns"]
        figures["relay_gbit_per_cpu_second"] = PAYLOAD_BITS / figures["relay_ns"]
    if any("_vs_tor" in key and key.startswith(("relay_", "stream_")) for key in keys):
        figures |= measure_tor()
    if any(key.startswith("stream_") for key in keys):
        figures |= measure_streams()
    if "relay_vs_tor_aesni" in keys:
        say("again with backend=aesni")
        figures["relay_aesni_ns"] = measure_kernel(["relay"], "--backend", "aesni")["relay_ns"]
    if "relay_vs_tor_no_offload" in keys:
        say("again without offloads")
        figures["relay_no_offload_ns"] = measure_kernel(["relay"], "--no-offload")["relay_ns"]
    if any(key.startswith("pctcp_") for key in keys):
        figures |= measure_pctcp()
        # One run gives both gains.
        ratios |= {key: ratio for key, ratio in RATIOS.items() if key.startswith("pctcp_")}
    if "connect_rtts" in keys:
        say("timing new datagram flows")
        figures |= in_guest(LAB_MEMORY, "latency", "connect")
    if any(key.startswith("hidden_") for key in keys):
        say("visiting hidden services and Tor's onion services; this takes about 7 minutes")
        figures |= in_guest(LAB_MEMORY, "latency", "hidden")
        ratios |= {key: ratio for key, ratio in RATIOS.items() if key.startswith("hidden_")}
    if "netdev_vs_tor" in keys:
        figures |= measure_netdev()
    if "spray_vs_single" in keys:
        say("downloading over one path and over a pool; this takes about 3 minutes")
        figures |= in_guest(LAB_MEMORY, "spray")
    if GOODPUT in keys:
        say("running TCP with a path for each packet; this takes about 3 minutes")
        figures |= in_guest(LAB_MEMORY, "core")
    if PATTERN in keys:
        figures |= measure_pattern()
    if "consensus_10k_vs_1k" in keys:
        figures |= measure_consensus()
    if ATTEST in keys:
        say("verifying a node's evidence")
        figures |= figures_from(sys.executable, "-m", "bench.attest", program("evidence_driver"))
    if any(key.startswith("ota_") for key in keys):
        say("timing routers with one-time addresses")
        figures |= in_guest(LAB_MEMORY, "ota")
        ratios |= {key: ratio for key, ratio in RATIOS.items() if key.startswith("ota_")}
    cycles = measure_cycles() if CYCLES in keys else {}
    return {**{key: ratio.value(figures) for key, ratio in ratios.items()}, **cycles,
            **{key: figures[key] for key in MEANINGS if key in figures}}


def target(ratio: Ratio, value: float) -> str:
    if ratio.at_least:
        return f">= {ratio.at_least:<4} {'met' if value >= ratio.at_least else 'MISSED'}"
    if ratio.at_most:
        return f"<= {ratio.at_most:<4} {'met' if value <= ratio.at_most else 'MISSED'}"
    return ""


def print_table(figures: Figures) -> None:
    print(f"{'KEY':34} {'VALUE':>9}  {'TARGET':15} MEANING")
    for key, value in figures.items():
        ratio = RATIOS.get(key)
        meaning = ratio.meaning if ratio else MEANINGS.get(key, "a relay's cryptography")
        print(f"{key:34} {page.number(value):>9}  {target(ratio, value) if ratio else '':15} {meaning}")


def main() -> None:
    publish = sys.argv[1:2] == ["--publish"]
    keys = sys.argv[1 + publish:] or KEYS
    for key in keys:
        if key not in KEYS:
            sys.exit(f"bench: no figure is called '{key}'; choose from: {', '.join(KEYS)}")
    OUTPUT.unlink(missing_ok=True)
    if (load := os.getloadavg()[0]) > 1:
        say(f"the load average is {load:.1f}, and other work makes the figures noisy")

    figures = measure(keys)
    OUTPUT.write_text(json.dumps({key: round(value, 3) for key, value in figures.items()}, indent=2) + "\n")
    print_table(figures)
    say(f"wrote {OUTPUT.relative_to(TOP)}")
    for lab in TIMED_LABS:
        if gains.short_of_cpu(figures, lab):
            sys.exit(f"bench: the lab {lab} was short of CPU, so its figures do not hold; run it on a quiet machine")
    for key, limit in NOISE_MAX.items():
        if figures.get(key, 0) > limit:
            sys.exit(f"bench: {key} is over {limit}, so the figures beside it do not hold; run it on a quiet machine")
    if "pattern_chance" in figures and not pattern.controls_hold(figures):
        sys.exit("bench: the pattern shows where it cannot be, or is missing where it must be")
    if any(value > SLACK_MAX for key, value in figures.items() if key.endswith("_slack")):
        sys.exit("bench: round trips took too much longer than the links' delays; run it on a quiet machine")
    if publish:
        PAGE.write_text(page.with_figures(PAGE.read_text(), figures))
        for key, chart in (("pctcp_busy", CHART), ("pattern_busy", PATTERN_CHART)):
            if key in figures:
                shutil.copy(chart, PAGE.parent)
        say(f"updated {PAGE.relative_to(TOP)}; check that its text and the machine that it names still hold")


if __name__ == "__main__":
    main()
