# SPDX-License-Identifier: GPL-2.0
"""The figures' names, meanings and targets, and the limits past which they do not hold."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import gains, pattern, tor

Figures = dict[str, float]

MODES = ("dedicated", "shared")
PAYLOAD_BITS = 992 * 8
# How much longer than its links' delays a round trip may take. Past that, the times would be the CPU's.
SLACK_MAX = 0.05
# The labs whose times are real ones, and which gains.LIMITS therefore applies to.
TIMED_LABS = ("pctcp", "spray", "pattern")
# Past these, other work on the host has spoilt a figure.
NOISE_MAX = {"netdev_spread": 0.2, "core_spread": 0.1, "core_range": 0.5, "ota_spread": 0.25,
             "flood_shortfall": 0.02, "flood_quiet_shortfall": 0.02}


class Ratio(NamedTuple):
    meaning: str
    cases: tuple[str, ...] = ()
    # Without this, its part gives it.
    value: Callable[[Figures], float] | None = None
    at_least: float | None = None
    at_most: float | None = None


def has_vaes() -> bool:
    return {"vaes", "vpclmulqdq"} <= set(Path("/proc/cpuinfo").read_text().split())


RATIOS = {
    "relay_vs_tor": Ratio("payload per CPU-second, over a Tor middle relay", ("relay",),
                          at_least=7 if has_vaes() else 4.5),
    "relay_vs_tor_aesni": Ratio("the same with backend=aesni", at_least=4.5),
    "relay_vs_tor_no_offload": Ratio("the same without GRO or segmentation offload"),
    "relay_vs_ip": Ratio("cells a second, over IP forwarding", ("relay", "ip"), lambda f: f["ip_ns"] / f["relay_ns"]),
    "relay_100k_vs_1": Ratio("rate with 100,000 sessions, over one", ("relay", "relay_1"),
                             lambda f: f["relay_1_ns"] / f["relay_ns"], at_least=0.9),
    "setup_vs_x25519": Ratio("cost of a setup, over two X25519", ("setup", "x25519"),
                             lambda f: f["setup_ns"] / (2 * f["x25519_ns"]), at_most=1.15),
    "lone_vs_burst": Ratio("rate when cells come singly, over 64 to a poll", ("relay", "relay_lone"),
                           lambda f: f["relay_ns"] / f["relay_lone_ns"]),
    "chain_vs_relay": Ratio("cost of each of three relays, over one alone", ("chain", "relay_1"),
                            lambda f: f["chain_ns"] / (3 * f["relay_1_ns"])),
    "endpoint_vs_relay": Ratio("a source's cost for a message of one cell, over a relay's for a cell", at_most=2.5),
    "endpoint_large_vs_relay": Ratio("the same for each cell of a large message", at_most=2.5),
    "relay_2cpu_vs_1": Ratio("one link's rate on two CPUs, over one, in QEMU"),
    "flood_goodput": Ratio("share of its goodput that a flow keeps while its relay is flooded", (),
                           lambda f: f["flood_mbit"] / f["flood_quiet_mbit"], at_least=0.8),
    "locked_vs_plain": Ratio("a locked relay's rate, over an unlocked one's", at_least=0.97),
    "stream_vs_tor": Ratio("stream payload per CPU-second with ESP, over Tor", at_least=2),
    "stream_shared_vs_tor": Ratio("the same over shared connections"),
    "stream_four_vs_two": Ratio("cost of each of four middle relays, over each of two", (),
                                lambda f: f["stream_dedicated_ns"] / f["stream_dedicated_two_ns"]),
    "pctcp_ttfb_gain": Ratio("cut in web clients' time to first byte, 75th percentile", at_least=0.6),
    "pctcp_download_gain": Ratio("cut in their download time, 75th percentile", at_least=0.3),
    "connect_rtts": Ratio("from connect to the first reply, in round trips", (),
                          lambda f: f["connect_ms"] / f["connect_path_ms"], at_most=2.2),
    "hidden_connect_vs_tor": Ratio("time to a hidden service's first byte on a stream, over Tor's", (),
                                   lambda f: f["hidden_stream_ms"] / f["hidden_tor_ms"], at_most=0.5),
    "hidden_datagram_vs_tor": Ratio("the same for a datagram", (),
                                    lambda f: f["hidden_datagram_ms"] / f["hidden_tor_ms"]),
    "netdev_vs_tor": Ratio("a download through hornet0 per CPU-second of all nodes, over Tor's", at_least=2),
    "spray_vs_single": Ratio("TCP goodput over four middle paths, over the quickest alone", (),
                             lambda f: f["spray_pool_mbit"] / f["spray_single_mbit"], at_least=2),
    "core_vs_x25519": Ratio("cost of relaying a Core cell, over two X25519", (),
                            lambda f: f["core_ns"] / (2 * f["core_x25519_ns"]), at_most=1.15),
    "consensus_10k_vs_1k": Ratio("time to build, verify and load 10,000 relays, over 1,000", (),
                                 lambda f: f["consensus_10k_ms"] / f["consensus_1k_ms"], at_most=12),
    "ota_core_vs_ip": Ratio("packets a second of a core router with 1,000 hosts, over IP forwarding", at_least=0.6),
    "ota_access_vs_ip": Ratio("the same for an access router's own work on packets from hosts", at_least=0.5),
    "ota_deliver_vs_ip": Ratio("the same toward hosts"),
    "ota_2m_vs_1k": Ratio("a core router's rate with 2 million hosts, over 1,000"),
}
CYCLES, GOODPUT, PATTERN = "cycles_per_cell", "core_goodput_mbit", "pattern_attack"
ATTEST = "attest_verify_ms"
KEYS = [*RATIOS, CYCLES, GOODPUT, PATTERN, ATTEST]

MEANINGS = {
    **{f"{key}_{end}": meaning for key in RATIOS if re.match("(relay|stream|netdev).*_vs_tor", key)
       for end, meaning in {"low": "the turns' quartiles, from", "high": "to"}.items()},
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
