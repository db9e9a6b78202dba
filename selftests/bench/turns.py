# SPDX-License-Identifier: GPL-2.0
"""A guest and Tor take turns, so that a change in the host's speed falls on both sides of their ratio.

After each round, the guest writes its costs to its serial line and waits for an answer.
"""

import json
import os
import socket
import statistics
import sys
import tty
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from .keys import Figures

# In the environment of a guest that has such a line.
VARIABLE = "HORNET_BENCH_TURNS"


class Turn(NamedTuple):
    # The medians of the guest's rounds, and Tor's Gb per CPU-second by the kind of its round.
    costs: Figures
    tor: Figures


def medians(samples: list[Figures]) -> Figures:
    return {name: statistics.median(sample[name] for sample in samples) for name in samples[0]}


def rounds(one_round: Callable[[], Figures], warm: int, count: int) -> Iterator[Figures]:
    """In the guest: the costs of the rounds that count."""
    for _ in range(warm):
        one_round()
    if VARIABLE not in os.environ:
        yield from (one_round() for _ in range(count))
        return
    with open(os.open("/dev/ttyS0", os.O_RDWR | os.O_NOCTTY), "r+b", buffering=0) as line:
        tty.setraw(line.fileno())
        for _ in range(count):
            costs = one_round()
            line.write(json.dumps(costs).encode() + b"\n")
            if not line.read(1):
                sys.exit("bench: the host has stopped taking turns")
            yield costs


def take(guest: Callable[[int], Figures], share: int, tor: Callable[[], Figures]) -> tuple[Figures, list[Turn]]:
    """On the host: run the guest with a line, and Tor in the middle of every `share` of its rounds."""
    samples: list[Figures] = []
    rates: list[Figures] = []
    near, far = socket.socketpair()

    def run_guest() -> Figures:
        with far:
            return guest(far.fileno())

    with ThreadPoolExecutor(1) as pool, near, near.makefile("rb") as lines:
        figures = pool.submit(run_guest)
        for line in lines:
            samples.append(json.loads(line))
            if len(samples) % share == share // 2:
                rates.append(tor())
            near.sendall(b"\n")
    return figures.result(), [Turn(medians(samples[i * share:(i + 1) * share]), rate) for i, rate in enumerate(rates)]


def tor_rates(turns: list[Turn]) -> Figures:
    return medians([turn.tor for turn in turns])


def ratio(key: str, turns: list[Turn], cost: str, bits: int) -> Figures:
    """The turns' quartiles of `bits` for each `cost` nanoseconds, over Tor's rate in its best kind of round."""
    rates = tor_rates(turns)
    kind = max(rates, key=rates.__getitem__)
    quartiles = statistics.quantiles(bits / turn.costs[cost] / turn.tor[kind] for turn in turns)
    return dict(zip((f"{key}_low", key, f"{key}_high"), quartiles, strict=True))
