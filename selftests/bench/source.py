# SPDX-License-Identifier: GPL-2.0
"""In a guest: time a source and a relay in shuffled rounds, and print their costs as JSON.

    socket -- source ---- sink        (which takes the steps of three relays and the destination)
"""

import argparse
import itertools
import json
import os
import random
import statistics
import sys
from typing import Any

import hornet
from lab import PORT
from lab.bare import route
from lab.namespace import run
from lib.netlink import Netlink, pack_endpoint
from model.layers import Role
from model.segment import make_fs

from . import rounds, turns
from .generator import MAX_RELAYS, Hop, Kind, run_round
from .testbed import Testbed, namespace

CELLS = 390 * rounds.BURST
# The cells in each message.
CASES = {"endpoint": 1, "endpoint_large": rounds.BURST}
SINK_SV = bytes(32)


class SourceBed(Testbed):
    """The testbed, and beside it a client with a connected socket. This plays its hornetd."""

    def __init__(self, cell_rate: int) -> None:
        super().__init__(1, cell_rate)
        space = namespace("source")
        self.out = self._wire(space, self.ends)
        self.svs = [os.urandom(32) for _ in range(MAX_RELAYS)]
        self.numbers = itertools.count(1)
        with space.enter():
            self.nl, self.requests = Netlink(), Netlink()
            self.nl.do("node-set", port=PORT, node_id=os.urandom(16), identity=os.urandom(32))
            self.requests.do("subscribe", events=["requests"])
            self.socket = hornet.socket()
        self.socket.connect((hornet.format_identity(os.urandom(32)), 7))
        while event := self.requests.event(10):
            if event[0] == "flow-request-ntf":
                self.flow = event[1]["flow"]
                return
        sys.exit("bench: the source asked for no session")

    def new_session(self) -> dict[str, Any]:
        """The sink answers nothing, so a session and a link's keys serve only one case. Returns the round's fields."""
        number, sink_key, body_key = next(self.numbers), os.urandom(16), os.urandom(16)
        hops = [(sv, os.urandom(16), Role.DELIVER if sv is SINK_SV else Role.RELAY) for sv in (*self.svs, SINK_SV)]
        path = route(*((s, make_fs(sv, s, number, self.expiry, role)) for sv, s, role in hops))
        self.nl.do("link-set", node_id=self.sink_id, local_index=number, remote_index=number, tx_key=sink_key,
                   rx_key=os.urandom(16), endpoint=pack_endpoint(self.out.downstream, PORT))
        self.nl.do("session-new", id=number, flow=self.flow, expiry=self.expiry, first_hop=self.sink_id,
                   tx_key=body_key, rx_key=os.urandom(16), forward_ahdr=path.ahdr, backward_ahdr=path.ahdr,
                   forward_layers=b"".join(path.layers), backward_layers=b"".join(path.layers))
        return {"sink": self.out.downstream_index, "sink_key": sink_key, "body_key": body_key, "expiry": self.expiry,
                "relay_count": len(self.svs), "relays": tuple(Hop(tuple(sv), 0) for sv in self.svs)}

    def time_source(self, name: str) -> float:
        """CPU nanoseconds for each valid cell."""
        fields = self.new_session()
        with self.ends.enter():
            result = run_round(kind=Kind.MESSAGES, count=CELLS, burst=rounds.BURST, socket=self.socket.fileno(),
                               message_cells=CASES[name], **fields)
        if result.valid < CELLS:
            sys.exit(f"bench: only {result.valid} of {CELLS} cells left the source valid in case '{name}'")
        return float(result.cpu_ns / result.valid)


def one_round(bed: SourceBed) -> dict[str, float]:
    bed.renew()
    names = [*CASES, "endpoint_relay"]
    return {name: bed.time_source(name) if name in CASES else rounds.one_round(bed, ["direct", "relay"])["relay_ns"]
            for name in random.sample(names, len(names))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, required=True)
    parser.add_argument("--cell-rate", type=int, required=True, help="what the relay's filters are sized for")
    options = parser.parse_args()

    run("modprobe", "hornet_bench")
    bed = SourceBed(options.cell_rate)
    samples = list(turns.rounds(lambda: one_round(bed), rounds.WARM_ROUNDS, options.rounds))
    figures = {f"{name}_ns": cost for name, cost in turns.medians(samples).items()}
    for name in CASES:
        figures[f"{name}_vs_relay"] = statistics.median(sample[name] / sample["endpoint_relay"] for sample in samples)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
